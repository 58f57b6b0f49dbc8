"""The story, told by the official Python client 2.x. Usage: URL TOKEN PATH."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from story import tell


async def main(url, token, path):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        await tell(client.list_tools, client.call_tool, path)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
