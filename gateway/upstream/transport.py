"""How one backend is reached: the child that is started for it, or its HTTP connections."""

from pathlib import Path

from yarl import URL

from gateway.config.settings import Backend, Store
from gateway.upstream import handshake
from gateway.upstream.channel import NotSent, UpstreamError
from gateway.upstream.connection import Connection
from gateway.upstream.http import HttpChannel
from gateway.upstream.http_sse import HttpSseChannel
from gateway.upstream.last_words import telling
from gateway.upstream.pool import Pool
from gateway.upstream.stdio import StdioChannel
from gateway.wire import messages as mcp


class Transport:
    def __init__(self, name: str, backend: Backend, directory: Path, most_bytes: int) -> None:
        self._name, self._backend = name, backend
        self._directory, self._most_bytes = directory, most_bytes
        self._likeness = _likeness(backend, most_bytes)
        self.stdio: StdioChannel | None = None  # the last that was started
        self.last_words: list[str] = []  # of the child before that one
        self._pool: Pool | None = None

    def serves(self, backend: Backend, most_bytes: int) -> bool:
        return self._likeness == _likeness(backend, most_bytes)

    async def open(self, connection: Connection) -> None:
        """Give it a channel, and shake hands. Raises UpstreamError."""
        await (self._spawn(connection) if self._backend.command else self._dial(connection))

    async def _spawn(self, connection: Connection) -> None:
        async def start() -> None:
            if self.stdio:
                await self.stdio.close()  # Two children would write the same data.
                self.last_words = telling(self.stdio.said)
            backend = self._backend
            connection.channel = self.stdio = StdioChannel(
                self._most_bytes,
                connection.notice,
                contained=isinstance(backend, Store) and backend.contained,
            )
            directory = self._directory / backend.cwd
            await self.stdio.start(self._name, backend.command or (), backend.env, directory)

        await start()
        try:
            made_old = await handshake.negotiate(connection)
        except UpstreamError:
            if connection.version != mcp.MODERN and not connection.channel.lost.is_set():
                raise
            await start()  # Some old servers exit on any first message but `initialize`.
            await connection.initialize()
        else:
            if made_old:
                await start()
                connection.version = mcp.MODERN
                if not await connection.discover():
                    await connection.initialize()

    async def _dial(self, connection: Connection) -> None:
        url = URL(self._backend.url or "")
        self._pool = self._pool or _pool(url, self._backend)
        connection.channel = HttpChannel(self._most_bytes, connection.notice, self._pool, url)
        try:
            await handshake.negotiate(connection)
        except NotSent as error:
            if error.status not in (400, 404, 405):
                raise
            older = HttpSseChannel(self._most_bytes, connection.notice)
            await older.start(self._pool, url)
            connection.channel = older
            await connection.initialize()

    async def close(self) -> None:
        """Returns only once its child is gone. It can be opened again."""
        if self.stdio:
            await self.stdio.close()
        if self._pool:
            self._pool.close()
            self._pool = None


def _pool(url: URL, backend: Backend) -> Pool:
    tls = backend.tls.context() if backend.tls else None
    if not backend.oauth:
        return Pool(url, backend.headers, tls)
    from gateway.upstream.oauth import OAuthPool  # Its library would slow every command's start.

    return OAuthPool(url, backend.headers, tls, backend.oauth)


def _likeness(backend: Backend, most_bytes: int) -> object:
    """With the TLS files' contents, as a certificate is renewed under the same name."""
    tls = backend.tls
    files = [file and file.read_bytes() for file in (tls.ca, tls.cert, tls.key)] if tls else []
    kind = (backend.contained, backend.per_principal) if isinstance(backend, Store) else None
    return backend.identity(), backend.oauth, files, kind, most_bytes
