"""Reads the journal in order, filtered, in constant memory."""

import base64
import functools
import heapq
import re
import time
import zlib
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from gateway.ledger.base import Journal, Lane, Position, Row
from gateway.ledger.keys import split, stored_slot, term, with_keys
from gateway.ledger.rows import slot
from gateway.ledger.versions import contents
from gateway.model import seconds
from gateway.policy.outcome import WRITE_OUTCOMES, Event
from gateway.wire.jsontext import Json, dumps, loads

OUTCOMES = tuple(each.value for each in (*WRITE_OUTCOMES, *Event))

_LAST = 2**52
_NEAR_MS = 120_000
_FIRST_BATCH, _LARGEST_BATCH = 64, 2048


def timestamp(ms: float) -> str:
    second, rest = divmod(int(ms), 1000)
    return f"{_spelled(second)}.{rest:03}Z"


@functools.lru_cache(maxsize=1)
def _spelled(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat().removesuffix("+00:00")


def parse_time(text: str) -> int:
    """Milliseconds, from an age such as 15m or an ISO 8601 time, in UTC unless it says."""
    try:
        if re.fullmatch(r"[0-9.]+(ms|s|m|h|d)", text):
            return max(round((time.time() - seconds(text)) * 1000), 0)
        moment = datetime.fromisoformat(text)
        return max(round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        raise ValueError(
            "must be an age such as 15m, or a time such as 2026-09-04T09:00Z"
        ) from None


@dataclass(frozen=True)
class Query:
    store: str | None = None
    key: str | None = None
    principal: str | None = None
    outcome: str | None = None
    since: int = 0
    until: int = _LAST
    newest_first: bool = False
    tool: str | None = None
    key_prefix: str | None = None
    entry: str | None = None  # its id
    having: str | None = None  # the name of a field
    chat: str | None = None
    lane: Lane | None = None

    @property
    def term(self) -> str | None:
        indexed = self.principal if self.key is None else self.key
        return None if indexed is None else term(indexed)

    def matches(self, entry: Json) -> bool:
        return (
            self.principal in (None, entry["principal"])
            and self.outcome in (None, entry["outcome"])
            and self.tool in (None, entry["tool"])
            and self.chat in (None, entry.get("chat"))
            and self.entry in (None, entry["id"])
            and (self.having is None or self.having in entry)
            and (self.key is None or any(map(self._is_key, entry["keys"])))
            and (self.key_prefix is None or any(map(self._may_have_prefix, entry["keys"])))
        )

    def _is_key(self, stored: str) -> bool:
        whole = split(stored)[1]
        return whole == slot(self.key) if whole and self.key is not None else stored == self.key

    def _may_have_prefix(self, stored: str) -> bool:
        (start, whole), prefix = split(stored), self.key_prefix or ""
        return start.startswith(prefix) or bool(whole and prefix.startswith(start))

    def shown(self, entry: Json) -> Json:
        """The entry, with the key that was asked for written out if it had been shortened."""
        if self.key is None or self.key in entry["keys"]:
            return entry
        return with_keys(entry, lambda stored: self.key if self._is_key(stored) else stored)


class Reader:
    """Each call of `entries` goes on from where the last one stopped.

    The place is kept for each stream apart, so that none can slip an entry in behind it.
    Raises ValueError for a `cursor` that no reader gave out.
    """

    def __init__(self, journal: Journal, query: Query, cursor: str | None = None) -> None:
        self._journal, self._query = journal, query
        self._places = _decode(cursor) if cursor else {}
        self.exhausted = False

    @property
    def cursor(self) -> str:
        return base64.urlsafe_b64encode(zlib.compress(dumps(self._places))).decode().rstrip("=")

    async def entries(self, most_scanned: int = _LAST) -> AsyncGenerator[Json, None]:
        query, self.exhausted = self._query, False
        wanted = (query.principal, query.outcome, query.tool, query.entry, query.having, query.chat)
        # Most rows are passed over unparsed. Other text has more than one spelling in JSON.
        clues = [dumps(each) for each in wanted if each and each.isascii() and each.isprintable()]
        async for stream, (position, raw) in self._merged():
            if most_scanned <= 0:
                return
            most_scanned -= 1
            self._places[stream] = position
            if all(clue in raw for clue in clues) and query.matches(entry := loads(raw)):
                yield {"id": entry["id"], "time": timestamp(position[0])} | query.shown(entry)
        self.exhausted = True

    async def _merged(self) -> AsyncIterator[tuple[str, Row]]:
        sign = -1 if self._query.newest_first else 1
        buffers: dict[str, deque[Row]] = {}
        sizes: dict[str, int] = {}
        heads: list[tuple[int, int, str]] = []

        async def advance(stream: str, after: Position | None) -> None:
            if not buffers.get(stream):
                sizes[stream] = min(sizes.get(stream, _FIRST_BATCH // 2) * 2, _LARGEST_BATCH)
                buffers[stream] = deque(await self._rows(stream, after, sizes[stream]))
            if buffers[stream]:
                ms, order = buffers[stream][0].position
                heapq.heappush(heads, (sign * ms, sign * order, stream))

        query = self._query
        for stream in await self._journal.streams(query.store, bool(query.term or query.lane)):
            if query.lane in (None, stream.rpartition(":")[2]):
                await advance(stream, self._places.get(stream))
        while heads:
            stream = heapq.heappop(heads)[2]
            row = buffers[stream].popleft()
            yield stream, row
            await advance(stream, row.position)

    async def _rows(self, stream: str, after: Position | None, count: int) -> list[Row]:
        query = self._query
        low, high = (query.since, 0), (query.until, _LAST)
        if query.newest_first and self._places:
            # What has arrived since the first page belongs before it, not on a later one.
            high = min(high, *self._places.values())
        if after and query.newest_first:
            ms, order = after
            high = min(high, (ms, order - 1) if order else (ms - 1, _LAST))
        elif after:
            low = max(low, (after[0], after[1] + 1))
        if low > high:
            return []
        return await self._journal.rows(stream, low, high, count, query.newest_first, query.term)


async def find(journal: Journal, entry_id: str, store: str | None = None) -> Json | None:
    """The entry with this id. It is looked for first around the time that the id starts with."""
    if not re.fullmatch(r"[0-9a-f]{24}", entry_id):
        return None
    began, anywhere = int(entry_id[:12], 16), Query(store, entry=entry_id)
    near = replace(anywhere, since=max(began - _NEAR_MS, 0), until=began + _NEAR_MS)
    for query in (near, anywhere):
        async with aclosing(Reader(journal, query).entries()) as found:
            if entry := await anext(found, None):
                return entry
    return None


async def with_whole_keys(journal: Journal, entry: Json) -> Json:
    """The entry, with each shortened key written out if one of its versions is kept."""
    wanted = [
        (key, revision)
        for side in ("before", "after")
        for key, revision in entry.get(side, {}).items()
        if revision and split(key)[1]
    ]
    whole: dict[str, str] = {}
    for key, revision in wanted:
        if key not in whole:
            [body] = await journal.packed(entry["store"], [(stored_slot(key), revision)])
            if body:
                whole[key] = contents(revision, body)[0].key
    return with_keys(entry, lambda key: whole.get(key, key)) if whole else entry


def _decode(cursor: str) -> dict[str, Position]:
    try:
        raw = zlib.decompressobj().decompress(base64.urlsafe_b64decode(cursor + "=="), 2**20)
        places = {stream: (ms, order) for stream, (ms, order) in loads(raw).items()}
        if all(type(n) is int and 0 <= n <= _LAST for place in places.values() for n in place):
            return places
    except (ValueError, TypeError, AttributeError, zlib.error):
        pass
    raise ValueError("is not a cursor from an earlier page")
