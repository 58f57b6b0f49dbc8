"""Waits for a server whose reads lag the files that it keeps, where the gateway can see them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from gateway.cel.expression import Scope
from gateway.packs.lookup import Lookup
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

PATIENCE = 10  # seconds, at most
_PAUSE, _FRESH = 0.05, 60

Call = Callable[[str, Json], Awaitable[Json]]

# By store and tool: when it last said where the files are, and what it said.
_folders: WeakKeyDictionary[Store, dict[str, tuple[float, Scope]]] = WeakKeyDictionary()


class Lagging(Exception):
    """The message says why the item cannot be read."""


async def caught_up(
    store: Store, lookup: Lookup, scope: Scope, ask: Callable[[], Awaitable[Scope]], call: Call
) -> Scope:
    """The lookup's result, once it agrees with the item's file. Raises Lagging."""
    pause, deadline = _PAUSE, time.monotonic() + min(PATIENCE, store.timeouts.read)
    while await _lags(store, lookup, scope, call):
        if time.monotonic() > deadline:
            raise Lagging(
                "its file on the disk differs from what the server shows, and a write would lose "
                "that difference. Try again; if it lasts, the server has stopped reading its files."
            )
        await asyncio.sleep(pause := min(2 * pause, 0.5))
        scope = await ask()
    return scope


async def _lags(store: Store, lookup: Lookup, scope: Scope, call: Call) -> bool:
    assert lookup.file and lookup.absent and lookup.content
    if scope.value("error") or lookup.absent(scope):
        return False
    file, known = lookup.file, _folders.setdefault(store, {})
    if file.tool not in known or time.monotonic() - known[file.tool][0] > _FRESH:
        answer = Scope(await call(file.tool, file.arguments(scope)))
        if answer.value("error"):
            raise Lagging("the server would not say where it keeps its files.")
        known[file.tool] = time.monotonic(), answer
    paths = file.paths(scope.plus(folders=known[file.tool][1].value("data")))
    return await asyncio.to_thread(_differs, paths, str(lookup.content(scope)))


def _differs(paths: list[str], text: str) -> bool:
    """Whether any of these files is there, and none holds the text."""
    matches = []
    for file in map(Path, paths):
        with suppress(OSError, ValueError):
            if file.is_file():
                matches.append(file.read_text("utf-8-sig", "replace") == _as_read(text))
    return bool(matches) and not any(matches)


def _as_read(text: str) -> str:
    """Without a byte order mark and with plain line ends, as Python reads a file."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
