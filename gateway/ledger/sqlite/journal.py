"""Reads a SQLite ledger of any format, beside the gateway that writes to it."""

import asyncio
import sqlite3
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from itertools import starmap
from pathlib import Path
from typing import TypeVar

from gateway.ledger.base import LANES, Fact, Journal, LedgerDown, Position, Row
from gateway.ledger.retention import BATCH_BYTES, READ_BATCH
from gateway.ledger.sqlite import database
from gateway.ledger.sqlite.tables import mention, within
from gateway.ledger.versions import Packed, Standing
from gateway.wire.jsontext import loads, text

_T = TypeVar("_T")

_EVERYTHING = "all"
# One seek for each store, where DISTINCT would read the whole index.
_STORES = """
WITH RECURSIVE found (store) AS (
    SELECT min(store) FROM journal UNION ALL
    SELECT (SELECT min(store) FROM journal WHERE store > found.store) FROM found
    WHERE store IS NOT NULL)
SELECT store FROM found WHERE store IS NOT NULL
"""


class SqliteJournal(Journal):
    """Reads on a connection of its own, so that an export never holds up a write."""

    def __init__(self, path: Path) -> None:
        self._reader = database.connect(path, writable=False)
        self._reading = threading.Lock()  # Threads cannot share a connection at the same time.

    async def _read(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        def read() -> _T:
            with self._reading:
                return work(self._reader)

        try:
            return await asyncio.to_thread(read)
        except sqlite3.Error as error:
            raise LedgerDown(f"cannot be read ({error})") from None

    async def streams(self, store: str | None, indexed: bool = False) -> list[str]:
        if not store and not indexed:
            return [_EVERYTHING]
        stores = [(store,)] if store else await self._read(lambda db: list(db.execute(_STORES)))
        return [f"{name}:{lane}" for (name,) in stores for lane in LANES]

    async def rows(
        self,
        stream: str,
        low: Position,
        high: Position,
        count: int,
        newest_first: bool,
        term: str | None = None,
    ) -> list[Row]:
        store, _, lane = stream.rpartition(":")
        values = {
            "store": store,
            "lane": lane,
            "count": count,
            "term": term and mention(store, lane, term),
            "low": low[0] * 1000 + min(low[1], 1000),
            "high": high[0] * 1000 + min(high[1], 999),
        }

        def read(db: sqlite3.Connection) -> list[Row]:
            source = "journal WHERE"
            if term and database.is_indexed(db):
                source = "mentions CROSS JOIN journal USING (position) WHERE term = :term AND"
            found = db.execute(
                f"SELECT position, entry FROM {source} position BETWEEN :low AND :high"
                f"{' AND store = :store AND lane = :lane' if store else ''}"
                f" ORDER BY position {'DESC' if newest_first else 'ASC'} LIMIT :count",
                values,
            )
            return [Row(divmod(at, 1000), entry) for at, entry in within(found, BATCH_BYTES)]

        return await self._read(read)

    async def packed(self, store: str, wanted: Sequence[tuple[str, str]]) -> list[bytes | None]:
        def read(db: sqlite3.Connection) -> list[bytes | None]:
            if not database.has_table(db, "versions"):
                return [None] * len(wanted)
            found = db.execute(
                "SELECT (SELECT body FROM versions WHERE store = ?"
                " AND slot = json_extract(value, '$[0]')"
                " AND revision = json_extract(value, '$[1]')) FROM json_each(?) ORDER BY key",
                (store, text(list(wanted))),
            )
            return [body for (body,) in found.fetchall()]

        return await self._read(read)

    async def kept(
        self, store: str, *, newest: bool, bodies: bool = True
    ) -> AsyncIterator[list[Packed]]:
        wanted = (
            "newest = 1 AND slot > ?2"
            if newest
            else "+newest != ?4 AND (slot, revision) > (?2, ?3)"
        )
        query = (
            f"SELECT slot, revision, {'body' if bodies else 'zeroblob(0)'} FROM versions"
            f" WHERE store = ?1 AND {wanted} ORDER BY slot{'' if newest else ', revision'} LIMIT ?5"
        )
        after = "", ""

        def read(db: sqlite3.Connection) -> list[Packed]:
            if not database.has_table(db, "versions"):
                return []
            found = db.execute(query, (store, *after, Standing.ATTEMPT, READ_BATCH))
            return [*starmap(Packed, within(found, BATCH_BYTES) if bodies else found.fetchall())]

        while batch := await self._read(read):
            after = batch[-1].slot, batch[-1].revision
            yield batch

    async def fact(self, store: str, name: Fact) -> bytes | None:
        def read(db: sqlite3.Connection) -> list[tuple[bytes]]:
            query = "SELECT value FROM facts WHERE store = ? AND name = ?"
            return list(db.execute(query, (store, name))) if database.has_table(db, "facts") else []

        return next((value for (value,) in await self._read(read)), None)

    async def suspended(self) -> frozenset[str]:
        return await self._read(suspended)

    async def close(self) -> None:
        with self._reading:
            self._reader.close()


def suspended(db: sqlite3.Connection) -> frozenset[str]:
    if not database.has_table(db, "suspended"):
        return frozenset()
    return frozenset(loads(name) for (name,) in db.execute("SELECT principal FROM suspended"))
