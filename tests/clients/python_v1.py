"""The story, told by the official Python client 1.x. Usage: URL TOKEN PATH."""

import asyncio
import sys

import httpx
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from story import tell


async def main(url, token, path):
    async with (
        httpx.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(read, write) as session,
    ):
        await session.initialize()
        await tell(session.list_tools, session.call_tool, path)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
