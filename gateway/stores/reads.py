"""The record of who was given which revision. It goes to the ledger in batches.

Beside the rows for items there are rows under three other names, which say what is not known.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from gateway.config.private import family
from gateway.config.settings import Store
from gateway.ledger.base import Ledger, LedgerDown, LedgerUnusable, new_id, now_ms
from gateway.ledger.rows import Read, slot

ANYTHING = "*"  # the slot of a read whose items are not known
RUN = "run"  # of a time in which one process kept reads
LOST = "lost"  # of a time whose reads it had to drop
ENDED = "ended"  # the `agent` of a run's row, once all its reads are on record
UNKNOWN = "?"  # starts the `revision` of a read whose revision is not known

FLUSH_SECONDS = 1
QUIET_SECONDS = 30  # Without reads, a gateway says at least this often that it has had none.
REPEAT_MS = 60_000  # A repeated read is written this often at most, so `last` may lag by this.

_HOUR_MS = 3_600_000
_MOST_WAITING = 200_000  # rows, while the ledger is down
_BATCH = 2000

# The store, the key (None for any), the revision, the principal and the agent.
_Identity = tuple[str, str | None, str, str, str]


def kept_for(settings: Store) -> float | None:
    """Return the seconds for which a store's reads are kept, if they are."""
    return settings.history.reads if settings.history else None


class ReadLog:
    """The reads of one process, in all its stores."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self.run = ledger, new_id()
        self._waiting: dict[_Identity, tuple[int, int]] = {}  # the first time, and the last
        self._recent: set[_Identity] = set()
        self._recent_since = 0
        self._lost: dict[str, tuple[int, int]] = {}  # by configured store
        self._vouched: dict[str, int] = {}  # by configured store: all reads until then are kept
        self._flushing = asyncio.Lock()

    def add(
        self, store: str, principal: str, agent: str, given: Iterable[tuple[str | None, str | None]]
    ) -> None:
        """`given` has keys and revisions. None stands for one that is not known."""
        now, waiting = now_ms(), self._waiting
        if now > self._recent_since + REPEAT_MS or len(self._recent) > _MOST_WAITING:
            self._recent, self._recent_since = set(), now
        for key, revision in given:
            # Such a read is judged by its time, so each hour has a row of its own.
            identity = store, key, revision or f"{UNKNOWN}{now // _HOUR_MS}", principal, agent
            if identity in self._recent:
                continue
            if len(waiting) >= _MOST_WAITING:
                self._lost[family(store)] = self._lost.get(family(store), (now,))[0], now
                return
            waiting[identity] = waiting.get(identity, (now,))[0], now
            if revision:
                self._recent.add(identity)

    def follow(self, keeping: Collection[str]) -> None:
        """These are the configured stores that keep reads."""
        self._vouched = {name: self._vouched.get(name) or now_ms() for name in keeping}

    async def flush(self, *, quiet_seconds: float = 0, ending: bool = False) -> None:
        """Write what waits, and until when the record is whole. What fails is kept for later.

        A store that has had no read gets the latter once in `quiet_seconds`.
        """
        async with self._flushing:
            with suppress(LedgerDown, LedgerUnusable):
                now, busy = now_ms(), await self._write_reads()
                for store, since in [*self._vouched.items()]:
                    if store in busy or now >= since + quiet_seconds * 1000:
                        await self._vouch(store, since, now, ending)

    async def _write_reads(self) -> set[str]:
        """Return the configured stores that had any."""
        by_store = defaultdict[str, list[_Identity]](list)
        for identity in self._waiting:
            by_store[identity[0]].append(identity)
        for store, identities in by_store.items():
            for start in range(0, len(identities), _BATCH):
                batch = {each: self._waiting[each] for each in identities[start : start + _BATCH]}
                await self._ledger.add_reads(store, [*map(_row, batch.items())])
                for identity, times in batch.items():
                    if self._waiting[identity] is times:  # It was not read again meanwhile.
                        del self._waiting[identity]
        return {*map(family, by_store)}

    async def _vouch(self, store: str, since: int, until: int, ending: bool) -> None:
        # From `since` and not from the start, so that a ledger that lost its rows shows a gap.
        rows = [Read(RUN, self.run, "", "", since, until)]
        if ending:
            rows.append(Read(RUN, self.run, "", ENDED, until, until))
        if lost := self._lost.get(store):
            rows.append(Read(LOST, f"{self.run}{lost[0]}", "", "", *lost))
        await self._ledger.add_reads(store, rows)
        if store in self._vouched:
            self._vouched[store] = until
        if lost and self._lost[store] is lost:
            del self._lost[store]


def _row(waiting: tuple[_Identity, tuple[int, int]]) -> Read:
    (_, key, revision, principal, agent), times = waiting
    return Read(ANYTHING if key is None else slot(key), revision, principal, agent, *times)
