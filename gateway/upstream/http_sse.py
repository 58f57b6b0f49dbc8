"""A memory server on the HTTP+SSE transport of 2024-11-05."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from gateway.tasks import Tasks
from gateway.upstream import http
from gateway.upstream.channel import Exchange, NotSent, SharedChannel
from gateway.wire import sse
from gateway.wire.jsontext import Json, dumps


class HttpSseChannel(SharedChannel):
    async def start(
        self, client: aiohttp.ClientSession, url: URL, headers: Mapping[str, str]
    ) -> None:
        self._client, self._headers = client, headers
        self._tasks = Tasks()
        try:
            accepting = {**headers, "Accept": http.EVENT_STREAM}
            self._stream = await client.get(url, headers=accepting, allow_redirects=False)
        except http.BROKEN as error:
            raise NotSent(http.describe(error)) from None
        events = http.events(self._stream, sse.Parser(self._most_bytes))
        try:
            first = await anext(events)
            endpoint = first.name == b"endpoint" and http.same_origin(url, first.data.decode())
            if not endpoint:
                raise ValueError
            self._url = endpoint
        except BaseException as error:
            self._stream.close()
            if isinstance(error, (*http.BROKEN, ValueError, StopAsyncIteration)):
                raise NotSent("does not speak MCP at its `url`; check the path") from None
            raise
        self._tasks.detach(self._read(events))

    async def _read(self, events: AsyncIterator[sse.Event]) -> None:
        why = "ended its stream without an answer"
        try:
            with suppress(*http.BROKEN):
                async for event in events:
                    if event.name == b"message":
                        await self._receive(event.data)
        except sse.TooLong:
            why = self._too_large()
        finally:
            self._stream.close()
            self._end(why, over=False)

    async def _transmit(self, exchange: Exchange) -> None:
        try:
            async with self._client.post(
                self._url, data=http.Body(exchange), headers=self._headers, allow_redirects=False
            ) as response:
                await response.read()
        except http.BROKEN as error:
            raise exchange.failure(http.describe(error)) from None
        if response.status == 404:
            self.lost.set()
            raise http.SessionLost("lost its session", response.status)
        if response.status >= 300:
            raise http.turned_away(response.status)

    def send(self, message: Json) -> "asyncio.Future[object]":
        post = http.briefly(self._client, "POST", self._url, self._headers, dumps(message))
        return self._tasks.detach(post)

    async def close(self) -> None:
        await self._tasks.finish(0)
        self._stream.close()
        self.lost.set()
