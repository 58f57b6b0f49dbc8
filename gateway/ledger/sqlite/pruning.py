"""Retention on SQLite, a batch at a time."""

import sqlite3
import time
from collections.abc import Mapping

from gateway.config.settings import History, Retention
from gateway.ledger.retention import BATCH, most_entries, version_limits
from gateway.ledger.sqlite import versions
from gateway.ledger.sqlite.tables import drop_oldest


def prune_some(
    retention: Retention, histories: Mapping[str, History | None], db: sqlite3.Connection
) -> bool:
    """Whether there may be more."""
    expired = "SELECT store, name FROM bindings WHERE until < ? LIMIT ?"
    query = f"DELETE FROM bindings WHERE (store, name) IN ({expired})"
    if db.execute(query, (time.time(), BATCH)).rowcount == BATCH:
        return True
    oldest_kept = (time.time() - retention.age) * 1e6
    for store, lane, size in db.execute("SELECT * FROM sizes WHERE size > 0").fetchall():
        if lane == "versions":
            keep, most = version_limits(retention, histories, store)
            dropped = versions.drop_some(db, store, (time.time() - keep) * 1e6, size - most)
        elif (excess := size - most_entries(retention, lane)) > 0:
            dropped = drop_oldest(db, store, lane, min(excess, BATCH))
        else:
            dropped = drop_oldest(db, store, lane, BATCH, oldest_kept)
        if dropped:
            return True
    return False


def ages(db: sqlite3.Connection) -> dict[str, float]:
    found = db.execute(
        "SELECT store, min((SELECT min(position) FROM journal"
        " WHERE journal.store = sizes.store AND journal.lane = sizes.lane))"
        " FROM sizes GROUP BY store"
    )
    return {store: max(time.time() - oldest / 1e6, 0) for store, oldest in found if oldest}
