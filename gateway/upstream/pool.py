"""Kept-alive HTTP/1.1 connections to one origin, parsed by llhttp.

A guarded write makes three requests under its lock, and must decide whether to send at the very
moment that the bytes leave. A general client costs several times as much, and sends from a task.
"""

import asyncio
import ssl
import time
import zlib
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Self, cast

import httptools
from yarl import URL

# Shorter than servers' own idle time, or a write could meet a connection that is closing.
_IDLE_SECONDS = 2
_MOST_HEAD = 256 * 1024
_MOST_UNREAD = 2**20


class Unreachable(OSError):
    """No connection was made. The message completes "the store ..."."""


class Broken(OSError):
    """The response is not whole. The message completes "the store ..."."""


class _Link(asyncio.Protocol):
    response: "Response | None" = None
    idle_since = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.response:
            self.response.feed(data)
        else:
            self.transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        if self.response:
            self.response.hung_up(error)


class Response:
    """Release it, or use it in `with`. Unless it is `complete` by then, that hangs up."""

    def __init__(self, link: _Link, reuse: Callable[[_Link], None]) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}  # names in lower case
        self.complete = False
        self._link, self._reuse = link, reuse
        self._chunks: list[bytes] = []
        self._header_lines: dict[bytes, bytes] = {}
        self.on_header, self.on_body = self._header_lines.__setitem__, self._chunks.append
        self._parser = httptools.HttpResponseParser(self)
        self._unread = 0
        self._keep_alive = self._paused = False
        self._inflater: zlib._Decompress | None = None
        self._error: Broken | None = None
        self._progress: asyncio.Future[None] | None = None

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._fail("sent a reply that is not HTTP")
        self._unread += len(data)
        if not self.status and self._unread > _MOST_HEAD:
            self._fail("sent HTTP headers without end")
        elif self._chunks and self._unread > _MOST_UNREAD and not self._paused:
            self._paused = True
            self._link.transport.pause_reading()
        self._wake()

    def on_message_begin(self) -> None:
        if self.complete:  # A second answer would be taken for the next request's.
            raise Broken

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status, self._keep_alive = status, self._parser.should_keep_alive()
            given = self._header_lines
            self.headers = dict(
                zip(map(bytes.lower, given), map(bytes.rstrip, given.values()), strict=True)
            )
        self._header_lines.clear()

    def on_message_complete(self) -> None:
        self.complete = bool(self.status)

    def hung_up(self, error: Exception | None) -> None:
        framed = b"content-length" in self.headers or b"transfer-encoding" in self.headers
        self.complete |= bool(self.status) and not (framed or error or self._error)
        self._fail("broke the connection")
        self._wake()

    def _fail(self, why: str) -> None:
        self._error = self._error or Broken(why)
        self._link.transport.abort()

    def _wake(self) -> None:
        if self._progress and not self._progress.done():
            self._progress.set_result(None)

    def more(self) -> asyncio.Future[None]:
        """Done when something has arrived. Raises Broken if nothing will."""
        if self._error:
            raise self._error
        self._progress = asyncio.get_running_loop().create_future()
        return self._progress

    def read(self) -> Awaitable[bytes]:
        """What has arrived of the body, or nothing at its end."""
        encoding = self.headers.get(b"content-encoding", b"identity").lower()
        return self._read_raw() if encoding == b"identity" else self._unpack(encoding)

    def whole(self) -> bytes | None:
        """The body, if all of it came with the headers, as it nearly always does."""
        plain = b"content-encoding" not in self.headers
        return b"".join(self._chunks) if self.complete and plain else None

    async def _unpack(self, encoding: bytes) -> bytes:
        # Some servers and proxies compress, though the request asks them not to.
        if encoding not in (b"gzip", b"x-gzip", b"deflate"):
            raise Broken("compresses its replies with neither gzip nor deflate; turn that off")
        while True:
            inflater = self._inflater
            data = (inflater.unused_data or inflater.unconsumed_tail) if inflater else b""
            if not inflater or inflater.eof:
                inflater = self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            try:
                # In pieces, so that limits.reply stops a small reply that unpacks to a huge one.
                if plain := inflater.decompress(data, _MOST_UNREAD):
                    return plain
                if not inflater.eof:
                    if not (data := await self._read_raw()):
                        return b""
                    if plain := inflater.decompress(data, _MOST_UNREAD):
                        return plain
            except zlib.error:
                raise Broken("sent a compressed reply that cannot be unpacked") from None

    async def _read_raw(self) -> bytes:
        while not (self._chunks or self.complete):
            await self.more()
        data, self._unread = b"".join(self._chunks), 0
        self._chunks.clear()
        if self._paused and not self._error:
            self._paused = False
            self._link.transport.resume_reading()
        return data

    def release(self) -> None:
        link = self._link
        if link.response is not self:
            return
        link.response = None
        del self._parser  # It refers to us, and a cycle would wait for the garbage collector.
        sound = self.complete and self._keep_alive and not (self._error or self._paused)
        if sound and not link.transport.get_write_buffer_size():
            self._reuse(link)
        else:
            link.transport.abort()  # which also drops whatever has not left yet

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Pool:
    """Header values, here and in each request, must each be one line."""

    def __init__(
        self,
        origin: URL,
        headers: Mapping[str, str],
        tls: ssl.SSLContext | None,
        socket: str | None = None,
    ) -> None:
        self._socket = socket  # a Unix socket, in place of the origin's address
        self._host, self._port = origin.raw_host or "", origin.port or 0
        self._tls = (tls or ssl.create_default_context()) if origin.scheme == "https" else None
        fixed = {"host": origin.host_port_subcomponent, "user-agent": "coherence-gateway"}
        fixed |= {name.lower(): value for name, value in headers.items()}
        fixed["accept-encoding"] = "identity"
        self._fixed = "".join(f"{name}: {value}\r\n" for name, value in fixed.items())
        self._idle: deque[_Link] = deque()
        self._closed = False

    async def request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes = b"",
        leave: Callable[[], None] | None = None,
        once: bool = False,
    ) -> Response:
        """Raises Unreachable or Broken. `leave` runs just before sending, and may raise.

        This pool sends each request once. With `once`, a subclass may not repeat it either.
        """
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if body:
            lines += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
        raw = (
            f"{method} {url.raw_path_qs} HTTP/1.1\r\n{self._fixed}{lines}\r\n".encode("latin-1")
            + body
        )
        link = self._kept() or await self._connect()
        link.response = response = Response(link, self._keep)
        try:
            if link.transport.is_closing():
                raise Broken("broke the connection")
            if leave:
                leave()
            link.transport.write(raw)
            while not response.status:
                await response.more()
        except BaseException:
            response.release()
            raise
        return response

    def _kept(self) -> _Link | None:
        idle, oldest = self._idle, time.monotonic() - _IDLE_SECONDS
        while idle and idle[0].idle_since < oldest:
            idle.popleft().transport.abort()
        while idle:
            if not (link := idle.pop()).transport.is_closing():
                return link
        return None

    def _keep(self, link: _Link) -> None:
        link.idle_since = time.monotonic()
        self._idle.append(link)
        if self._closed:
            self.close()

    async def _connect(self) -> _Link:
        loop = asyncio.get_running_loop()
        try:
            if self._socket:
                return (await loop.create_unix_connection(_Link, self._socket))[1]
            return (await loop.create_connection(_Link, self._host, self._port, ssl=self._tls))[1]
        except ssl.SSLError:
            raise Unreachable(
                "could not be reached: the TLS handshake failed; check its `tls`"
            ) from None
        except (OSError, UnicodeError) as error:
            raise Unreachable(f"could not be reached ({type(error).__name__})") from None

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().transport.abort()
