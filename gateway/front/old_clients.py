"""An old client cancels with a notification, and its hanging up means nothing."""

import asyncio
from collections.abc import Coroutine, Hashable
from typing import Any

from gateway.stores.traffic import Traffic
from gateway.tasks import Tasks
from gateway.wire.jsontext import Json
from gateway.wire.messages import WITHDRAWN, RpcError


class OldRequests:
    """Requests in flight, by all that tells callers apart without a session."""

    def __init__(self) -> None:
        self.tasks = Tasks()
        self._running: dict[Hashable, list[asyncio.Task[Json]]] = {}

    async def run(self, name: Hashable, work: Coroutine[Any, Any, Json], traffic: Traffic) -> Json:
        task = self.tasks.start(work)
        self._running.setdefault(name, []).append(task)
        task.add_done_callback(lambda _: self._forget(name, task))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:  # It is still in flight, though its client has gone.
            traffic.include(task)
            raise
        if task.cancelled():
            raise RpcError(WITHDRAWN, "The request was cancelled. A write may still be made.")
        return task.result()

    def _forget(self, name: Hashable, task: asyncio.Task[Json]) -> None:
        self._running[name].remove(task)
        if not self._running[name]:
            del self._running[name]

    def cancel(self, name: Hashable) -> None:
        """If two clients look alike and use the same id, neither request is touched."""
        if len(tasks := self._running.get(name, [])) == 1:
            tasks[0].cancel()
