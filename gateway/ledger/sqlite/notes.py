"""What each caller has read, in a file beside the SQLite ledger.

Notes are on the path of every read, so they are written on the event loop and never synced. That
outlasts a kill. A power cut may damage the file, which then starts empty: nothing else is in it.
"""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from gateway.ledger import retention
from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.retention import BATCH, NOTE_REFRESH_SECONDS, NOTE_SECONDS
from gateway.ledger.rows import Notes, slot
from gateway.ledger.sqlite.database import keep_private
from gateway.wire.jsontext import loads, text

log = logging.getLogger(__name__)

_T = TypeVar("_T")

_SETUP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = OFF;
PRAGMA journal_mode = WAL;
PRAGMA secure_delete = ON;
PRAGMA wal_autocheckpoint = 250;
CREATE TABLE IF NOT EXISTS notes (store TEXT, slot TEXT, reader TEXT, value BLOB NOT NULL,
    at REAL NOT NULL, PRIMARY KEY (store, slot, reader)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS notes_by_age ON notes (at);
"""
_ROWS = """
SELECT json_extract(value, '$[0]') AS store, json_extract(value, '$[1]') AS slot,
    json_extract(value, '$[2]') AS reader, json_extract(value, '$[3]') AS note FROM json_each(?1)
"""
_FORGET = f"""
DELETE FROM notes WHERE (store, slot, reader) IN (SELECT store, slot, reader FROM ({_ROWS}))
"""
_NOTE = f"""
INSERT INTO notes SELECT store, slot, reader, CAST(json_quote(note) AS BLOB), ?2 FROM ({_ROWS})
WHERE true ON CONFLICT (store, slot, reader) DO UPDATE SET value = excluded.value, at = excluded.at
WHERE value != excluded.value OR at < excluded.at - {NOTE_REFRESH_SECONDS}
"""
_THESE = "store = ? AND reader = ? AND slot IN (SELECT value FROM json_each(?))"
_LIFE = NOTE_SECONDS + NOTE_REFRESH_SECONDS


class _Batch:
    def __init__(self) -> None:
        self.notes: dict[tuple[str, str, str], str | None] = {}  # by store, slot and reader
        self.failure: LedgerDown | None = None


class NoteFile:
    def __init__(self, ledger: Path) -> None:
        self._batch = _Batch()
        self._path = Path(f"{ledger.resolve()}-notes")
        try:
            if not self._open():
                log.warning(
                    "%s is damaged, so callers must read again before they write", self._path
                )
                for suffix in ("", "-wal"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                self._open()
            self.file = os.open(self._path, os.O_RDWR)
        except (sqlite3.Error, OSError) as error:
            raise LedgerUnusable(f"cannot use {self._path}: {error}; check the disk") from None

    def _open(self) -> bool:
        """Whether the file is sound."""
        self._path.touch(0o600)
        keep_private(self._path)
        self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        try:
            self._db.executescript(_SETUP)
            sound = self._db.execute("PRAGMA integrity_check(1)").fetchone()[0] == "ok"
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            sound = False
        if not sound:
            self._db.close()
        return bool(sound)

    def _run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise LedgerDown(f"cannot keep notes ({error})") from None

    async def run(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        await asyncio.sleep(0)
        try:
            return work(self._db)
        except (sqlite3.Error, OSError) as error:
            raise LedgerDown(f"cannot keep notes ({error})") from None

    def remember(self, store: str, notes: Sequence[Notes]) -> None:
        for each in notes:
            self._add(store, each)
        self._write(self._batch)

    async def remember_with_others(self, store: str, notes: Notes) -> None:
        """The reads that end in one turn of the event loop share its statements."""
        batch = self._add(store, notes)
        try:
            await asyncio.sleep(0)
        finally:
            self._write(batch)

    def _add(self, store: str, notes: Notes) -> _Batch:
        reader = slot(notes.reader)
        for name, note in notes.seen.items():
            self._batch.notes[store, name, reader] = note
        return self._batch

    def _write(self, batch: _Batch) -> None:
        if batch is self._batch:
            self._batch, rows = _Batch(), batch.notes.items()
            try:
                if gone := [place for place, note in rows if note is None]:
                    self._run(_FORGET, text(gone))
                if kept := [(*place, note) for place, note in rows if note is not None]:
                    self._run(_NOTE, text(kept), time.time())
            except LedgerDown as error:
                batch.failure = error
        if batch.failure:
            raise batch.failure

    def recall(self, store: str, reader: str, slots: Sequence[str]) -> dict[str, str]:
        query = f"SELECT slot, value FROM notes WHERE {_THESE} AND at > ?"
        found = self._run(query, store, slot(reader), text(list(slots)), time.time() - _LIFE)
        return {name: loads(value) for name, value in found}

    async def prune(self) -> None:
        [(count, expired)] = self._run(
            "SELECT (SELECT count(*) FROM notes), count(*) FROM notes WHERE at < ?",
            time.time() - _LIFE,
        )
        oldest = "SELECT store, slot, reader FROM notes ORDER BY at LIMIT ?"
        for left in range(max(count - retention.MOST_NOTES, expired), 0, -BATCH):
            self._run(
                f"DELETE FROM notes WHERE (store, slot, reader) IN ({oldest})", min(left, BATCH)
            )
            await asyncio.sleep(0)

    def close(self) -> None:
        self._db.close()
        if self.file >= 0:
            os.close(self.file)
        self.file = -1
