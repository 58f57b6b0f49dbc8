"""Keeps versions on SQLite, and chooses which to drop. It runs on the writer's thread."""

import heapq
import sqlite3
import time
from collections.abc import Iterator, Sequence

from gateway.ledger.retention import BATCH, BATCH_BYTES
from gateway.ledger.sqlite import many
from gateway.ledger.versions import Packed, Standing, combined
from gateway.wire.jsontext import loads

_NEWEST, _REPLACED, _LAST, _VANISHED, _ATTEMPT = map(int, Standing)

# An item has one newest version at most, and one last. `IN` would build a table for every row.
_OTHER = """rowid = (SELECT rowid FROM versions INDEXED BY versions_by_item
    WHERE store = {} AND newest = {} AND slot = {} AND revision != {})"""
_ONE_NEWEST = f"""
UPDATE versions SET newest = {_REPLACED}, at = new.at
WHERE {_OTHER.format("new.store", _NEWEST, "new.slot", "new.revision")};
UPDATE versions SET newest = {_REPLACED}
WHERE {_OTHER.format("new.store", _LAST, "new.slot", "new.revision")};"""
_WEIGH = f"""
INSERT INTO weights SELECT {{row}}.store, {{row}}.slot, {{sign}}length({{row}}.body)
WHERE {{row}}.newest = {_REPLACED}
ON CONFLICT (store, slot) DO UPDATE SET bytes = bytes + excluded.bytes;"""
_ADD, _TAKE = _WEIGH.format(row="new", sign=""), _WEIGH.format(row="old", sign="-")

# Each statement hands Python's lock back and forth, so triggers do what follows from it.
_TRIGGER = f"""
CREATE TEMP TRIGGER newest_{{0}} AFTER {{0}} ON versions WHEN new.newest = {_NEWEST}
BEGIN {_ONE_NEWEST} END"""
# The bytes of each item's replaced versions. They are not in the file, and are counted only once
# a store has been over its size.
_WEIGHTS = (
    "CREATE TEMP TABLE weights (store, slot, bytes, PRIMARY KEY (store, slot)) WITHOUT ROWID",
    f"""INSERT INTO weights SELECT store, slot, sum(length(body)) FROM versions
        WHERE newest = {_REPLACED} GROUP BY store, slot""",
    "CREATE INDEX temp.heaviest ON weights (store, bytes)",
    f"CREATE TEMP TRIGGER moved AFTER UPDATE ON versions BEGIN {_ADD} {_TAKE} END",
    f"CREATE TEMP TRIGGER dropped AFTER DELETE ON versions BEGIN {_TAKE} END",
    """CREATE TEMP TRIGGER weightless AFTER UPDATE ON weights WHEN new.bytes = 0 BEGIN
        DELETE FROM weights WHERE store = new.store AND slot = new.slot;
    END""",
)

_KEEP = f"""
INSERT INTO versions VALUES {{}} ON CONFLICT (store, slot, revision) DO UPDATE
SET newest = excluded.newest, at = excluded.at, body = combined(body, excluded.body)
WHERE newest != {_NEWEST} OR substr(body, 1, 17) != substr(excluded.body, 1, 17)"""
_LEAVE = (
    f"UPDATE versions SET newest = ?4, at = ?5 WHERE {_OTHER.format('?1', _NEWEST, '?2', '?3')}"
)
_ROWS = "SELECT at, rowid, slot || ' ' || revision, length(body) FROM versions"

_Row = tuple[int, int, str, int]


def prepare(db: sqlite3.Connection) -> None:
    db.create_function("combined", 2, combined, deterministic=True)
    for change in ("INSERT", "UPDATE"):
        db.execute(_TRIGGER.format(change))


def keep(db: sqlite3.Connection, store: str, versions: Sequence[Packed], standing: int) -> None:
    now = time.time_ns() // 1000
    many.insert(db, _KEEP, [(store, v.slot, v.revision, standing, now, v.body) for v in versions])


def leave(db: sqlite3.Connection, store: str, left: Sequence[tuple[str, str, Standing]]) -> None:
    now = time.time_ns() // 1000
    db.executemany(_LEAVE, ((store, *each, now) for each in left))


def needed(db: sqlite3.Connection, store: str) -> set[str]:
    """Return the names of the versions that open intents replace. Format 1 has none."""
    locks = db.execute("SELECT lock FROM intents WHERE store = ?", (store,)).fetchall()
    return {name for (lock,) in locks for names in loads(lock)[2:] for name in names}


def drop_some(db: sqlite3.Connection, store: str, before: float, excess: int) -> bool:
    """Drop a batch of those that have expired; or, if none has, of those over the size.

    Returns whether there was any.
    """
    pinned = needed(db, store)
    count = BATCH + len(pinned)

    def oldest(*standings: int, until: float = 2**62) -> Iterator[_Row]:
        query = f"{_ROWS} WHERE store = ? AND newest = ? AND at < ? ORDER BY at LIMIT ?"
        found = [db.execute(query, (store, each, until, count)).fetchall() for each in standings]
        return heapq.merge(*found)

    def drop(rows: Iterator[_Row], room: int) -> bool:
        going: list[tuple[int]] = []
        for _, row, name, size in rows:
            if name not in pinned:
                going.append((row,))
                if (room := room - size) <= 0 or len(going) == BATCH:
                    break
        db.executemany("DELETE FROM versions WHERE rowid = ?", going)
        return bool(going)

    if drop(oldest(_REPLACED, _LAST, _VANISHED, _ATTEMPT, until=before), BATCH_BYTES):
        return True
    room = min(excess, BATCH_BYTES)
    return room > 0 and (
        drop(oldest(_ATTEMPT), room)
        or drop(_of_the_heaviest(db, store, count), room)
        or drop(oldest(_LAST, _NEWEST), room)
    )


def _of_the_heaviest(db: sqlite3.Connection, store: str, count: int) -> Iterator[_Row]:
    """Yield, each time, the oldest replaced version of the item that then has the most left."""
    if not db.execute("SELECT 1 FROM sqlite_temp_master WHERE name = 'weights'").fetchall():
        for statement in _WEIGHTS:
            db.execute(statement)
    query = "SELECT -bytes, slot FROM weights WHERE store = ? ORDER BY bytes DESC LIMIT ?"
    items = sorted(db.execute(query, (store, count)))
    query = f"""{_ROWS} INDEXED BY versions_by_item
        WHERE store = ? AND newest = {_REPLACED} AND slot = ? ORDER BY at LIMIT ?"""
    versions: dict[str, Iterator[_Row]] = {}
    while items:
        weight, slot = heapq.heappop(items)
        if slot not in versions:
            versions[slot] = iter(db.execute(query, (store, slot, count)).fetchall())
        if row := next(versions[slot], None):
            yield row
            heapq.heappush(items, (weight + row[3], slot))
