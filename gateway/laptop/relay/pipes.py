"""Reads the host's messages from stdin and writes ours to stdout, one to a line."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress

LONGEST_LINE = 64 * 2**20


async def lines() -> AsyncIterator[bytes | None]:
    """Until the host closes stdin. None stands for a line that is too long."""
    loop, waiting = asyncio.get_running_loop(), asyncio.Queue[bytes | None](16)

    def hand_over(line: bytes | None) -> None:
        asyncio.run_coroutine_threadsafe(waiting.put(line), loop).result()

    # On a thread, since stdin may be a file or a terminal, which an event loop cannot watch.
    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # The loop has ended first.
            with suppress(OSError), open(0, "rb", closefd=False) as stdin:
                os.set_blocking(0, True)
                while line := stdin.readline(LONGEST_LINE + 1):
                    too_long = len(line) > LONGEST_LINE
                    while too_long and line and not line.endswith(b"\n"):
                        line = stdin.readline(2**20)
                    hand_over(None if too_long else line)
            hand_over(b"")

    threading.Thread(target=read, daemon=True).start()
    while (line := await waiting.get()) != b"":
        if line is None or line.strip():
            yield line


def write(message: bytes) -> None:
    """Blocks while the host does not read, which holds the gateway's streams back in turn."""
    # In JSON these can only be white space.
    rest = memoryview(message.strip().replace(b"\n", b" ").replace(b"\r", b" ") + b"\n")
    with suppress(OSError):  # The host has gone, and stdin is about to say so.
        os.set_blocking(1, True)
        while rest:
            rest = rest[os.write(1, rest) :]
