"""Ends the servers that a killed gateway left behind. Not all of them end when their stdin does."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from gateway.service import private
from gateway.upstream import children
from gateway.upstream.children import Life
from gateway.wire.digest import digest


@asynccontextmanager
async def ending_abandoned_servers(config: Path) -> AsyncIterator[None]:
    """End those of this config's earlier gateways, and keep our own's names for the next one."""
    folder = private.state_directory() / "servers" / digest(os.path.realpath(config), 12)
    for child in _remaining(folder):
        if children.state(child) is Life.ABANDONED:
            await children.stop(child)

    def keep(child: str) -> None:
        _remaining(folder)
        with suppress(OSError):  # A gateway serves without a state directory too.
            os.close(private.create(private.make(folder) / os.urandom(8).hex(), child.encode()))

    children.observers.append(keep)
    try:
        yield
    finally:
        children.observers.remove(keep)
        _remaining(folder)
        with suppress(OSError):
            folder.rmdir()


def _remaining(folder: Path) -> list[str]:
    """Return the names of the servers that may still run, and forget those that have ended."""
    names = []
    with suppress(OSError):
        for file in folder.iterdir() if private.is_private(folder) else ():
            with suppress(OSError, ValueError, TypeError):
                if children.state(child := file.read_text()) is Life.GONE:
                    file.unlink()
                else:
                    names.append(child)
    return names
