"""What goes when the journal is pruned, on any ledger."""

import functools
import sys

from gateway.config.settings import Retention
from gateway.policy.revision import digest
from gateway.wire.jsontext import loads

BATCH = 500


@functools.lru_cache(maxsize=256)
def slot(key: str) -> str:
    """The name under which a ledger locks and records a key."""
    return digest(key, 12)


def most_entries(retention: Retention, lane: str) -> int:
    return (retention.writes or sys.maxsize) if lane == "writes" else retention.refusals


def record_keys(lane: str, entry: bytes) -> list[tuple[str, str]]:
    """The records that this entry may have written, each with the entry's id."""
    if lane != "writes":
        return []
    fields = loads(entry)
    return [(slot(key), fields["id"]) for key in fields["keys"]]
