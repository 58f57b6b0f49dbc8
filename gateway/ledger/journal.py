"""Reads the journal in order, filtered, in constant memory."""

import base64
import heapq
import re
import time
import zlib
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime

from gateway.ledger.base import Journal, Position, Row
from gateway.policy.model import seconds
from gateway.policy.report import WRITE_OUTCOMES
from gateway.wire.jsontext import Json, dumps, loads

OUTCOMES = (*WRITE_OUTCOMES, "drift")

_LAST = 2**52
_FIRST_BATCH, _LARGEST_BATCH = 64, 2048


def timestamp(ms: float) -> str:
    moment = datetime.fromtimestamp(ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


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

    def matches(self, entry: Json) -> bool:
        return (
            self.principal in (None, entry["principal"])
            and self.outcome in (None, entry["outcome"])
            and (self.key is None or self.key in entry["keys"])
        )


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
        wanted = (query.key, query.principal, query.outcome)
        # Most rows are passed over unparsed. Other text has more than one spelling in JSON.
        clues = [dumps(each) for each in wanted if each and each.isascii() and each.isprintable()]
        async for stream, (position, raw) in self._merged():
            if most_scanned <= 0:
                return
            most_scanned -= 1
            self._places[stream] = position
            if all(clue in raw for clue in clues) and query.matches(entry := loads(raw)):
                yield {"id": entry["id"], "time": timestamp(position[0])} | entry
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

        for stream in await self._journal.streams(self._query.store):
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
        return await self._journal.rows(stream, low, high, count, query.newest_first)


def _decode(cursor: str) -> dict[str, Position]:
    try:
        raw = zlib.decompressobj().decompress(base64.urlsafe_b64decode(cursor + "=="), 2**20)
        places = {stream: (ms, order) for stream, (ms, order) in loads(raw).items()}
        if all(type(n) is int and 0 <= n <= _LAST for place in places.values() for n in place):
            return places
    except (ValueError, TypeError, AttributeError, zlib.error):
        pass
    raise ValueError("is not a cursor from an earlier page")
