"""Inserts many rows in few statements.

Each statement sets up its triggers anew, copies the pages that it changes, and hands Python's lock
back and forth. For a small row that costs as much as the row itself.
"""

import functools
import sqlite3
from collections.abc import Sequence
from itertools import chain

_AT_ONCE = (64, 8, 1)  # rows; each size is a statement that stays prepared


def insert(db: sqlite3.Connection, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
    """The rows go in order, where `statement` has `{}`."""
    done = 0
    for count in _AT_ONCE:
        while len(rows) - done >= count:
            some = rows[done : done + count]
            db.execute(_for(statement, count, len(rows[0])), [*chain(*some)])
            done += count


@functools.cache
def _for(statement: str, rows: int, columns: int) -> str:
    return statement.format(",".join([f"({','.join('?' * columns)})"] * rows))
