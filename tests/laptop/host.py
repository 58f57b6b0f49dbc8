"""Two windows of the official Python client, 1.x or 2.x. Usage: PATH ENTRY, the entry as JSON.

Both read a file, and both rewrite its line. It prints the four outcomes.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

import mcp
from mcp.client.stdio import StdioServerParameters, stdio_client


@asynccontextmanager
async def window(entry):
    transport = stdio_client(StdioServerParameters(**entry))
    if hasattr(mcp, "Client"):
        async with mcp.Client(transport) as client:
            yield client
    else:
        async with transport as streams, mcp.ClientSession(*streams) as session:
            await session.initialize()
            yield session


async def main(path, entry):
    outcomes = []
    async with window(entry) as first, window(entry) as second:
        for name, arguments in (("read_text_file", {}), ("write_file", {"content": "mine"})):
            for each in (first, second):
                await each.list_tools()  # It checks results only of tools that it has listed.
                result = await each.call_tool(name, {"path": path, **arguments})
                outcomes.append(result.meta["coherence-gateway/report"]["outcome"])
    print(json.dumps(outcomes))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
