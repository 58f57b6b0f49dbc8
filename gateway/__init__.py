"""A reverse proxy for MCP that refuses stale writes, merges, remembers and restores."""

import gc

# For every process of ours: imports and large calls make many objects, and hardly any cycles.
gc.set_threshold(20_000)


def __getattr__(name: str) -> str:
    """`__version__` is looked up when asked for: that takes a third of the relay's start."""
    if name != "__version__":
        raise AttributeError(name)
    from importlib.metadata import version

    return version("coherence-gateway")
