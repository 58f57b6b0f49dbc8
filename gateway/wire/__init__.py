"""MCP messages, headers, SSE and translation between eras. No I/O."""
