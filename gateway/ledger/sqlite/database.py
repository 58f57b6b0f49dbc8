"""The SQLite file: its format, and the way from each earlier one."""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from gateway.ledger.base import FORMAT, LedgerUnusable, newer_format
from gateway.ledger.keys import terms
from gateway.ledger.sqlite.tables import mentions
from gateway.wire.jsontext import loads

log = logging.getLogger(__name__)

_APPLICATION = 0x434F4847  # "COHG"
MIGRATION_BATCH = 20_000
_OLDEST = (3, 34)

_FORMAT_1 = f"""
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
"""
_FORMAT_2 = """
-- The journal's index: term stands for a store, a lane, and a key or a principal.
CREATE TABLE mentions (term INTEGER NOT NULL, position INTEGER NOT NULL,
    PRIMARY KEY (term, position)) WITHOUT ROWID;
-- at is when the version was replaced or, for an item's newest, when it was stored.
CREATE TABLE versions (store TEXT NOT NULL, slot TEXT NOT NULL, revision TEXT NOT NULL,
    newest INTEGER NOT NULL, at INTEGER NOT NULL, body BLOB NOT NULL,
    UNIQUE (store, slot, revision));
CREATE INDEX versions_by_age ON versions (store, newest, at);
CREATE INDEX versions_newest ON versions (store, slot) WHERE newest = 1;
CREATE TABLE suspended (principal BLOB PRIMARY KEY) WITHOUT ROWID;
-- Empty, but for the instant in which a gateway tries whether the disk has room again.
CREATE TABLE ballast (bytes BLOB);
-- Exists until the entries of format 1 are all in mentions: those up to position are.
CREATE TABLE migration AS SELECT 0 AS position;
PRAGMA user_version = 2;
"""
_FORMAT_3 = """
-- The column newest holds a Standing. An item with no newest version gets a last one.
DROP INDEX versions_newest;
CREATE INDEX versions_by_item ON versions (store, newest, slot, at, revision);
UPDATE versions SET newest = -1 WHERE rowid IN (SELECT id FROM (
    SELECT rowid AS id, max(at) FROM versions GROUP BY store, slot HAVING total(newest) = 0));
CREATE TABLE facts (store TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (store, name)) WITHOUT ROWID;
CREATE TABLE holds (id TEXT PRIMARY KEY, store TEXT NOT NULL, principal TEXT NOT NULL,
    name TEXT NOT NULL, expires INTEGER NOT NULL, head BLOB NOT NULL, body BLOB NOT NULL);
CREATE INDEX holds_by_name ON holds (store, name);
CREATE TABLE reads (store TEXT NOT NULL, slot TEXT NOT NULL, name TEXT NOT NULL,
    first INTEGER NOT NULL, last INTEGER NOT NULL, PRIMARY KEY (store, slot, name)) WITHOUT ROWID;
CREATE TABLE notices (store TEXT NOT NULL, reader TEXT NOT NULL, name TEXT NOT NULL,
    due INTEGER NOT NULL, expires INTEGER NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (store, reader, name)) WITHOUT ROWID;
-- Who has had which notice to everyone.
CREATE TABLE heard (store TEXT NOT NULL, reader TEXT NOT NULL, name TEXT NOT NULL,
    due INTEGER NOT NULL, expires INTEGER NOT NULL,
    PRIMARY KEY (store, reader, name, due)) WITHOUT ROWID;
PRAGMA user_version = 3;
"""


def connect(path: Path, *, writable: bool) -> sqlite3.Connection:
    """Raises LedgerUnusable, and then leaves a file that is no sound ledger as it was."""
    _check_library()
    if not writable and not path.exists():
        raise LedgerUnusable(f"there is no ledger at {path} yet; `serve` creates it")
    try:
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
        db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
        try:
            found = _format(db, path, writable)
            if writable:
                _prepare(db, path, found)
        except BaseException:
            db.close()
            raise
    except (sqlite3.Error, OSError) as error:
        raise LedgerUnusable(
            f"cannot use {path} as the ledger: {error}; check ledger.url and the disk, "
            "or restore a backup"
        ) from None
    return db


def _check_library() -> None:
    with closing(sqlite3.connect(":memory:")) as db, suppress(sqlite3.OperationalError):
        db.execute("SELECT * FROM json_each('[]')")  # It is an option of the build until 3.38.
        if sqlite3.sqlite_version_info >= _OLDEST:
            return
    raise LedgerUnusable(
        f"this Python has SQLite {sqlite3.sqlite_version}, and the ledger needs "
        f"{_OLDEST[0]}.{_OLDEST[1]} or later, with its JSON functions; "
        "upgrade SQLite, or use a Python that brings its own"
    )


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall())


def is_indexed(db: sqlite3.Connection) -> bool:
    return has_table(db, "mentions") and not has_table(db, "migration")


def keep_private(path: Path) -> None:
    """SQLite gives each file that it adds later the mode of the database."""
    for suffix in ("", "-wal", "-shm"):
        file = Path(f"{path.resolve()}{suffix}")
        if file.exists() and file.stat().st_mode & 0o077:
            file.chmod(0o600)


def _format(db: sqlite3.Connection, path: Path, writable: bool) -> int:
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != _APPLICATION and (tables or not writable):
        raise LedgerUnusable(f"{path} is not a ledger of coherence-gateway; check ledger.url")
    if version > FORMAT:
        raise newer_format(version)
    return int(version) if tables else 0


def _prepare(db: sqlite3.Connection, path: Path, found: int) -> None:
    if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise sqlite3.DatabaseError("it is damaged")
    keep_private(path)
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")  # An intent must outlast a power cut.
    db.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync leaves it in the drive's cache.
    db.execute("PRAGMA secure_delete = ON")  # What is pruned is out of the reach of `forget`.
    if not found:
        db.executescript(
            f"BEGIN; {_FORMAT_1} {_FORMAT_2} DROP TABLE migration; {_FORMAT_3} COMMIT;"
        )
    elif found < FORMAT:
        log.info("moving the ledger %s to format %d", path, FORMAT)
    if found == 1:
        db.executescript(f"BEGIN; {_FORMAT_2} COMMIT;")
    if has_table(db, "migration"):
        _migrate(db)
    if found in (1, 2):
        db.executescript(f"BEGIN; {_FORMAT_3} COMMIT;")
    db.execute("PRAGMA temp_store = MEMORY")


def _migrate(db: sqlite3.Connection) -> None:
    """Each batch is committed with its place, so the next start goes on where a kill left off."""
    query = (
        "SELECT position, store, lane, entry FROM journal"
        " WHERE position > (SELECT position FROM migration) ORDER BY position LIMIT ?"
    )
    while rows := db.execute(query, (MIGRATION_BATCH,)).fetchall():
        found = (mentions(at, store, lane, terms(loads(raw))) for at, store, lane, raw in rows)
        db.execute("BEGIN")
        db.executemany("INSERT INTO mentions VALUES (?, ?)", sorted(m for r in found for m in r))
        db.execute("UPDATE migration SET position = ?", rows[-1][:1])
        db.execute("COMMIT")
    db.execute("VACUUM")  # Format 1 left what it pruned in free pages.
    db.execute("DROP TABLE migration")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
