"""What a single gateway's ledger may forget in a restart: rate buckets, and notes."""

import time
from collections import OrderedDict
from collections.abc import Sequence

_MOST_NOTES = 100_000


class Fleeting:
    def __init__(self) -> None:
        self._notes: OrderedDict[tuple[str, str], tuple[str, float]] = OrderedDict()
        self._buckets: dict[tuple[str, str], float] = {}  # when each is full again

    def forget_full_buckets(self) -> None:
        now = time.monotonic()
        self._buckets = {name: full for name, full in self._buckets.items() if full > now}

    async def take(self, store: str, bucket: str, calls: int, seconds: float) -> float:
        now = time.monotonic()
        ahead = max(self._buckets.get((store, bucket), now) - now, 0) + seconds / calls
        if ahead > seconds * (1 + 1e-9):
            return ahead - seconds
        self._buckets[store, bucket] = now + ahead
        return 0

    async def remember(self, store: str, notes: dict[str, str], seconds: float) -> None:
        for name, value in notes.items():
            self._notes[store, name] = value, time.monotonic() + seconds
            self._notes.move_to_end((store, name))
            if len(self._notes) > _MOST_NOTES:
                self._notes.popitem(last=False)

    async def recall(self, store: str, names: Sequence[str]) -> list[str | None]:
        found = (self._notes.get((store, name), ("", 0)) for name in names)
        return [value if until > time.monotonic() else None for value, until in found]
