"""Counts of journal entries for each second, minute and hour, so that any period is few rows.

They are in a temporary database, which has no name, and spills from memory to disk.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from gateway.ledger.keys import stored_slot
from gateway.policy.outcome import SENT, Event, Outcome
from gateway.wire.jsontext import Json, dumps, loads

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
_GRAINS = (SECOND, MINUTE, HOUR)
_LONGEST = 2**52
_MOST_PENDING = 20_000

_EVENTS = frozenset(Event) - {Event.DRIFT}
# The rate's divisor. A flood of other refusals must not flatter it.
_RATED = frozenset({*SENT, Outcome.CONFLICT})

_TABLES = """
PRAGMA cache_size = -16384;
-- `what` is JSON. `start` is that of a stretch of `grain` milliseconds.
CREATE TABLE counts (kind, grain, start, store, what, n, last,
    PRIMARY KEY (kind, grain, start, store, what)) WITHOUT ROWID;
-- The writes to each key, which is known by its hash. Only the most contended are looked up.
CREATE TABLE touches (key, grain, start, n, PRIMARY KEY (key, grain, start)) WITHOUT ROWID;
CREATE TABLE spans (grain, low, high);
"""

Kind = Literal["attempt", "write", "pair", "key"]
Mark = Literal["conflict", "merged"] | None
_Place = tuple[Kind, int, str, Any]  # and the start, the store, and what is counted
_Counts = dict[_Place, tuple[int, int]]  # how many, and the time of the last


class Attempt(NamedTuple):
    principal: str | None
    outcome: str
    mark: Mark
    refused_tool: str | None  # which may be one that reads


class Sum(NamedTuple):
    store: str
    what: Any
    n: int
    last: int


def _known_as(store: str, key: str) -> int:
    """The same whether an entry has the key whole or shortened."""
    return hash((store, stored_slot(key)))


def _add(counts: _Counts, place: _Place, n: int, last: int) -> None:
    known = counts.get(place)
    counts[place] = (known[0] + n, max(known[1], last)) if known else (n, last)


class _Batch:
    """Sums in memory, so that a busy second is one row to write."""

    def __init__(self, db: sqlite3.Connection, grains: tuple[int, ...]) -> None:
        self._db, self._grains = db, grains
        self._counts: _Counts = {}
        self._touches: Counter[tuple[int, int]] = Counter()

    def add(self, ms: int, entry: Json) -> None:
        outcome, store, principal = entry["outcome"], entry["store"], entry["principal"]
        if outcome in _EVENTS:
            return
        start = ms - ms % self._grains[0]
        conflict = outcome == "conflict" or "rivals" in entry  # also if observe mode let it through
        mark: Mark = "conflict" if conflict else "merged" if entry.get("merged") else None
        refused = "sent" not in entry and outcome not in ("conflict", "drift")
        tool = entry["tool"] if refused else None
        counted: list[tuple[Kind, Any]] = [("attempt", (principal, outcome, mark, tool))]
        if outcome in _RATED:
            counted.append(("write", mark))
            for key in entry["keys"]:
                self._touches[_known_as(store, key), start] += 1
            if conflict:
                counted += (("key", key) for key in entry["keys"])
                counted += (("pair", (principal, rival)) for rival in entry.get("rivals") or [None])
        for kind, what in counted:
            _add(self._counts, (kind, start, store, what), 1, ms)
        if len(self._counts) + len(self._touches) > _MOST_PENDING:
            self.flush()

    def flush(self) -> None:
        counts = self._counts
        for grain in self._grains:
            finer, counts = counts, {}
            for (kind, start, store, what), sums in finer.items():
                _add(counts, (kind, start - start % grain, store, what), *sums)
            self._db.executemany(
                "INSERT INTO counts VALUES (?, ?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (kind, grain, start, store, what)"
                " DO UPDATE SET n = n + excluded.n, last = max(last, excluded.last)",
                (
                    (kind, grain, start, store, dumps(what), *sums)
                    for (kind, start, store, what), sums in counts.items()
                ),
            )
        self._db.executemany(
            "INSERT INTO touches VALUES (?, ?, ?, ?)"
            " ON CONFLICT (key, grain, start) DO UPDATE SET n = n + excluded.n",
            ((key, self._grains[0], start, n) for (key, start), n in sorted(self._touches.items())),
        )
        self._counts.clear()
        self._touches.clear()


class Tally:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        self._batch = _Batch(self._db, _GRAINS)
        self.add = self._batch.add

    @contextmanager
    def period(
        self, store: str | None, since: int, sliver: Iterable[tuple[int, Json]]
    ) -> Iterator["Period"]:
        """`sliver` has the entries from `since` to the next whole second."""
        self._batch.flush()
        self._db.commit()
        try:
            exact = _Batch(self._db, (1,))
            for ms, entry in sliver:
                exact.add(ms, entry)
            exact.flush()
            yield Period(self._db, store, since)
        finally:
            self._db.rollback()


class Period:
    def __init__(self, db: sqlite3.Connection, store: str | None, since: int) -> None:
        self._db, self._store, self.since = db, store, since

    def _cover(self, coarsest: int) -> None:
        """Each grain up to where the next coarser one begins."""
        grains = [1, *(each for each in _GRAINS if each <= coarsest)]
        lows = [-(-self.since // grain) * grain for grain in grains]
        self._db.execute("DELETE FROM spans")
        self._db.executemany(
            "INSERT INTO spans VALUES (?, ?, ?)",
            zip(grains, lows, [*lows[1:], _LONGEST], strict=True),
        )

    def _select(self, columns: str, kind: Kind, rest: str, coarsest: int) -> sqlite3.Cursor:
        self._cover(coarsest)
        return self._db.execute(
            f"SELECT {columns} FROM spans CROSS JOIN counts USING (grain) WHERE kind = :kind"
            f" AND start >= low AND start < high AND (:store IS NULL OR store = :store) {rest}",
            {"kind": kind, "store": self._store},
        )

    def sums(self, kind: Kind, most: int = -1, *, by_store: bool = True) -> Iterator[Sum]:
        """The largest first."""
        groups = "store, what" if by_store else "what"
        rest = f"GROUP BY {groups} ORDER BY sum(n) DESC, {groups} LIMIT {most}"
        for store, what, n, last in self._select(
            "store, what, sum(n), max(last)", kind, rest, HOUR
        ):
            yield Sum(store, loads(what), n, last)

    def writes(self, step: int) -> Iterator[tuple[int, Mark, int]]:
        """For each `step` milliseconds: its number since 1970, a mark, and how many have it."""
        rows = self._select(f"start / {step}, what, sum(n)", "write", "GROUP BY 1, 2", step)
        return ((number, loads(mark), n) for number, mark, n in rows)

    def writes_to(self, store: str, key: str) -> int:
        self._cover(SECOND)
        found: int = self._db.execute(
            "SELECT total(n) FROM spans CROSS JOIN touches USING (grain)"
            " WHERE key = ? AND start >= low AND start < high",
            [_known_as(store, key)],
        ).fetchone()[0]
        return int(found)
