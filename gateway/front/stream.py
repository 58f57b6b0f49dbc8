"""A response that is plain JSON, unless a notification comes first and makes it a stream."""

import asyncio
from collections import deque
from contextlib import suppress

from aiohttp import web

from gateway.wire import sse
from gateway.wire.jsontext import Json, dumps

_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",  # or nginx holds events back
}
_MOST_BACKLOG = 8 * 2**20


class Responder:
    """`notify` never waits: a slow client must not hold up a backend that others share."""

    __slots__ = (
        "_backlog",
        "_done",
        "_pump",
        "_queue",
        "_request",
        "_stream",
        "headers",
        "overflowed",
    )

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self.headers: dict[str, str] = {}
        self.overflowed = self._done = False
        self._stream: web.StreamResponse | None = None
        self._pump: asyncio.Task[None] | None = None
        self._queue: deque[bytes] = deque()
        self._backlog = 0

    def notify(self, message: Json) -> None:
        self.push(sse.frame(message))

    def push(self, frame: bytes) -> None:
        if self._done:
            return
        if self._backlog > _MOST_BACKLOG:
            self.overflowed = True
            return
        self._queue.append(frame)
        self._backlog += len(frame)
        if not self._pump or self._pump.done():
            self._stream = self._stream or web.StreamResponse(headers=_HEADERS | self.headers)
            self._pump = asyncio.create_task(self._send(self._stream))

    async def _send(self, stream: web.StreamResponse) -> None:
        with suppress(ConnectionError):
            await stream.prepare(self._request)
            while self._queue:
                self._backlog -= len(self._queue[0])
                await stream.write(self._queue.popleft())

    async def finish(self, message: Json, status: int) -> web.StreamResponse:
        if self._stream is None or self._pump is None:
            self._done = True
            headers = {"Content-Type": "application/json", **self.headers}
            return web.Response(body=dumps(message), status=status, headers=headers)
        self._backlog = 0
        self.notify(message)
        self._done = True
        await self._pump
        return self._stream

    def abandon(self) -> None:
        self._done = True
        if self._pump:
            self._pump.cancel()
