"""The story, told by FastMCP's client. Usage: URL TOKEN PATH."""

import asyncio
import sys
from functools import partial

from fastmcp import Client
from fastmcp.client.transports import StreamableHttpTransport
from story import tell


async def main(url, token, path):
    transport = StreamableHttpTransport(url, headers={"Authorization": f"Bearer {token}"})
    async with Client(transport) as client:
        await tell(client.list_tools, partial(client.call_tool, raise_on_error=False), path)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
