"""Work beside a request: background tasks that have an owner, and threads for large values."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

log = logging.getLogger(__name__)

_P = ParamSpec("_P")
_T = TypeVar("_T")

_LARGE = 32 * 1024  # bytes of JSON


async def off_loop(size: int, work: Callable[_P, _T], *args: _P.args, **more: _P.kwargs) -> _T:
    """Run `work`; on a thread if its input is large, so that other callers get their turns."""
    if size > _LARGE:
        return await asyncio.to_thread(work, *args, **more)
    return work(*args, **more)


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Run `work` for the current request, whose trace it keeps. Someone awaits its result."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    def detach(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        """Run `work` for no request. An exception is a fault of the gateway, and is logged."""
        task = contextvars.Context().run(self.start, work)
        task.add_done_callback(_log_fault)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever awaited it may have gone.

    async def wait(self, seconds: float) -> None:
        """Wait this long at most for the tasks that are running now."""
        if self._running and seconds > 0:
            await asyncio.wait(self._running, timeout=seconds)

    async def finish(self, seconds: float) -> None:
        """Wait this long at most, then cancel what is left."""
        await self.wait(seconds)
        while left := self._running - {asyncio.current_task()}:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=1)


def _log_fault(task: asyncio.Task[Any]) -> None:
    if not task.cancelled() and task.exception():
        log.error("a background task failed; please report this", exc_info=task.exception())
