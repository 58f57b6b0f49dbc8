"""Erasure on SQLite, down to the bytes of the file."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence

from gateway.ledger.base import Row
from gateway.ledger.erasure import Change, Table
from gateway.ledger.keys import Filed, terms
from gateway.ledger.retention import BATCH, BATCH_BYTES
from gateway.ledger.sqlite import versions
from gateway.ledger.sqlite.tables import mentions, within
from gateway.wire.jsontext import loads

_PAGES = 2048  # in one step, as writes wait behind it
_PATIENCE_SECONDS = 10
_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # of each kind of b-tree page, by its first byte

# The columns that make a row's name, and the one with its value.
_COLUMNS = {
    "versions": (("slot", "revision"), "body"),
    "notes": (("slot", "reader"), "value"),
    "records": (("key",), "facts"),
    "bindings": (("name",), "value"),
    "intents": (("id",), "intent"),
    "reads": (("slot", "name"), "zeroblob(0)"),
    "notices": (("reader", "name"), "body"),
}


def _named(table: Table, name: str, comparison: str) -> tuple[str, list[str]]:
    names = _COLUMNS[table][0]
    parts = list(name.partition(" ")[::2]) if len(names) == 2 else [name]
    return f"({', '.join(names)}) {comparison} ({', '.join('?' * len(names))})", parts


def scan(store: str, table: Table, after: str, db: sqlite3.Connection) -> list[tuple[str, bytes]]:
    (names, value), (later, parts) = _COLUMNS[table], _named(table, after, ">")
    found = db.execute(
        f"SELECT {', '.join(names)}, {value} FROM {table} WHERE store = ? AND {later}"
        f" ORDER BY {', '.join(names)} LIMIT {BATCH}",
        (store, *parts),
    )
    return [(" ".join(name), stored) for *name, stored in within(found, BATCH_BYTES)]


def rewrite(store: str, table: Table, changes: Sequence[Change], db: sqlite3.Connection) -> None:
    value = _COLUMNS[table][1]
    needed = versions.needed(db, store) if table == "versions" else set()
    for name, old, new in changes:
        named, parts = _named(table, name, "=")
        where = f"WHERE store = ? AND {named} AND {value} = ?"
        if new is not None:
            db.execute(f"UPDATE {table} SET {value} = ? {where}", (new, store, *parts, old))
        elif name not in needed:
            db.execute(f"DELETE FROM {table} {where}", (store, *parts, old))


def refile(
    store: str, lane: str, changes: Sequence[tuple[Row, Filed]], db: sqlite3.Connection
) -> bool:
    done = True
    for ((ms, order), old), new in changes:
        at = ms * 1000 + order
        query = "UPDATE journal SET entry = ? WHERE position = ? AND entry = ?"
        if not db.execute(query, (new.body, at, old)).rowcount:
            done = False
            continue
        gone = mentions(at, store, lane, set(terms(loads(old))) - set(new.terms))
        db.executemany("DELETE FROM mentions WHERE term = ? AND position = ?", gone)
    return done


async def scrub(step: Callable[[int], Awaitable[int | None]]) -> bool:
    """Takes `scrub_some` through a file. False if a reader would not let go of the log."""
    page, deadline = 1, time.monotonic() + _PATIENCE_SECONDS
    while (reached := await step(page)) is not None:
        if reached != page:
            page, deadline = reached, time.monotonic() + _PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            return False
        else:
            await asyncio.sleep(0.25)
    return True


def scrub_some(file: int, first: int, db: sqlite3.Connection) -> int | None:
    """Empty the log, and clear the unused middle of some pages. Returns where to go on, if at all.

    `secure_delete` clears a row where it lies, but not the copies that SQLite leaves behind when
    it moves rows between pages. VACUUM would, and would stop writes for as long as it takes to
    copy the file. The bytes cleared here mean nothing (sqlite.org/fileformat.html, section 1.6),
    so a reader or a power cut may find them either way.
    """
    [(size, count, mapped, patience)] = db.execute(
        "SELECT * FROM pragma_page_size, pragma_page_count, pragma_auto_vacuum, pragma_busy_timeout"
    ).fetchall()
    if mapped or count >= 2**25:  # Other pages could then start as those of a b-tree do.
        db.execute("VACUUM")
        first = count = 0
    db.execute("PRAGMA busy_timeout = 50")
    try:
        [(busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience}")
    if busy:
        return first
    if first >= count:
        return None
    db.execute("PRAGMA shrink_memory")  # Its cache would bring the bytes back.
    pages = os.pread(file, _PAGES * size, first * size)
    for start in range(0, len(pages), size):
        if header := _HEADER_BYTES.get(pages[start]):
            low = start + header + 2 * int.from_bytes(pages[start + 3 : start + 5])
            high = start + (int.from_bytes(pages[start + 5 : start + 7]) or 65536)
            if low < high <= start + size and pages.count(0, low, high) < high - low:
                os.pwrite(file, bytes(high - low), first * size + low)
    os.fsync(file)
    return first + _PAGES
