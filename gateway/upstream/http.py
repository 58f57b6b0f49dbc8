"""A memory server on Streamable HTTP, of either era."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from yarl import URL

from gateway.tasks import Tasks
from gateway.upstream.channel import (
    Channel,
    Exchange,
    Notify,
    NotSent,
    Unanswered,
    decode,
    opens_result,
    response_to,
    unreadable,
)
from gateway.upstream.pool import Pool, Response, Unreachable
from gateway.wire import sse
from gateway.wire.headers import VERSION_HEADER, is_plain
from gateway.wire.jsontext import BadJson, Json, dumps
from gateway.wire.messages import INVALID_PARAMS, PARSE_ERROR, is_response

EVENT_STREAM = "text/event-stream"

_SESSION_HEADER = "Mcp-Session-Id"
_BRIEF_SECONDS = 5
_MOST_STRAY_LINES = 8  # in one event, beside a message
_ADVICE = {
    **dict.fromkeys((401, 403), "; an operator must check its `headers` or `oauth`"),
    413: "; send less in one call",
}


class SessionLost(NotSent):
    """The backend turned the request away because it no longer knows our session."""


def turned_away(status: int) -> NotSent | Unanswered:
    """An HTTP status without a JSON-RPC answer."""
    if 300 <= status < 500:
        advice = "; an operator must set its `url` to where it redirects" if status < 400 else ""
        advice = _ADVICE.get(status, advice)
        message = f"turned the request away with HTTP {status}{advice}"
        return NotSent(message, status, lasting=bool(advice))
    # A proxy's 502 or 504 says nothing of what the server behind it is still doing.
    return Unanswered(f"sent HTTP {status} without an answer")


def same_origin(url: URL, reference: str) -> URL | None:
    """Where a server sends us, unless that is elsewhere: our credential is for its origin alone."""
    with suppress(ValueError):
        if (target := url.join(URL(reference))).origin() == url.origin():
            return target
    return None


def is_stream(response: Response) -> bool:
    return response.header(b"content-type").lower().startswith(EVENT_STREAM)


async def events(response: Response, parser: sse.Parser) -> AsyncIterator[sse.Event]:
    while chunk := await response.read():
        for event in parser.feed(chunk):
            yield event


async def _messages(
    response: Response, parser: sse.Parser, awaited: Exchange | None
) -> AsyncIterator[Json]:
    """Passes over whatever is no message, unless that is the awaited answer."""
    async for event in events(response, parser):
        if event.name != b"message":
            continue
        data = event.data
        try:
            yield await decode(data)
        except BadJson as error:
            request_id, whole = response_to(data[:100], data[-100:])
            for line in data.split(b"\n", _MOST_STRAY_LINES) if b"\n" in data else ():
                with suppress(BadJson):
                    yield await decode(line)
            if awaited and request_id == awaited.id and (whole or not awaited.write):
                raise unreadable(error, over=whole) from None


class HttpChannel(Channel):
    def __init__(self, most_bytes: int, on_notice: Notify, pool: Pool, url: URL) -> None:
        super().__init__(most_bytes, on_notice)
        self._pool, self._url = pool, url
        self._headers = {"Accept": f"application/json, {EVENT_STREAM}"}
        self._offered_session = ""
        self._legacy = False
        self._tasks = Tasks()

    def agreed(self, version: str) -> None:
        self._legacy = True
        self._headers[VERSION_HEADER] = version
        if self._offered_session:
            self._headers[_SESSION_HEADER] = self._offered_session
        self._tasks.detach(self._listen())

    async def request(self, exchange: Exchange) -> Json:
        response = None
        try:
            response = await self._post(exchange)
            exchange.status = response.status
            if exchange.method == "initialize":
                self._offered_session = response.header(b"mcp-session-id")
            if not is_stream(response) or response.status != 200:
                return await self._from_body(response, exchange)
            parser = sse.Parser(self._most_bytes)
            message = await self._from_stream(response, parser, exchange)
            if message is None:
                return await self._resume(parser, exchange)
            if not response.complete:
                self._tasks.detach(drain(response))
                response = None
            return message
        except sse.TooLong as error:
            raise self._too_large(over=opens_result(error.head)) from None
        except OSError as error:
            if isinstance(error, Unreachable):
                self.lost.set()  # What comes back on that address may be of another era.
            raise exchange.failure(str(error)) from None
        finally:
            if response is not None:
                response.release()

    async def _post(self, exchange: Exchange) -> Response:
        headers = {**exchange.headers, **self._headers}
        for _ in range(2):
            response = await self._pool.request(
                "POST", self._url, headers, exchange.body, exchange.leave, exchange.once
            )
            if response.status not in (307, 308):
                break
            if not (moved := same_origin(self._url, response.header(b"location"))):
                break
            self._url, exchange.sent = moved, False
            response.release()
        return response

    async def _from_body(self, response: Response, exchange: Exchange) -> Json:
        status, raw = response.status, response.whole()
        if raw is None:
            body = bytearray()
            while len(body) <= self._most_bytes and (chunk := await response.read()):
                body += chunk
            raw = bytes(body)
        if len(raw) > self._most_bytes:
            raise self._too_large(over=opens_result(raw[:100]))
        try:
            message = await decode(raw)
        except BadJson as error:
            if status == 200:
                raise unreadable(error, over=response_to(raw[:100], raw[-100:])[1]) from None
            message = {}
        ours = message.get("id") == exchange.id and is_response(message)
        if status == 400 and _blames_the_request(message):
            return message  # It could not read our id; the session that others share is sound.
        if _SESSION_HEADER in self._headers and (status == 404 or (status == 400 and not ours)):
            self.lost.set()
            raise SessionLost("lost its session", status)
        if not ours or status in (401, 403):
            if status in (400, 404, 405):
                self.lost.set()
            raise turned_away(status)
        return message

    async def _from_stream(
        self, response: Response, parser: sse.Parser, exchange: Exchange
    ) -> Json | None:
        async for message in _messages(response, parser, exchange):
            if "method" not in message:
                if message.get("id") == exchange.id:
                    return message
            elif "id" in message:
                self._answer_server(message)
            else:
                self._on_notice(message)
                if exchange.notify:
                    exchange.notify(message)
        return None

    async def _resume(self, parser: sse.Parser, exchange: Exchange) -> Json:
        """An old server may end a stream early, and give the rest to whoever asks for it."""
        last, pause = parser.last_id.decode("latin-1"), parser.retry
        while self._legacy and last and is_plain(last):
            await asyncio.sleep(max(pause, 0.05))
            parser = sse.Parser(self._most_bytes)
            parser.retry = pause
            with await self._get({"Last-Event-ID": last}) as response:
                if not is_stream(response):
                    break
                if message := await self._from_stream(response, parser, exchange):
                    return message
            last, pause = parser.last_id.decode("latin-1") or last, parser.retry
        raise Unanswered("ended its stream without an answer")

    async def _get(self, more: dict[str, str]) -> Response:
        headers = self._headers | {"Accept": EVENT_STREAM} | more
        return await self._pool.request("GET", self._url, headers)

    async def _listen(self) -> None:
        """An old server sends its change notifications on a stream of the session's own."""
        while not self.lost.is_set():
            with suppress(OSError, sse.TooLong):
                response = await self._get({})
                with response:
                    if not is_stream(response) and response.status < 500:
                        return
                    async for message in _messages(response, sse.Parser(self._most_bytes), None):
                        if "method" in message:
                            (self._answer_server if "id" in message else self._on_notice)(message)
            await asyncio.sleep(1)

    def abandon(self, exchange: Exchange) -> None:
        if self._legacy:  # For a modern server, the closed connection is the cancellation.
            super().abandon(exchange)

    def send(self, message: Json) -> "asyncio.Future[object]":
        return self._tasks.detach(
            briefly(self._pool, "POST", self._url, self._headers, dumps(message))
        )

    async def close(self) -> None:
        # A session that only seemed lost may still be running a write, which DELETE would cut off.
        ours_to_end = _SESSION_HEADER in self._headers and not self.lost.is_set()
        self.lost.set()
        await self._tasks.finish(0)
        if ours_to_end:
            with suppress(TimeoutError):
                await asyncio.wait_for(briefly(self._pool, "DELETE", self._url, self._headers), 1)


def _blames_the_request(message: Json) -> bool:
    refusal = is_response(message) and "result" not in message
    return refusal and message["error"]["code"] in (PARSE_ERROR, INVALID_PARAMS)


async def briefly(
    pool: Pool, method: str, url: URL, headers: Mapping[str, str], body: bytes = b""
) -> None:
    """A request whose answer does not matter."""
    with suppress(OSError):
        async with asyncio.timeout(_BRIEF_SECONDS):
            await drain(await pool.request(method, url, headers, body))


async def drain(response: Response) -> None:
    """The connection can be used again once its response has ended, which is usually at once."""
    with response, suppress(OSError):
        async with asyncio.timeout(1):
            while await response.read():
                pass
