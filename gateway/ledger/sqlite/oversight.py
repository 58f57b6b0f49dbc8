"""Holds, reads and notices on SQLite."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from gateway.config.settings import History, Retention
from gateway.ledger.base import Closing, now_ms
from gateway.ledger.keys import filed
from gateway.ledger.oversight import HOLD_DEPTH, Oversight, oldest_first
from gateway.ledger.retention import HOLD_GRACE_MS, READ_BATCH, read_seconds
from gateway.ledger.rows import Hold, Notice, Read, slot
from gateway.ledger.sqlite.journal import SqliteJournal
from gateway.ledger.sqlite.tables import Tables
from gateway.ledger.sqlite.writer import Writer
from gateway.ledger.versions import pack
from gateway.wire.jsontext import dumps, loads, text

_START = "", "", ""
_ADD_READ = """
INSERT INTO reads VALUES (?, ?, ?, ?, ?) ON CONFLICT (store, slot, name)
DO UPDATE SET first = min(first, excluded.first), last = max(last, excluded.last)"""
_WAITING = """
SELECT reader, name, body, due, expires FROM notices AS n
WHERE store = ?1 AND reader IN (?2, '*') AND due <= ?3 AND expires > ?3 AND NOT EXISTS (
    SELECT 1 FROM heard WHERE (store, reader, name, due) = (?1, ?2, n.name, n.due)
    AND n.reader = '*')"""


class SqliteOversight(SqliteJournal, Oversight):
    def __init__(self, path: Path, retention: Retention, writer: Writer, tables: Tables) -> None:
        super().__init__(path)
        self._retention, self._writer, self._tables = retention, writer, tables
        self._swept = _START  # the last read whose age was looked at

    async def _recorder(
        self, store: str, closing: Closing | None
    ) -> Callable[[sqlite3.Connection], None]:
        if not closing:
            return lambda db: None
        [packed], entry = await pack([closing.versions]), filed(closing.entry, closing.lane)
        return partial(self._tables.record, store, closing, entry, packed)

    async def hold(self, hold: Hold, most: int, closing: Closing | None) -> str | None:
        record, principal = await self._recorder(hold.store, closing), slot(hold.principal)
        head, body = dumps(hold[:-1]), dumps(hold.body)

        def write(db: sqlite3.Connection) -> str | None:
            query = "SELECT id, name, principal FROM holds WHERE store = ?"
            others = db.execute(query, (hold.store,)).fetchall()
            if same := [other for other, name, _ in others if name == hold.name]:
                return str(same[0])
            if sum(theirs == principal for *_, theirs in others) >= most:
                return None
            row = hold.id, hold.store, principal, hold.name, hold.expires, head, body
            db.execute("INSERT INTO holds VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            record(db)
            return hold.id

        return await self._writer.run(write, len(body))

    async def holds(self) -> list[Hold]:
        found = await self._read(lambda db: list(db.execute("SELECT head FROM holds")))
        return oldest_first(head for (head,) in found)

    async def held(self, hold_id: str) -> Hold | None:
        query = "SELECT head, body FROM holds WHERE id = ?"
        found = await self._read(lambda db: list(db.execute(query, (hold_id,))))
        return next(
            (Hold._make([*loads(head), loads(body, HOLD_DEPTH)]) for head, body in found), None
        )

    async def end_hold(
        self, store: str, hold_id: str, closing: Closing | None, notices: Sequence[Notice]
    ) -> bool:
        record = await self._recorder(store, closing)

        def write(db: sqlite3.Connection) -> bool:
            query = "DELETE FROM holds WHERE store = ? AND id = ?"
            if not db.execute(query, (store, hold_id)).rowcount:
                return False
            record(db)
            _post(store, notices, db)
            return True

        return await self._writer.run(write)

    async def add_reads(self, store: str, reads: Sequence[Read]) -> None:
        rows = sorted((store, each.slot, each.name, each.first, each.last) for each in reads)
        await self._writer.run(lambda db: db.executemany(_ADD_READ, rows).rowcount)

    async def reads(self, store: str, slots: Sequence[str]) -> list[Read]:
        def read(db: sqlite3.Connection) -> list[Read]:
            found = db.execute(
                "SELECT slot, name, first, last FROM reads"
                " WHERE store = ? AND slot IN (SELECT value FROM json_each(?))",
                (store, text(list(slots))),
            )
            return [Read.named(*row) for row in found]

        return await self._read(read)

    async def post(self, store: str, notices: Sequence[Notice]) -> None:
        await self._writer.run(partial(_post, store, notices))

    async def addressees(self, store: str) -> dict[str, int]:
        query = "SELECT reader, min(due) FROM notices WHERE store = ? AND expires > ? GROUP BY 1"
        return await self._read(lambda db: dict(db.execute(query, (store, now_ms()))))

    async def take_notices(self, store: str, to: str) -> list[Notice]:
        def write(db: sqlite3.Connection) -> list[Notice]:
            rows = db.execute(_WAITING, (store, to, now_ms())).fetchall()
            for reader, name, _, due, expires in rows:
                if reader == to:
                    query = "DELETE FROM notices WHERE store = ? AND reader = ? AND name = ?"
                    db.execute(query, (store, to, name))
                else:
                    row = store, to, name, due, expires
                    db.execute("INSERT INTO heard VALUES (?, ?, ?, ?, ?)", row)
            return [
                Notice(who, loads(name), loads(body), *times) for who, name, body, *times in rows
            ]

        return await self._writer.run(write)

    def _prune_oversight(
        self, histories: Mapping[str, History | None], db: sqlite3.Connection
    ) -> bool:
        """Return whether there may be more. Reads have no index by age, and are swept in turn."""
        now = now_ms()
        for table in ("notices", "heard"):
            db.execute(f"DELETE FROM {table} WHERE expires <= ?", (now,))
        for hold_id, store, expires in list(db.execute("SELECT id, store, expires FROM holds")):
            if expires < now - HOLD_GRACE_MS or (store in histories and not histories[store]):
                db.execute("DELETE FROM holds WHERE id = ?", (hold_id,))
        rows = db.execute(
            "SELECT store, slot, name, last FROM reads WHERE (store, slot, name) > (?, ?, ?)"
            " ORDER BY store, slot, name LIMIT ?",
            (*self._swept, READ_BATCH),
        ).fetchall()
        self._swept = rows[-1][:3] if len(rows) == READ_BATCH else _START
        stores = {row[0] for row in rows}
        kept = {store: read_seconds(self._retention, histories, store) for store in stores}
        going = [row[:3] for row in rows if row[3] <= now - kept[row[0]] * 1000]
        db.executemany("DELETE FROM reads WHERE store = ? AND slot = ? AND name = ?", going)
        return bool(going)


def _post(store: str, notices: Sequence[Notice], db: sqlite3.Connection) -> None:
    rows = ((store, n.to, text(n.name), n.due, n.expires, dumps(n.body)) for n in notices)
    db.executemany("REPLACE INTO notices VALUES (?, ?, ?, ?, ?, ?)", rows)
