"""The `anthropic` package's own memory tool, on the directory given, as an MCP server."""

import sys

from anthropic.lib.tools._beta_builtin_memory_tool import BetaLocalFilesystemMemoryTool
from mcp.server.fastmcp import FastMCP

server, files = FastMCP("memory"), BetaLocalFilesystemMemoryTool(sys.argv[1])


@server.tool(structured_output=False)
def memory(
    command: str,
    path: str | None = None,
    view_range: list[int] | None = None,
    file_text: str = "",
    old_str: str = "",
    new_str: str = "",
    insert_line: int = 0,
    insert_text: str = "",
    old_path: str | None = None,
    new_path: str | None = None,
):
    return files.call(locals())


server.run()
