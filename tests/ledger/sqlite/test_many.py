import sqlite3
from contextlib import closing

import pytest

from gateway.ledger.sqlite import many


@pytest.mark.parametrize("count", [0, 1, 7, 8, 63, 64, 73, 1000])
def test_every_row_goes_in_once_and_in_order(count):
    rows = [(n, f"row {n}") for n in reversed(range(count))]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE kept (number, text)")
        many.insert(db, "INSERT INTO kept VALUES {}", rows)
        assert db.execute("SELECT * FROM kept ORDER BY rowid").fetchall() == rows
