"""The statements that add to the SQLite ledger. They run on the writer's thread."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from gateway.config.settings import Retention
from gateway.ledger.base import Closing, Fact, new_id, now_ms
from gateway.ledger.keys import Filed, terms
from gateway.ledger.retention import BATCH_BYTES, most_entries, record_slots
from gateway.ledger.rows import Binding, Record
from gateway.ledger.sqlite import many, versions
from gateway.ledger.versions import Packed, Standing, left_by
from gateway.wire.jsontext import Json, dumps, loads

# Not in the file, but a table all the same, so that it is rolled back with what it counts:
# each lane's entries and, under the lane 'versions', their bytes.
_SIZES = (
    "CREATE TEMP TABLE sizes (store TEXT, lane TEXT, size INTEGER, PRIMARY KEY (store, lane))",
    "INSERT INTO sizes SELECT store, lane, count(*) FROM journal GROUP BY store, lane",
    "INSERT INTO sizes SELECT store, 'versions', sum(length(body)) FROM versions GROUP BY store",
)
_COUNT = """
CREATE TEMP TRIGGER "{table} {change}" AFTER {change} ON {table} BEGIN
    INSERT INTO sizes VALUES ({row}) ON CONFLICT (store, lane)
    DO UPDATE SET size = size + excluded.size;
END"""
_COUNTED = (
    ("journal", "INSERT", "new.store, new.lane, 1"),
    ("journal", "DELETE", "old.store, old.lane, -1"),
    ("versions", "INSERT", "new.store, 'versions', length(new.body)"),
    ("versions", "UPDATE OF body", "new.store, 'versions', length(new.body) - length(old.body)"),
    ("versions", "DELETE", "old.store, 'versions', -length(old.body)"),
)
# Each statement hands Python's lock back and forth, so triggers do what follows from it.
_TRIGGERS = (
    "CREATE TEMP VIEW filing (position, store, lane, entry, terms) AS VALUES (0, 0, 0, 0, 0)",
    """CREATE TEMP TRIGGER filed INSTEAD OF INSERT ON filing BEGIN
        INSERT INTO journal VALUES (new.position, new.store, new.lane, new.entry);
        INSERT INTO mentions SELECT value, new.position FROM json_each(new.terms);
    END""",
)


def mention(store: str, lane: str, term: str) -> int:
    return int(term, 16) ^ zlib.crc32(f"{store}:{lane}".encode())


def mentions(position: int, store: str, lane: str, found: Iterable[str]) -> list[tuple[int, int]]:
    return [(mention(store, lane, term), position) for term in found]


class Tables:
    def __init__(self, retention: Retention, db: sqlite3.Connection) -> None:
        self._retention = retention
        for statement in (*_SIZES, *_TRIGGERS):
            db.execute(statement)
        for table, change, row in _COUNTED:
            db.execute(_COUNT.format(table=table, change=change, row=row))
        versions.prepare(db)
        self._versioned = {
            row[0] for row in db.execute("SELECT store FROM sizes WHERE lane = 'versions'")
        }
        self.tick: int = db.execute(
            "SELECT max(coalesce(max(position), 0), (SELECT coalesce(max(tick), 0) FROM records))"
            " FROM journal"
        ).fetchone()[0]

    def record(
        self,
        store: str,
        closing: Closing,
        entry: Filed,
        packed: Sequence[Packed],
        db: sqlite3.Connection,
    ) -> None:
        self.tick = tick = max(self.tick + 1, time.time_ns() // 1000)
        lane = closing.lane
        found = dumps([mention(store, lane, term) for term in entry.terms]).decode()
        db.execute(
            "INSERT INTO filing VALUES (?, ?, ?, ?, ?)", (tick, store, lane, entry.body, found)
        )
        if lane != "writes" and size(db, store, lane) > self._retention.refusals:
            drop_oldest(db, store, lane, 1)  # At once, as a flood could outrun `prune`.
        rows = [
            (store, key, None if record.keep else closing.entry.id, tick, dumps(record.facts()))
            for key, record in closing.records.items()
        ]
        many.insert(db, "REPLACE INTO records VALUES {}", rows)
        if generation := closing.generation:
            db.execute("UPDATE stores SET generation = ? WHERE store = ?", (generation, store))
        self.bind(db, store, closing.binding)
        self.keep(db, store, packed, Standing.ATTEMPT if lane == "conflicts" else Standing.NEWEST)
        if store in self._versioned and (left := left_by(closing.entry, packed)):
            versions.leave(db, store, left)

    def keep(
        self,
        db: sqlite3.Connection,
        store: str,
        packed: Sequence[Packed],
        standing: Standing = Standing.NEWEST,
    ) -> None:
        if packed:
            self._versioned.add(store)
            versions.keep(db, store, packed, standing)

    def bind(self, db: sqlite3.Connection, store: str, binding: Binding | None) -> None:
        if binding and binding.value is None:
            db.execute("DELETE FROM bindings WHERE store = ? AND name = ?", (store, binding.name))
        elif binding:
            until = time.time() + self._retention.idempotency
            row = store, binding.name, until, dumps(binding.value)
            db.execute("REPLACE INTO bindings VALUES (?, ?, ?, ?)", row)


def within(found: sqlite3.Cursor, room: int) -> list[Any]:
    """The first rows, until the values in their last column have filled `room` bytes."""
    rows = []
    while room > 0 and (row := found.fetchone()):
        rows.append(row)
        room -= len(row[-1])
    found.close()
    return rows


def attach(store: str, retention: Retention, db: sqlite3.Connection) -> bytes:
    """Returns the store's secret."""
    row = store, new_id(), os.urandom(32)
    if db.execute("INSERT OR IGNORE INTO stores VALUES (?, ?, ?)", row).rowcount:
        set_fact(store, "complete", 0, db)
    elif not db.execute(
        "SELECT 1 FROM facts WHERE store = ? AND name = 'complete'", (store,)
    ).fetchall():
        set_fact(store, "complete", _complete_since(store, retention, db), db)
    return bytes(db.execute("SELECT secret FROM stores WHERE store = ?", (store,)).fetchone()[0])


def _complete_since(store: str, retention: Retention, db: sqlite3.Connection) -> int:
    """Work out what formats 1 and 2 did not note: from when no write is missing.

    A write that was dropped under a stricter retention shows by the versions that it left.
    """
    query = (
        "SELECT position, entry FROM journal WHERE store = ? AND lane = 'writes' ORDER BY 1 LIMIT 1"
    )
    oldest = began = now_ms()
    for position, entry in db.execute(query, (store,)).fetchall():
        oldest, began = position // 1000, int(loads(entry)["id"][:12], 16)
    query = "SELECT 1 FROM versions WHERE store = ? AND at < ? LIMIT 1"
    older = db.execute(query, (store, began * 1000)).fetchall()
    if older or size(db, store, "writes") >= most_entries(retention, "writes"):
        return oldest
    return max(min(oldest, now_ms() - round(retention.age * 1000)), 0)


def size(db: sqlite3.Connection, store: str, lane: str) -> int:
    query = "SELECT total(size) FROM sizes WHERE store = ? AND lane = ?"
    return int(db.execute(query, (store, lane)).fetchone()[0])


def state(
    store: str, slots: Sequence[str], db: sqlite3.Connection
) -> tuple[str, dict[str, Record]]:
    """The store's generation and these records, in one statement, and so of one instant."""
    rows = db.execute(
        "SELECT NULL, generation, NULL, NULL FROM stores WHERE store = ?1 UNION ALL"
        " SELECT key, facts, entry, tick FROM records"
        f" WHERE store = ?1 AND key IN ({','.join('?' * len(slots))})",
        (store, *slots),
    ).fetchall()
    generation, records = "", {}
    for key, value, entry, tick in rows:
        if key is None:
            generation = value
        else:
            records[key] = Record(**loads(value), keep=entry is None, tick=tick)
    return generation, records


def bound(db: sqlite3.Connection, store: str, name: str) -> Json | None:
    query = "SELECT value FROM bindings WHERE store = ? AND name = ? AND until > ?"
    rows = db.execute(query, (store, name, time.time())).fetchall()
    return loads(rows[0][0]) if rows else None


def remove_intents(db: sqlite3.Connection, ids: Sequence[str]) -> bool:
    """Remove all of them; or, if one is gone already, none. Returns whether all were there."""
    if len(ids) == 1:
        return db.execute("DELETE FROM intents WHERE id = ?", ids).rowcount == 1
    theirs = "FROM intents WHERE id IN (SELECT value FROM json_each(?1))"
    statement = f"DELETE {theirs} AND (SELECT count(*) {theirs}) = ?2"
    return db.execute(statement, (dumps(ids).decode(), len(ids))).rowcount == len(ids)


def set_fact(store: str, name: Fact, value: Any, db: sqlite3.Connection) -> None:
    db.execute("REPLACE INTO facts VALUES (?, ?, ?)", (store, name, dumps(value)))


def drop_oldest(
    db: sqlite3.Connection, store: str, lane: str, count: int, before: float = 2**62
) -> bool:
    """Whether there was any entry to drop."""
    found = db.execute(
        "SELECT position, entry FROM journal WHERE store = ? AND lane = ?"
        " AND position < ? ORDER BY position LIMIT ?",
        (store, lane, before, count),
    )
    going = [(at, loads(entry)) for at, entry in within(found, BATCH_BYTES // 8)]
    db.executemany("DELETE FROM journal WHERE position = ?", (row[:1] for row in going))
    db.executemany(
        "DELETE FROM mentions WHERE term = ? AND position = ?",
        (each for at, entry in going for each in mentions(at, store, lane, terms(entry))),
    )
    db.executemany(
        "DELETE FROM records WHERE store = ? AND key = ? AND entry = ?",
        ((store, slot, entry["id"]) for _, entry in going for slot in record_slots(lane, entry)),
    )
    if going and lane == "writes":
        set_fact(store, "complete", going[-1][0] // 1000 + 1, db)
    return bool(going)
