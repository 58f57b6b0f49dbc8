"""The SQLite file: its format, and the one thread that writes to it."""

import asyncio
import fcntl
import queue
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from gateway.ledger.base import FORMAT, LedgerDown, LedgerUnusable, newer_format

_T = TypeVar("_T")
_Job = tuple[Callable[[sqlite3.Connection], Any], "asyncio.Future[Any]"]

_APPLICATION = 0x434F4847  # "COHG"
_TABLES = f"""
BEGIN;
CREATE TABLE stores (store TEXT PRIMARY KEY, generation TEXT NOT NULL, secret BLOB NOT NULL);
CREATE TABLE intents (id TEXT PRIMARY KEY, store TEXT NOT NULL, lock BLOB NOT NULL,
    until REAL NOT NULL, intent BLOB NOT NULL) WITHOUT ROWID;
-- position is microseconds since 1970, and never repeats or goes back.
CREATE TABLE journal (position INTEGER PRIMARY KEY, store TEXT NOT NULL, lane TEXT NOT NULL,
    entry BLOB NOT NULL);
CREATE INDEX journal_by_lane ON journal (store, lane, position);
-- entry is the journal entry that the record goes with, or NULL if it is kept.
CREATE TABLE records (store TEXT NOT NULL, key TEXT NOT NULL, entry TEXT, tick INTEGER NOT NULL,
    facts BLOB NOT NULL, PRIMARY KEY (store, key)) WITHOUT ROWID;
CREATE TABLE bindings (store TEXT NOT NULL, name TEXT NOT NULL, until REAL NOT NULL,
    value BLOB NOT NULL, PRIMARY KEY (store, name)) WITHOUT ROWID;
CREATE INDEX bindings_by_age ON bindings (until);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Not in the file, but a table all the same, so that it is rolled back with the journal.
_SIZES = """
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE sizes (store TEXT, lane TEXT, size INTEGER, PRIMARY KEY (store, lane));
INSERT INTO sizes SELECT store, lane, count(*) FROM journal GROUP BY store, lane;
"""


def connect(path: Path, *, writable: bool) -> sqlite3.Connection:
    """Raises LedgerUnusable, and then leaves the file as it was."""
    if not writable and not path.exists():
        raise LedgerUnusable(f"there is no ledger at {path} yet; `serve` creates it")
    try:
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
        db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        try:
            _check_format(db, path, writable)
        except BaseException:
            db.close()
            raise
    except sqlite3.Error as error:
        raise LedgerUnusable(
            f"cannot use {path} as the ledger: {error}; check ledger.url, or restore a backup"
        ) from None
    return db


def _check_format(db: sqlite3.Connection, path: Path, writable: bool) -> None:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION and (tables or not writable):
        raise LedgerUnusable(f"{path} is not a ledger of coherence-gateway; check ledger.url")
    if version > FORMAT:
        raise newer_format(version)
    if writable:
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it is damaged")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")  # An intent must outlast a power cut.
        if not tables:
            db.executescript(_TABLES)
        db.executescript(_SIZES)


class Writer:
    """Runs jobs off the event loop. Those that wait together share one transaction and fsync."""

    def __init__(self, path: Path) -> None:
        try:
            # A file of its own: closing any handle on the database would drop SQLite's locks.
            self._guard = Path(f"{path.resolve()}.lock").open("a")  # noqa: SIM115
        except OSError as error:
            raise LedgerUnusable(
                f"cannot create the ledger {path}: {error.strerror}; check ledger.url"
            ) from None
        try:
            fcntl.flock(self._guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._db = connect(path, writable=True)
        except BlockingIOError:
            self._guard.close()
            raise LedgerUnusable(
                f"another gateway is using the ledger {path}; stop it, or use Redis for replicas"
            ) from None
        except LedgerUnusable:
            self._guard.close()
            raise
        self._loop = asyncio.get_running_loop()
        self._batches: queue.SimpleQueue[list[_Job] | None] = queue.SimpleQueue()
        self._waiting: list[_Job] = []
        self._busy = self._closed = False
        self.problem: Exception | None = None  # why the last change failed
        self._thread = threading.Thread(target=self._work, name="ledger", daemon=True)
        self._thread.start()

    def run(self, job: Callable[[sqlite3.Connection], _T]) -> "asyncio.Future[_T]":
        """Jobs run in order, even if nobody waits. Their results come once they are durable."""
        if self._closed:
            raise LedgerDown("is closed")
        done: asyncio.Future[_T] = self._loop.create_future()
        self._waiting.append((job, done))
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._hand_over)
        return done

    def _hand_over(self) -> None:
        batch, self._waiting = self._waiting, []
        self._busy = bool(batch)
        if batch:
            self._batches.put(batch)

    def _work(self) -> None:
        db = self._db
        while batch := self._batches.get():
            results: list[Any] | Exception
            try:
                changes = db.total_changes
                db.execute("BEGIN")
                results = [job(db) for job, _ in batch]
                db.execute("COMMIT")
                if db.total_changes != changes:
                    self.problem = None
            except Exception as error:
                results = self.problem = error
                if db.in_transaction:
                    db.rollback()
            self._loop.call_soon_threadsafe(self._deliver, batch, results)
        db.close()

    def _deliver(self, batch: list[_Job], results: list[Any] | Exception) -> None:
        for index, (_, done) in enumerate(batch):
            if done.cancelled():
                continue
            if isinstance(results, Exception):
                done.set_exception(LedgerDown(f"cannot be used ({results})"))
            else:
                done.set_result(results[index])
        self._loop.call_soon(self._hand_over)  # after those just woken have asked for more

    async def close(self) -> None:
        self._closed = True
        while self._busy:
            await asyncio.sleep(0.01)
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join)
        self._guard.close()
