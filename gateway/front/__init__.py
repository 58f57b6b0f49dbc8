"""The MCP endpoint: authenticate, route, answer."""
