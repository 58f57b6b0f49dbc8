"""Reverts that go on when their connection closes, until they end or are told to stop."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from gateway.failure import Failure
from gateway.ledger.base import LedgerDown
from gateway.stores.runtime import Runtime
from gateway.wire.jsontext import Json

log = logging.getLogger(__name__)

_Lines = AsyncGenerator[Json, None]


@dataclass
class _Running:
    store: str
    progress: Json
    stopping: bool = False
    # The lines that its caller has yet to read, then why there are no more. None once it has gone.
    unread: asyncio.Queue[Json | Exception | None] | None = field(default_factory=asyncio.Queue)

    def tell(self, line: Json | Exception | None) -> None:
        if self.unread:
            self.unread.put_nowait(line)


_running: WeakKeyDictionary[Runtime, dict[str, _Running]] = WeakKeyDictionary()


async def detached(runtime: Runtime, store: str, operator: str, lines: _Lines) -> _Lines:
    """Yield a revert's lines, which a task of the gateway's own goes through to their end."""
    first = await anext(lines)
    run = _Running(store, first | {"state": "running", "operator": operator, "done": 0})
    _running.setdefault(runtime, {})[first["id"]] = run
    runtime.commons.chores.detach(_carry_on(runtime, run, lines))
    try:
        yield first
        while run.unread and (line := await run.unread.get()) is not None:
            if isinstance(line, Exception):
                raise line
            yield line
    finally:
        run.unread = None


async def _carry_on(runtime: Runtime, run: _Running, lines: _Lines) -> None:
    try:
        async with aclosing(lines):
            async for line in lines:
                run.progress["done"] = line.get("done", run.progress["done"])
                run.tell(line)
                if run.stopping and "result" not in line:
                    raise Failure("An operator stopped it.")
    except (Failure, LedgerDown) as error:
        log.warning("store %s: the revert %s stopped early", run.store, run.progress["id"])
        run.tell(error)
    finally:
        del _running[runtime][run.progress["id"]]
        run.tell(None)


def running(runtime: Runtime, store: str) -> list[Json]:
    return [run.progress for run in _running.get(runtime, {}).values() if run.store == store]


def stop(runtime: Runtime, revert: str) -> bool:
    """Have it stop once the writes that it has started have ended. False if it is not running."""
    if run := _running.get(runtime, {}).get(revert):
        run.stopping = True
    return bool(run)
