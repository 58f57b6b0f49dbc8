"""The ledger of a single gateway. Locks live in memory; only an intent's outlasts a restart."""

import asyncio
import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from gateway.config.settings import Retention
from gateway.ledger import database
from gateway.ledger.base import (
    LANES,
    Binding,
    Closing,
    Journal,
    Ledger,
    LedgerDown,
    Lock,
    Position,
    Record,
    Row,
    Status,
    View,
    new_id,
)
from gateway.ledger.fleeting import Fleeting
from gateway.ledger.queue import LockQueue
from gateway.ledger.retention import BATCH, most_entries, record_keys
from gateway.wire.jsontext import Json, dumps, loads

_EVERYTHING = "all"


class SqliteJournal(Journal):
    """Reads on a connection of its own, so that an export never holds up a write."""

    def __init__(self, path: Path) -> None:
        self._reader = database.connect(path, writable=False)
        self._reading = threading.Lock()  # Threads cannot share a connection at the same time.

    async def streams(self, store: str | None) -> list[str]:
        return [f"{store}:{lane}" for lane in LANES] if store else [_EVERYTHING]

    async def rows(
        self, stream: str, low: Position, high: Position, count: int, newest_first: bool
    ) -> list[Row]:
        store, _, lane = stream.rpartition(":")
        query = (
            "SELECT position, entry FROM journal WHERE position BETWEEN :low AND :high"
            f"{' AND store = :store AND lane = :lane' if store else ''}"
            f" ORDER BY position {'DESC' if newest_first else 'ASC'} LIMIT :count"
        )
        bounds = {
            "low": low[0] * 1000 + min(low[1], 1000),
            "high": high[0] * 1000 + min(high[1], 999),
        }
        values = {"store": store, "lane": lane, "count": count, **bounds}

        def read() -> list[tuple[int, bytes]]:
            with self._reading:
                return self._reader.execute(query, values).fetchall()

        try:
            found = await asyncio.to_thread(read)
        except sqlite3.Error as error:
            raise LedgerDown(f"cannot be read ({error})") from None
        return [Row(divmod(position, 1000), entry) for position, entry in found]

    async def close(self) -> None:
        with self._reading:
            self._reader.close()


class SqliteLedger(Fleeting, SqliteJournal, Ledger):
    def __init__(self, path: Path, retention: Retention) -> None:
        self._writer = database.Writer(path)
        SqliteJournal.__init__(self, path)
        Fleeting.__init__(self)
        self._retention = retention
        self._queues: defaultdict[str, LockQueue] = defaultdict(LockQueue)
        self._intents: defaultdict[str, dict[str, tuple[Json, float]]] = defaultdict(dict)
        self._generations: dict[str, str] = {}
        self._secrets: dict[str, bytes] = {}
        self._tick = 0  # Only the writer's thread touches it.

    @classmethod
    async def open(cls, path: Path, retention: Retention) -> "SqliteLedger":
        ledger = cls(path, retention)
        for lock_id, store, shape, until, intent in await ledger._writer.run(ledger._recover):
            mode, keys = loads(shape)
            lock = Lock(store, mode, frozenset(keys), lock_id)
            ledger._intents[store][lock_id] = loads(intent), until
            ledger._queues[store].hold(lock)
            ledger.release(lock)
        return ledger

    def _recover(self, db: sqlite3.Connection) -> list[tuple[str, str, bytes, float, bytes]]:
        self._tick = db.execute("SELECT coalesce(max(position), 0) FROM journal").fetchone()[0]
        return db.execute("SELECT id, store, lock, until, intent FROM intents").fetchall()

    async def status(self, store: str, hold: float) -> Status:
        if store not in self._secrets:
            await self._writer.run(partial(self._attach, store))
        queue = self._queues[store]
        orphans = sum(lock_id not in queue for lock_id in self._intents[store])
        if self._writer.problem:  # Only a write shows whether writing works again.
            await self._writer.run(
                lambda db: db.execute("REPLACE INTO stores SELECT * FROM stores")
            )
        return Status(self._secrets[store], queue.in_doubt, orphans, 0)

    def _attach(self, store: str, db: sqlite3.Connection) -> None:
        db.execute(
            "INSERT OR IGNORE INTO stores VALUES (?, ?, ?)", (store, new_id(), os.urandom(32))
        )
        row = db.execute("SELECT generation, secret FROM stores WHERE store = ?", (store,))
        self._generations[store], self._secrets[store] = row.fetchone()

    async def acquire(self, lock: Lock, seconds: float) -> bool:
        return await self._queues[lock.store].acquire(lock, seconds)

    def release(self, lock: Lock) -> None:
        queue, intent = self._queues[lock.store], self._intents[lock.store].get(lock.id)
        if intent and (left := intent[1] - time.time()) > 0:
            queue.doubt(lock.id)
            asyncio.get_running_loop().call_later(left, self.release, lock)
        else:
            queue.drop(lock.id)

    async def view(
        self, store: str, keys: Sequence[str], binding: str | None = None, in_flight: bool = False
    ) -> View:
        queue, intents = self._queues[store], self._intents[store]
        # Taken first: an intent that ends meanwhile then shows here, or in its records.
        flying = [each[0] for each in intents.values()] if in_flight else []
        orphans = [each[0] for lock_id, each in intents.items() if lock_id not in queue]

        def read(db: sqlite3.Connection) -> View:
            query = "SELECT facts, entry, tick FROM records WHERE store = ? AND key = ?"
            rows = ((key, db.execute(query, (store, key)).fetchone()) for key in keys)
            records = {key: Record(loads(r[0]), r[1] is None, r[2]) for key, r in rows if r}
            bound = _bound(db, store, binding) if binding else None
            return View(self._generations[store], self._tick, records, orphans, flying, bound)

        return await self._writer.run(read)

    async def begin(
        self, lock: Lock, intent: Json, hold: float, binding: Binding | None
    ) -> Literal["begun", "lost", "bound"]:
        store, until = lock.store, time.time() + hold
        if lock.id not in self._queues[store]:
            return "lost"
        row = lock.id, store, dumps([lock.mode, list(lock.keys)]), until, dumps(intent)

        def write(db: sqlite3.Connection) -> bool:
            if binding and _bound(db, store, binding.name):
                return False
            self._bind(db, store, binding)
            db.execute("INSERT INTO intents VALUES (?, ?, ?, ?, ?)", row)
            return True

        self._intents[store][lock.id] = intent, until
        if await self._writer.run(write):
            return "begun"
        del self._intents[store][lock.id]
        return "bound"

    async def finish(self, lock: Lock, closing: Closing) -> bool:
        return lock.id in self._queues[lock.store] and await self.settle(lock.store, closing)

    async def settle(self, store: str, closing: Closing) -> bool:
        entry_id = closing.entry["id"]

        def write(db: sqlite3.Connection) -> bool:
            first = db.execute("DELETE FROM intents WHERE id = ?", (entry_id,)).rowcount == 1
            if first:
                self._record(store, closing, db)
            return first

        first = await self._writer.run(write)
        self._intents[store].pop(entry_id, None)
        self._queues[store].drop(entry_id)
        return first

    async def append(self, store: str, closing: Closing, under: Lock | None = None) -> bool:
        if under and under.id not in self._queues[store]:
            return False
        await self._writer.run(partial(self._record, store, closing))
        return True

    def _record(self, store: str, closing: Closing, db: sqlite3.Connection) -> None:
        self._tick = tick = max(self._tick + 1, time.time_ns() // 1000)
        row = tick, store, closing.lane, dumps(closing.entry)
        db.execute("INSERT INTO journal VALUES (?, ?, ?, ?)", row)
        lane = store, closing.lane
        db.execute(
            "INSERT INTO sizes VALUES (?, ?, 1)"
            " ON CONFLICT (store, lane) DO UPDATE SET size = size + 1",
            lane,
        )
        if closing.lane != "writes":  # At once, as a flood could outrun `prune`.
            size = db.execute("SELECT size FROM sizes WHERE store = ? AND lane = ?", lane)
            if size.fetchone()[0] > self._retention.refusals:
                _drop_oldest(db, *lane, 1)
        for key, record in closing.records.items():
            entry_id = None if record.keep else closing.entry["id"]
            values = store, key, entry_id, tick, dumps(record.facts)
            db.execute("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", values)
        if generation := closing.generation:
            db.execute("UPDATE stores SET generation = ? WHERE store = ?", (generation, store))
            self._generations[store] = generation
        self._bind(db, store, closing.binding)

    def _bind(self, db: sqlite3.Connection, store: str, binding: Binding | None) -> None:
        if binding and binding.value is None:
            db.execute("DELETE FROM bindings WHERE store = ? AND name = ?", (store, binding.name))
        elif binding:
            until = time.time() + self._retention.idempotency
            row = store, binding.name, until, dumps(binding.value)
            db.execute("REPLACE INTO bindings VALUES (?, ?, ?, ?)", row)

    async def prune(self) -> dict[str, float]:
        self.forget_full_buckets()
        while await self._writer.run(self._prune_some):
            pass
        return await self._writer.run(self._ages)

    def _prune_some(self, db: sqlite3.Connection) -> bool:
        """Whether there may be more. A batch is small, as writes wait behind it."""
        expired = "SELECT store, name FROM bindings WHERE until < ? LIMIT ?"
        query = f"DELETE FROM bindings WHERE (store, name) IN ({expired})"
        if db.execute(query, (time.time(), BATCH)).rowcount == BATCH:
            return True
        oldest_kept = (time.time() - self._retention.age) * 1e6
        for store, lane, size in db.execute("SELECT * FROM sizes").fetchall():
            if (excess := size - most_entries(self._retention, lane)) > 0:
                return _drop_oldest(db, store, lane, min(excess, BATCH))
            if _drop_oldest(db, store, lane, BATCH, oldest_kept):
                return True
        return False

    def _ages(self, db: sqlite3.Connection) -> dict[str, float]:
        ages: dict[str, float] = {}
        for store, lane in db.execute("SELECT store, lane FROM sizes").fetchall():
            query = "SELECT min(position) FROM journal WHERE store = ? AND lane = ?"
            if oldest := db.execute(query, (store, lane)).fetchone()[0]:
                ages[store] = max(ages.get(store, 0), time.time() - oldest / 1e6)
        return ages

    async def close(self) -> None:
        await super().close()
        await self._writer.close()


def _drop_oldest(
    db: sqlite3.Connection, store: str, lane: str, count: int, before: float = 2**62
) -> bool:
    rows = db.execute(
        "SELECT position, entry FROM journal WHERE store = ? AND lane = ?"
        " AND position < ? ORDER BY position LIMIT ?",
        (store, lane, before, count),
    ).fetchall()
    if rows:
        db.executemany("DELETE FROM journal WHERE position = ?", (row[:1] for row in rows))
        db.executemany(
            "DELETE FROM records WHERE store = ? AND key = ? AND entry = ?",
            ((store, *each) for _, entry in rows for each in record_keys(lane, entry)),
        )
        query = "UPDATE sizes SET size = size - ? WHERE store = ? AND lane = ?"
        db.execute(query, (len(rows), store, lane))
    return bool(rows)


def _bound(db: sqlite3.Connection, store: str, name: str) -> Json | None:
    query = "SELECT value FROM bindings WHERE store = ? AND name = ? AND until > ?"
    row = db.execute(query, (store, name, time.time())).fetchone()
    return loads(row[0]) if row else None
