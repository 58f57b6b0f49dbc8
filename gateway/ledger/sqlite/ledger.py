"""The ledger of a single gateway. Locks live in memory; only an intent's outlasts a restart."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path

from msgspec.structs import replace

from gateway.config.settings import History, Retention
from gateway.ledger.base import (
    Closing,
    Fence,
    Ledger,
    LedgerDown,
    Lock,
    Mark,
    Opening,
    Row,
    Status,
    Turn,
    View,
)
from gateway.ledger.erasure import Change, Table
from gateway.ledger.keys import Filed, filed
from gateway.ledger.rows import Entry, Intent, Notes
from gateway.ledger.sqlite import database, erasing, many, pruning, tables
from gateway.ledger.sqlite.journal import suspended
from gateway.ledger.sqlite.locks import Locks
from gateway.ledger.sqlite.notes import NoteFile
from gateway.ledger.sqlite.oversight import SqliteOversight
from gateway.ledger.sqlite.tables import Tables
from gateway.ledger.sqlite.writer import Writer
from gateway.ledger.versions import Packed, pack
from gateway.wire.jsontext import Json, dumps

log = logging.getLogger(__name__)

_FEW = 32  # Reading this many records takes less than handing them to another thread.
# Each intent is stored with its lock's keys. Past this many, a restart locks the whole store.
_MOST_KEY_COPIES = 10_000


class SqliteLedger(SqliteOversight, Ledger):
    def __init__(
        self, path: Path, retention: Retention, writer: Writer, tables: Tables, notes: NoteFile
    ) -> None:
        super().__init__(path, retention, writer, tables)
        self._notes = notes
        self._db = database.connect(path, writable=False)  # for the event loop alone
        self._suspended = suspended(self._db)
        self._locks = Locks(self._db.execute("SELECT * FROM intents"))
        self._secrets: dict[str, bytes] = {}
        self._buckets: dict[tuple[str, str], float] = {}  # when each is full again

    @classmethod
    async def open(cls, path: Path, retention: Retention) -> "SqliteLedger":
        writer = Writer(path)
        try:
            tables = await writer.run(partial(Tables, retention))
            return cls(path, retention, writer, tables, NoteFile(path))
        except BaseException:
            await writer.close()
            raise

    async def status(self, store: str, hold: float) -> Status:
        if store not in self._secrets:
            self._secrets[store] = await self._writer.run(
                partial(tables.attach, store, self._retention)
            )
        await self._writer.check()
        orphans = len(self._locks.intents(store, locked=False))
        return Status(self._secrets[store], self._locks.in_doubt(store), orphans, 0)

    async def claim(self, memory: str, store: str, seconds: float) -> str | None:
        return self._locks.claim(memory, store, seconds)

    async def acquire(self, lock: Lock, seconds: float) -> Turn:
        return await self._locks.queues[lock.store].acquire(lock, seconds)

    def mark(self, lock: Lock, state: Mark) -> None:
        self._locks.queues[lock.store].mark(lock.id, state)

    def release(self, lock: Lock) -> None:
        self._locks.release(lock)

    async def view(
        self,
        store: str,
        slots: Sequence[str],
        binding: str | None = None,
        in_flight: bool = False,
        reader: str | None = None,
    ) -> View:
        # Taken first: an intent that ends meanwhile then shows here, or in its records.
        flying = self._locks.intents(store, locked=True) if in_flight else []
        orphans = self._locks.intents(store, locked=False)
        notes = self._notes.recall(store, reader, slots) if reader is not None else {}

        def read(db: sqlite3.Connection) -> View:
            generation, records = tables.state(store, slots, db)
            bound = tables.bound(db, store, binding) if binding else None
            return View(generation, self._tables.tick, records, orphans, flying, bound, notes)

        if len(slots) > _FEW:
            return await self._writer.run(read)
        try:
            return read(self._writer.idle_connection() or self._db)
        except sqlite3.Error as error:
            raise LedgerDown(f"cannot be read ({error})") from None

    async def begin(self, lock: Lock, openings: Sequence[Opening], hold: float) -> list[Fence]:
        packed, store = await pack(each.versions for each in openings), lock.store
        if not self._locks.holds(lock):
            return [Fence.LOST] * len(openings)
        lease = self._locks.lease(lock)
        until, suspended = max(lease.until, time.time() + hold), self._suspended
        intents = [replace(each.intent, lock=lock.id) for each in openings]
        bodies = [dumps(each.to_json()) for each in intents]
        wide = len(lock.keys) * (len(openings) - 1) > _MOST_KEY_COPIES
        shape = ("store", []) if wide else (lock.mode, list(lock.keys))

        def write(db: sqlite3.Connection) -> list[Fence]:
            fences, rows = [], []
            for opening, body, versions in zip(openings, bodies, packed, strict=True):
                if opening.principal in suspended:
                    fences.append(Fence.SUSPENDED)
                elif opening.binding and tables.bound(db, store, opening.binding.name) is not None:
                    fences.append(Fence.BOUND)
                else:
                    fences.append(Fence.BEGUN)
                    self._tables.bind(db, store, opening.binding)
                    self._tables.keep(db, store, versions)
                    its_lock = dumps([*shape, [each.name for each in versions]])
                    rows.append((opening.intent.entry.id, store, its_lock, until, body))
            many.insert(db, "INSERT INTO intents VALUES {}", rows)
            return fences

        # Before they are written: a caller that is cancelled meanwhile must leave the lock held.
        lease.until = until
        lease.intents.update((each.entry.id, each) for each in intents)
        try:
            fences = await self._writer.run(write, _size(bodies, packed))
        except LedgerDown:
            self._locks.withdraw(lock, lease, intents)
            raise
        fenced_out = compress(intents, (each is not Fence.BEGUN for each in fences))
        self._locks.withdraw(lock, lease, fenced_out)
        return fences

    async def finish(self, lock: Lock, closings: Sequence[Closing]) -> bool:
        return await self._close(lock.store, closings, lock, begun=True)

    async def conclude(self, store: str, closing: Closing) -> bool:
        return await self._close(store, [closing], None, begun=True)

    async def append(self, store: str, closing: Closing, under: Lock | None = None) -> bool:
        return await self._close(store, [closing], under, begun=False)

    async def _close(
        self, store: str, closings: Sequence[Closing], under: Lock | None, begun: bool
    ) -> bool:
        packed = await pack(each.versions for each in closings)
        if under and not self._locks.holds(under):
            return False
        entries = [filed(each.entry, each.lane) for each in closings]
        ids = [each.entry.id for each in closings]

        def write(db: sqlite3.Connection) -> bool:
            if begun and not tables.remove_intents(db, ids):
                return False
            for closing, entry, versions in zip(closings, entries, packed, strict=True):
                self._tables.record(store, closing, entry, versions, db)
            return True

        recorded = await self._writer.run(write, _size([each.body for each in entries], packed))
        if recorded and (notes := [each.notes for each in closings if each.notes]):
            try:
                self._notes.remember(store, notes)
            except LedgerDown as error:  # The entry stands, and the older note is a stale one.
                log.warning("store %s: the ledger %s", store, error)
        if begun and (recorded or len(ids) == 1):
            self._locks.closed(store, ids, under)
        return recorded

    async def set_last_scan(self, store: str, state: Json) -> None:
        await self._writer.run(partial(tables.set_fact, store, "scan", state))

    async def prune(self, histories: Mapping[str, History | None]) -> dict[str, float]:
        now = time.monotonic()
        self._buckets = {name: full for name, full in self._buckets.items() if full > now}
        while await self._writer.run(partial(pruning.prune_some, self._retention, histories)):
            pass
        while await self._writer.run(partial(self._prune_oversight, histories)):
            pass
        await self._notes.prune()
        return await self._writer.run(pruning.ages)

    async def strays(self, served: Collection[str]) -> list[Intent]:
        return self._locks.strays(served)

    async def take(
        self, store: str, bucket: str, calls: int, seconds: float, count: int = 1
    ) -> float:
        now = time.monotonic()
        ahead = max(self._buckets.get((store, bucket), now) - now, 0) + count * seconds / calls
        if ahead > seconds * (1 + 1e-9):
            return ahead - seconds
        self._buckets[store, bucket] = now + ahead
        return 0

    async def remember(self, store: str, notes: Notes) -> None:
        await self._notes.remember_with_others(store, notes)

    async def suspend(self, principal: str, suspended: bool, entry: Entry) -> None:
        closing, stored = Closing(entry, "actions"), filed(entry, "actions")

        def write(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM suspended WHERE principal = ?", (dumps(principal),))
            if suspended:
                db.execute("INSERT INTO suspended VALUES (?)", (dumps(principal),))
            self._tables.record(entry.store, closing, stored, (), db)

        async def change() -> None:
            await self._writer.run(write, len(stored.body))
            self._suspended = self._suspended - {principal} | ({principal} if suspended else set())
            await self._writer.run(lambda db: None)  # after each Begin that was let through

        await asyncio.shield(change())

    async def suspended(self) -> frozenset[str]:
        return self._suspended

    async def scan(self, store: str, table: Table) -> AsyncIterator[list[tuple[str, bytes]]]:
        read, after = self._notes.run if table == "notes" else self._read, ""
        while found := await read(partial(erasing.scan, store, table, after)):
            yield found
            after = found[-1][0]

    async def rewrite(self, store: str, table: Table, changes: Sequence[Change]) -> None:
        run = self._notes.run if table == "notes" else self._writer.run
        await run(partial(erasing.rewrite, store, table, changes))

    async def refile(self, store: str, lane: str, changes: Sequence[tuple[Row, Filed]]) -> bool:
        return await self._writer.run(partial(erasing.refile, store, lane, changes))

    async def scrub(self, store: str) -> str | None:
        some, notes, writer = erasing.scrub_some, self._notes, self._writer
        await erasing.scrub(lambda page: notes.run(partial(some, notes.file, page)))
        if await erasing.scrub(lambda page: writer.alone(partial(some, writer.file, page))):
            return None
        return "A program is reading the ledger, so its files still hold copies; forget it again."

    async def close(self) -> None:
        await super().close()
        self._db.close()
        await self._writer.close()
        self._notes.close()


def _size(bodies: Sequence[bytes], versions: Sequence[Sequence[Packed]]) -> int:
    return sum(map(len, bodies)) + sum(len(each.body) for group in versions for each in group)
