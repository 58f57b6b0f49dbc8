"""The times for which the record of reads is not whole."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from gateway.ledger.base import now_ms
from gateway.ledger.journal import timestamp
from gateway.ledger.rows import Read
from gateway.stores.reads import ENDED, FLUSH_SECONDS, LOST, QUIET_SECONDS, RUN
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

_ALIVE_MS = 3000 * FLUSH_SECONDS  # A replica that has written nothing for longer is not awaited.


class Coverage(NamedTuple):
    """What the ledger says of its own record of one store's reads, until `now`."""

    rows: list[Read]
    now: int
    oldest: int  # Earlier reads have been pruned.

    def gaps(self, since: int) -> list[Json]:
        """Return those that reach past `since`; with 0, past the start of the record."""
        since = since or max(min((row.first for row in self.rows), default=0), self.oldest)
        found = sorted(each for each in self._all() if each[1] > since)
        return [
            {"since": timestamp(max(start, since)), "until": timestamp(end), "reason": reason}
            for start, end, reason in found
        ]

    def _all(self) -> Iterator[tuple[int, int, str]]:
        yield 0, self.oldest, "reads are not kept for longer than `history.reads`"
        for row in self.rows:
            if row.slot == LOST:
                yield row.first, row.last, "reads were dropped, as the ledger did not take them"
        covered = self.oldest
        for run in sorted(_runs(self.rows), key=lambda run: run.first):
            if run.first > covered:
                yield covered, run.first, "no gateway was running with `history.reads`"
            covered = max(covered, run.last)
        if covered < self.now:
            yield covered, self.now, "no gateway was running with `history.reads`"
        for run in _unended(self.rows):
            if run.last < self.now:
                end = min(run.last + 1000 * (QUIET_SECONDS + FLUSH_SECONDS), self.now)
                yield run.last, end, "a gateway was killed or cut off, and its last reads are lost"


async def coverage(store: Store, kept_for: float) -> Coverage:
    """Return once the reads that were made before this call are on record, on every replica."""
    now = now_ms()
    await store.commons.reads.flush()
    while True:
        rows = await store.ledger.reads(store.label, [RUN, LOST])
        if not any(now_ms() - _ALIVE_MS < run.last < now for run in _unended(rows)):
            return Coverage(rows, now, now - round(kept_for * 1000))
        await asyncio.sleep(0.1)


def _runs(rows: list[Read]) -> list[Read]:
    return [row for row in rows if row.slot == RUN and row.agent != ENDED]


def _unended(rows: list[Read]) -> list[Read]:
    ended = {row.revision for row in rows if row.agent == ENDED}
    return [run for run in _runs(rows) if run.revision not in ended]
