"""One memory server: connected when it can be, and again after it has gone."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from gateway.config.settings import Backend, Store
from gateway.tasks import Tasks
from gateway.upstream import children, health
from gateway.upstream.catalogue import Catalogue
from gateway.upstream.channel import Notify, NotSent, UpstreamError
from gateway.upstream.connection import Connection, Outgoing
from gateway.upstream.delivery import Delivery
from gateway.upstream.http import SessionLost
from gateway.upstream.transport import Transport
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json, member
from gateway.wire.messages import RpcError

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 120
FIRST_START_SECONDS = 1800  # A launcher may have to download the server first.
_LONGEST_BACK_OFF = 5
_STARTING = "is starting"


class Upstream:
    def __init__(self, name: str, backend: Backend, directory: Path, most_bytes: int) -> None:
        self.name = name
        self.catalogue = Catalogue(self.call, self.connection)
        self._stands_in = isinstance(backend, Store) and backend.per_principal
        self.problem: str | None = None if self._stands_in else _STARTING  # None while it answers
        # Awaited before a child starts: an earlier one may still be writing the same data.
        self.before_start: Callable[[], Awaitable[None]] | None = None
        self._backend, self._transport = backend, Transport(name, backend, directory, most_bytes)
        self._current: Connection | None = None
        self._lasting = False  # of `problem`
        self._connecting: asyncio.Task[object] | None = None
        self._back_off = self._not_before = 0.0
        self._tasks = Tasks()
        self._closed = False

    @property
    def version(self) -> str | None:
        return self._current.version if self._current else None

    @property
    def discovery(self) -> Json:
        """What the server last said of itself. Empty if it has never answered."""
        return self._current.discovery if self._current else {}

    @property
    def server(self) -> Json:
        """Its `serverInfo`, once it has answered."""
        return member(member(self.discovery, "_meta"), mcp.SERVER_INFO)

    @property
    def child(self) -> str | None:
        """The child that is connected now, as `children` names it."""
        channel = self._current and self._current.channel
        return channel.child if channel and not channel.lost.is_set() else None

    @property
    def last_words(self) -> list[str]:
        """What the last child that ended wrote to its standard error."""
        return self._transport.last_words

    @property
    def starting(self) -> bool:
        return self.problem == _STARTING

    def serves(self, backend: Backend, most_bytes: int) -> bool:
        """Whether these settings describe this very connection."""
        return self._transport.serves(backend, most_bytes)

    def start(self) -> None:
        """Keep it connected and its health known, whether or not anyone calls, until `close`."""
        if self._closed:
            self._closed, self.problem = False, _STARTING
        if not self._stands_in:
            self._tasks.detach(self._supervise())

    async def call(self, request: Outgoing, seconds: float) -> Json:
        """The result. Raises RpcError, NotSent or Unanswered."""
        try:
            return await self._send(request, seconds, write=False)
        except SessionLost:
            if request.send_by is not None:
                raise
            return await self._send(request, seconds, write=False)

    async def deliver(self, request: Outgoing, seconds: float) -> Delivery:
        """Send a write, once, and wait this long for proof that it is over."""
        try:
            return Delivery.of(await self._send(request, seconds, write=True))
        except (RpcError, UpstreamError) as error:
            return Delivery.of(error)

    async def _send(self, request: Outgoing, seconds: float, *, write: bool) -> Json:
        if request.trace:
            request.trace.begin_call()
        try:
            wait = seconds if request.send_by is None else request.send_by - time.monotonic()
            connection = await self.connection(wait)
            if request.child and request.child != connection.channel.child:
                raise NotSent("was restarted meanwhile")
            if write and connection.frozen:
                raise NotSent("has stopped answering, and is about to be restarted")
            end = time.monotonic() + seconds
            connection.calls_end = max(connection.calls_end, end)
            if write:
                connection.writes_end = max(connection.writes_end, end)
            return await connection.call(request, seconds, write=write)
        except RpcError as error:
            if error.code == mcp.HEADER_MISMATCH:  # Our headers came from an outdated schema.
                self.catalogue.expire("tools")
            raise
        finally:
            if request.trace:
                request.trace.end_call()

    async def stop_child(self, child: str) -> None:
        """Returns only once its whole group is gone. Another child then takes its place."""
        if (own := self._transport.stdio) and own.child == child:
            await own.close()
        else:
            await children.stop(child)

    async def listen(self, params: Json, notify: Notify, seconds: float) -> None:
        await (await self.connection(seconds)).listen(params, notify, seconds)

    async def connection(self, seconds: float) -> Connection:
        """Raises NotSent."""
        if self._current and not self._current.channel.lost.is_set():
            return self._current
        if self._stands_in:
            raise NotSent(f"is one for each principal; name one: {self.name}/NAME", lasting=True)
        if not self._connecting or self._connecting.done():
            if self._closed or time.monotonic() < self._not_before:
                raise NotSent(self.problem or "is restarting", lasting=self._lasting)
            self._connecting = self._tasks.detach(self._connect())
        await asyncio.wait([self._connecting], timeout=max(seconds, 0))
        if not self._current or self._current.channel.lost.is_set():
            raise NotSent(self.problem or "is not connected", lasting=self._lasting)
        return self._current

    async def _connect(self) -> None:
        if self.before_start and self._backend.command:
            await self.before_start()
            self.before_start = None
        connection = Connection()
        try:
            first = self._backend.command and not self._current
            async with asyncio.timeout(FIRST_START_SECONDS if first else _CONNECT_SECONDS):
                await self._transport.open(connection)
        except BaseException as error:
            if hasattr(connection, "channel"):
                await connection.channel.close()
            if not isinstance(error, (UpstreamError, TimeoutError)):
                raise
            self._report(str(error) or "did not finish the MCP handshake")
            self._lasting = isinstance(error, UpstreamError) and error.lasting
            if self._backend.command:
                self._hold_back()
            return
        self._current = connection
        self.catalogue.expire()
        self._report(None)
        self._tasks.detach(self._attend(connection))

    def _hold_back(self) -> None:
        """A child that keeps failing is started ever less often."""
        self._not_before = time.monotonic() + self._back_off
        self._back_off = min(max(self._back_off * 2, 0.1), _LONGEST_BACK_OFF)

    async def _supervise(self) -> None:
        while True:
            try:
                await (await self.connection(_CONNECT_SECONDS)).channel.lost.wait()
                pause = 0.1
            except NotSent:
                pause = 1
            await asyncio.sleep(max(self._not_before - time.monotonic(), 0) or pause)

    async def _attend(self, connection: Connection) -> None:
        """Follow a connection's changes and health for as long as it lasts."""
        lost, since = connection.channel.lost, time.monotonic()
        chores = Tasks()
        chores.detach(self._follow_changes(connection))
        chores.detach(self._check(connection))
        try:
            await lost.wait()
            if self._current is connection:
                self._report("has exited" if self._backend.command else "lost its connection")
            if time.monotonic() - since > _LONGEST_BACK_OFF:
                self._back_off = 0
            if self._backend.command:
                self._hold_back()
        finally:
            await chores.finish(0)
        await connection.channel.close()

    async def _check(self, connection: Connection) -> None:
        await health.until_frozen(connection, self._report)
        log.warning("store %s has answered nothing for long, and is restarted", self.name)
        connection.channel.lost.set()

    async def _follow_changes(self, connection: Connection) -> None:
        wanted = {
            flag: True
            for kind, flag in mcp.LIST_CHANGES.values()
            if member(connection.capabilities, kind).get("listChanged")
        }
        params = {"notifications": wanted}
        while wanted:
            try:
                await connection.listen(params, self.catalogue.notice, health.CHECK_SECONDS)
            except RpcError:
                return
            except UpstreamError:
                pass
            await asyncio.sleep(1)
            self.catalogue.expire()

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("store %s %s", self.name, problem)
        elif self.problem and not problem:
            log.info("store %s is up, on MCP %s", self.name, self.version)
        self.problem, self._lasting = problem, False

    async def close(self) -> None:
        self._closed = True
        await self.catalogue.close()
        await self._tasks.finish(0)
        if self._current:
            await self._current.channel.close()
        await self._transport.close()
