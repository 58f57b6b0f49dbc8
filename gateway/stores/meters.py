"""One store's share of the metrics."""

from collections.abc import Callable
from itertools import product

from prometheus_client import Counter

from gateway.packs.pack import Pack
from gateway.policy.outcome import CONFLICT_REASONS, WRITE_OUTCOMES, Outcome
from gateway.policy.report import Report
from gateway.telemetry.metrics import ROUTED, STATUSES, Metrics

_OPERATORS_TOOLS = ("revert", "import")  # what the journal calls an operator's writes


class Meters:
    """Every series starts at zero, so that `rate()` sees its first event."""

    def __init__(self, metrics: Metrics, store: str, pack: Pack | None, mode: str) -> None:
        tools = pack.tools if pack else {}
        writing = [name for name, cases in tools.items() if any(c.is_guarded_write for c in cases)]
        self.writing_tools = frozenset(writing)
        if pack:
            writing += _OPERATORS_TOOLS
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
        self._merges = {tool: metrics.merges.labels(store, tool) for tool in writing}
        self._unread = {tool: metrics.unread.labels(store, tool, mode) for tool in writing}
        self.unrecorded = metrics.unrecorded.labels(store)
        self.drift = metrics.drift.labels(store)
        self.blind_retries = metrics.blind_retries.labels(store)
        self.forbidden = metrics.denied.labels(store, "forbidden")
        self.in_doubt = metrics.in_doubt.labels(store)
        self.ledger_up = metrics.ledger_up.labels(store)
        self.withheld = metrics.withheld.labels(store)
        self.visible = metrics.visible.labels(store)
        self.group_size = metrics.group_size.labels(store)
        self.group_wait = metrics.group_wait.labels(store)
        self.holds: Callable[[int], Counter] = lambda rule: metrics.holds.labels(store, rule, mode)
        self.notices = metrics.notices.labels(store)
        self.webhook_failures = metrics.webhook_failures.labels(store)
        for others in (metrics.oldest_entry, metrics.held, metrics.oldest_hold):
            others.labels(store)
        for of_scans in (metrics.items_lost, metrics.scan_failures):
            of_scans.labels(store)
        for state in ("restored", "left"):
            metrics.reverted.labels(store, state)
        # The endpoint counts these, but learns of a reload only with its next request.
        for labels in product(ROUTED, STATUSES):
            metrics.requests.labels(store, *labels)
        for histogram in (metrics.request, metrics.overhead, metrics.lock_wait, metrics.backend):
            histogram.labels(store)

    def count(self, tool: str, report: Report) -> None:
        """How a write ended. A tool that the pack does not name has no series."""
        if counter := self._writes.get((tool, report.outcome)):
            counter.inc()
            if report.merged:
                self._merges[tool].inc()
            self.objection(tool, report)

    def objection(self, tool: str, report: Report) -> None:
        """A precondition that failed, whether or not it was enforced."""
        if report.outcome is Outcome.PRECONDITION_REQUIRED:
            self._unread[tool].inc()
        elif report.outcome is Outcome.CONFLICT and report.reason:
            self._conflicts[tool, report.reason, bool(report.convergent)].inc()
