"""A memory server on the HTTP+SSE transport of 2024-11-05."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from yarl import URL

from gateway.tasks import Tasks
from gateway.upstream import http
from gateway.upstream.channel import Exchange, NotSent, SharedChannel, Unanswered
from gateway.upstream.pool import Pool
from gateway.wire import sse
from gateway.wire.jsontext import Json, dumps


class HttpSseChannel(SharedChannel):
    async def start(self, pool: Pool, url: URL) -> None:
        self._pool, self._tasks = pool, Tasks()
        try:
            self._stream = await pool.request("GET", url, {"Accept": http.EVENT_STREAM})
        except OSError as error:
            raise NotSent(str(error)) from None
        events = http.events(self._stream, sse.Parser(self._most_bytes))
        try:
            first = await anext(events)
            endpoint = first.name == b"endpoint" and http.same_origin(url, first.data.decode())
            if not endpoint:
                raise ValueError
            self._url = endpoint
        except BaseException as error:
            self._stream.release()
            if isinstance(error, (OSError, ValueError, StopAsyncIteration)):
                raise NotSent("does not speak MCP at its `url`; check the path") from None
            raise
        self._tasks.detach(self._read(events))

    async def _read(self, events: AsyncIterator[sse.Event]) -> None:
        why = Unanswered("ended its stream without an answer")
        try:
            with suppress(OSError):
                async for event in events:
                    if event.name == b"message":
                        await self._receive(event.data)
        except sse.TooLong:
            why = self._too_large()
        finally:
            self._stream.release()
            self._end(why)

    async def _transmit(self, exchange: Exchange) -> None:
        try:
            response = await self._pool.request(
                "POST", self._url, {}, exchange.body, exchange.leave, exchange.once
            )
        except OSError as error:
            raise exchange.failure(str(error)) from None
        await http.drain(response)
        if response.status == 404:
            self.lost.set()
            raise http.SessionLost("lost its session", response.status)
        if response.status >= 300:
            raise http.turned_away(response.status)

    def send(self, message: Json) -> "asyncio.Future[object]":
        post = http.briefly(self._pool, "POST", self._url, {}, dumps(message))
        return self._tasks.detach(post)

    async def close(self) -> None:
        await self._tasks.finish(0)
        self._stream.release()
        self.lost.set()
