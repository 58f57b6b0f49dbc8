"""What a server offers: its lists, whole, kept until they expire or change."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from weakref import WeakSet

from gateway.tasks import Tasks
from gateway.upstream.channel import NotSent
from gateway.upstream.connection import Connection, Outgoing
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json, without
from gateway.wire.messages import RpcError

_OLD_SERVER_TTL = 10_000  # ms, as older revisions give no hint
_MOST_PAGES = 1000


@dataclass(slots=True)
class Listing:
    entries: dict[str, Json]  # by name, URI or URI template
    rest: Json  # the result's other fields
    fetched: float
    expires: float


class _Fetch(NamedTuple):
    task: asyncio.Task[Listing]
    changes: int
    began: float


class Derived(Protocol):
    def clear(self) -> None:
        """A list has changed, so whatever was built from it is out of date."""


class Catalogue:
    def __init__(
        self,
        call: Callable[[Outgoing, float], Awaitable[Json]],
        connection: Callable[[float], Awaitable[Connection]],
    ) -> None:
        self._call, self._connection = call, connection
        self.known: dict[str, Listing] = {}  # the last of each list, however old
        self._changes = dict.fromkeys(mcp.LISTS, 0)
        self._fetching: dict[str, _Fetch] = {}
        self._newest = dict.fromkeys(mcp.LISTS, float("-inf"))  # when the known list was asked for
        self._tasks = Tasks()
        self.watchers: WeakSet[Derived] = WeakSet()

    def expire(self, kind: str | None = None) -> None:
        for method, (capability, _, _) in mcp.LISTS.items():
            if kind in (None, capability):
                self._changes[method] += 1
                if listing := self.known.get(method):
                    listing.expires = listing.fetched = float("-inf")

    def notice(self, message: Json) -> None:
        if change := mcp.LIST_CHANGES.get(message["method"]):
            self.expire(change[0])

    async def get(self, method: str, seconds: float, *, at_least: float = 0) -> Listing:
        """The list, fetched again if it has expired and is older than `at_least` seconds.

        Raises RpcError or UpstreamError. A fetch goes on for others when this caller stops waiting.
        """
        listing, now = self.known.get(method), time.monotonic()
        if listing and (now < listing.expires or now < listing.fetched + at_least):
            return listing
        return await self.refresh(method, seconds)

    async def refresh(self, method: str, seconds: float) -> Listing:
        fetch, changes = self._fetching.get(method), self._changes[method]
        if not fetch or fetch.task.done() or fetch.changes != changes:
            task = self._tasks.start(self._fetch(method, seconds))
            fetch = self._fetching[method] = _Fetch(task, changes, time.monotonic())
        return await asyncio.shield(fetch.task)

    def awaited(self, method: str) -> float:
        """Seconds for which the server has owed this list."""
        fetch = self._fetching.get(method)
        return time.monotonic() - fetch.began if fetch and not fetch.task.done() else 0

    async def _fetch(self, method: str, seconds: float) -> Listing:
        capability, field, identity = mcp.LISTS[method]
        connection = await self._connection(seconds)
        changes, started = self._changes[method], time.monotonic()
        entries: dict[str, Json] = {}
        rest: Json = {}
        ttl = float("inf")
        # Some servers have tools without saying so, and clients list them all the same.
        offered = capability == "tools" or capability in connection.capabilities
        for page in await self._pages(method, seconds) if offered else ():
            found = page.get(field)
            for entry in found if isinstance(found, list) else ():
                if isinstance(entry, dict) and isinstance(entry.get(identity), str):
                    entries.setdefault(entry[identity], entry)
            hint = page.get("ttlMs", _OLD_SERVER_TTL)
            ttl = min(ttl, hint if isinstance(hint, (int, float)) else 0)
            scope = {"cacheScope": "private"} if page.get("cacheScope") == "private" else {}
            rest = without(page, field, "nextCursor", "ttlMs") | rest | scope
        listing = Listing(entries, rest, started, started + min(ttl, 3_600_000) / 1000)
        if changes != self._changes[method]:  # It changed as we read: good for this once.
            listing.expires = listing.fetched = float("-inf")
        if started < self._newest[method]:  # A later fetch has overtaken this one.
            return self.known[method]
        self._newest[method] = started
        previous = self.known.get(method)
        if previous and list(previous.entries.items()) == list(entries.items()):
            listing.entries = previous.entries  # Whatever was derived from it still holds.
        self.known[method] = listing
        if not previous or previous.entries is not listing.entries:
            for watcher in self.watchers:
                watcher.clear()
        return listing

    async def _pages(self, method: str, seconds: float) -> list[Json]:
        pages: list[Json] = []
        cursors: list[object] = []
        while len(pages) < _MOST_PAGES and not (cursors and cursors[-1] in cursors[:-1]):
            try:
                params = {"cursor": cursors[-1]} if cursors else {}
                pages.append(await self._call(Outgoing(method, params), seconds))
            except RpcError as error:
                if error.code != mcp.METHOD_NOT_FOUND or pages:
                    raise
                return []  # A server with resources need not have templates.
            # An empty cursor is a cursor, but some servers put one on their last page.
            cursor = pages[-1].get("nextCursor")
            if cursor is None or (cursor == "" and cursor in cursors):
                return pages
            cursors.append(cursor)
        raise NotSent(f"gave pages of {method} without end")

    async def close(self) -> None:
        await self._tasks.finish(0)
