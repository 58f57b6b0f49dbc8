"""What goes when a ledger is pruned, on any ledger."""

import sys
from collections.abc import Mapping

from gateway.config.settings import History, Retention
from gateway.ledger.keys import stored_slot
from gateway.wire.jsontext import Json

BATCH = 500  # rows in one step, as writes wait behind it
BATCH_BYTES = 2**21
READ_BATCH = 2000  # rows in one step that only reads

NOTE_SECONDS = 7 * 86400
NOTE_REFRESH_SECONDS = 3600  # An unchanged note is not written more often.
MOST_NOTES = 200_000

HOLD_GRACE_MS = 86_400_000  # A gateway ends an expired hold itself, so that its author hears of it.


def most_entries(retention: Retention, lane: str) -> int:
    return (retention.writes or sys.maxsize) if lane == "writes" else retention.refusals


def record_slots(lane: str, entry: Json) -> list[str]:
    """Those of the records that this entry may have written."""
    return [stored_slot(key) for key in entry["keys"]] if lane == "writes" else []


def version_limits(
    retention: Retention, histories: Mapping[str, History | None], store: str
) -> tuple[float, int]:
    """The seconds that a replaced version is kept, and the bytes that all may take."""
    if store not in histories:  # It may be served elsewhere, with limits that we do not know.
        return retention.age, 2**52
    history = histories[store]
    return (history.keep, history.size) if history else (0, 0)


def read_seconds(
    retention: Retention, histories: Mapping[str, History | None], store: str
) -> float:
    """Return how long the store's reads are kept."""
    if store not in histories:
        return retention.age
    history = histories[store]
    return (history and history.reads) or 0
