"""A period's counts, as /api/v1/summary gives them."""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from gateway.admin.summary.question import Question
from gateway.admin.summary.tally import Attempt, Period, Sum
from gateway.config.private import family
from gateway.ledger.journal import timestamp
from gateway.wire.jsontext import Json

_MOST_RANKED, _MOST_PRINCIPALS, _MOST_BUCKETS = 20, 200, 90
_STEPS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21600, 43200)
_DAY = 86400


@dataclass(slots=True)
class _Attempts:
    outcomes: Counter[str] = field(default_factory=Counter)
    marks: Counter[str | None] = field(default_factory=Counter)
    last: int = 0
    last_applied: int = 0
    turned_away: int = 0  # calls that were no writes: refused reads, and unknown tools

    def add(self, attempt: Attempt, found: Sum) -> None:
        self.outcomes[attempt.outcome] += found.n
        self.marks[attempt.mark] += found.n
        self.last = max(self.last, found.last)
        if attempt.outcome == "applied":
            self.last_applied = max(self.last_applied, found.last)

    def to_json(self) -> Json:
        return {
            "conflicts": self.marks["conflict"],
            "observed": self.marks["conflict"] - self.outcomes["conflict"],
            "merged": self.marks["merged"],
            "outcomes": dict(self.outcomes),
        }


def figures(period: Period, question: Question, truncated: bool) -> Json:
    total = _Attempts()
    writers: dict[str, _Attempts] = defaultdict(_Attempts)
    writers.update((name, _Attempts()) for name in question.principals)
    for found in period.sums("attempt"):
        attempt = Attempt(*found.what)
        if attempt.refused_tool in (None, *question.writing_tools.get(family(found.store), ())):
            total.add(attempt, found)
            if attempt.principal is not None:  # Drift is nobody's.
                writers[attempt.principal].add(attempt, found)
        elif attempt.principal is not None:
            writers[attempt.principal].turned_away += found.n
    step, series = _series(period, question.until)
    writes = sum(bucket["writes"] for bucket in series)
    return {
        "since": timestamp(period.since),
        "until": timestamp(question.until),
        "truncated": truncated,
        "writes": writes,
        **total.to_json(),
        "conflictRate": total.marks["conflict"] / writes if writes else None,
        "stepSeconds": step,
        "series": series,
        "keys": [
            {"store": store, "key": key, "writes": period.writes_to(store, key), "conflicts": n}
            for store, key, n, _ in list(period.sums("key", _MOST_RANKED))
        ],
        "pairs": [
            {"principal": principal, "rival": rival, "conflicts": n}
            for _, (principal, rival), n, _ in period.sums("pair", _MOST_RANKED, by_store=False)
        ],
        "principals": _busiest(writers),
    }


def _series(period: Period, until: int) -> tuple[int, list[Json]]:
    least = (until - period.since) / 1000 / _MOST_BUCKETS
    # `since` was read from the clock a moment before `until`, which must not cost a step.
    step = next((s for s in _STEPS if s >= least * 0.99), math.ceil(least / _DAY) * _DAY)
    first, last = period.since // 1000 // step, until // 1000 // step
    buckets: dict[int, Counter[str | None]] = {n: Counter() for n in range(first, last + 1)}
    for number, mark, n in period.writes(step * 1000):
        buckets[min(number, last)][mark] += n  # The ledger's clock may be ahead of ours.
    return step, [
        {
            "time": timestamp(number * step * 1000),
            "writes": marks.total(),
            "conflicts": marks["conflict"],
            "merged": marks["merged"],
        }
        for number, marks in buckets.items()
    ]


def _busiest(writers: dict[str, _Attempts]) -> list[Json]:
    ranked = heapq.nsmallest(
        _MOST_PRINCIPALS,
        writers.items(),
        lambda each: (-each[1].outcomes.total() - each[1].turned_away, each[0]),
    )
    return [
        {
            "principal": name,
            "attempted": writer.outcomes.total(),
            **writer.to_json(),
            "turnedAway": writer.turned_away,
            "lastAttempt": timestamp(writer.last) if writer.last else None,
            "lastApplied": timestamp(writer.last_applied) if writer.last_applied else None,
        }
        for name, writer in ranked
    ]
