"""A reverse proxy for MCP that refuses stale writes and tells their authors."""

from importlib.metadata import version

__version__ = version("coherence-gateway")
