"""One store's share of the metrics."""

from itertools import product

from gateway.policy.pack import Pack
from gateway.policy.report import CONFLICT_REASONS, WRITE_OUTCOMES
from gateway.telemetry.metrics import ROUTED, STATUSES, Metrics


class Meters:
    """Every series starts at zero, so that `rate()` sees its first event."""

    def __init__(self, metrics: Metrics, store: str, pack: Pack | None, mode: str) -> None:
        tools = pack.tools if pack else {}
        writing = [name for name, cases in tools.items() if any(c.kind != "read" for c in cases)]
        self.writing_tools = frozenset(writing)
        self._writes = {
            labels: metrics.writes.labels(store, *labels)
            for labels in product(writing, WRITE_OUTCOMES)
        }
        self._conflicts = {
            (tool, reason, same): metrics.conflicts.labels(
                store, tool, reason, str(same).lower(), mode
            )
            for tool, reason, same in product(writing, CONFLICT_REASONS, (False, True))
        }
        self.drift = metrics.drift.labels(store)
        self.blind_retries = metrics.blind_retries.labels(store)
        self.forbidden = metrics.denied.labels(store, "forbidden")
        self.in_doubt = metrics.in_doubt.labels(store)
        self.ledger_up = metrics.ledger_up.labels(store)
        self.withheld = metrics.withheld.labels(store)
        self.visible = metrics.visible.labels(store)
        metrics.oldest_entry.labels(store)
        # The endpoint counts these, but learns of a reload only with its next request.
        for labels in product(ROUTED, STATUSES):
            metrics.requests.labels(store, *labels)
        for histogram in (metrics.request, metrics.overhead, metrics.lock_wait, metrics.backend):
            histogram.labels(store)

    def write(self, tool: str, outcome: str) -> None:
        if counter := self._writes.get((tool, outcome)):
            counter.inc()

    def conflict(self, tool: str, reason: str, convergent: bool) -> None:
        self._conflicts[tool, reason, convergent].inc()
