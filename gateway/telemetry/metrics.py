"""Every metric. No label takes a value that a caller chooses."""

from typing import Any

import prometheus_client as prometheus

from gateway.telemetry.turned_away import TurnedAway

prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]

STATUSES = ("ok", "tool_error", "client_error", "server_error", "cancelled")
# The methods that go to one store.
ROUTED = ("tools/call", "resources/read", "prompts/get", "completion/complete", "other")

_SHORT = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5)
_SECONDS = (*_SHORT, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0)
_MEMBERS = tuple(2**power for power in range(11))
_ACTIONS = (
    *("suspended", "resumed", "forgot", "reverted", "reloaded", "reload_refused"),
    *("imported", "approved", "rejected", "expired"),
)


class Metrics:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self._by_store: list[Any] = []
        counter, gauge, histogram = prometheus.Counter, prometheus.Gauge, self._histogram

        self.writes = self._add(counter, "writes", "Guarded writes.", "store", "tool", "outcome")
        self.conflicts = self._add(
            counter,
            "conflicts",
            "Writes refused as a conflict; with mode=observe, those that would have been.",
            *("store", "tool", "reason", "convergent", "mode"),
        )
        self.merges = self._add(
            counter,
            "merges",
            "Stale writes that were merged with others' changes.",
            "store",
            "tool",
        )
        self.unread = self._add(
            counter,
            "unread_writes",
            "Writes refused for lack of a precondition; with mode=observe, those that would be.",
            *("store", "tool", "mode"),
        )
        self.drift = self._add(counter, "drift", "Items changed around the gateway.", "store")
        self.blind_retries = self._add(
            counter, "blind_retries", "Refused calls repeated without a new read.", "store"
        )
        self.requests = self._add(
            counter,
            "requests",
            "MCP requests. status is ok, tool_error, client_error, server_error or cancelled.",
            *("store", "method", "status"),
        )
        self.denied = self._add(
            counter, "access_denied", "Requests refused access.", "store", "reason"
        )
        self.turned_away = TurnedAway()  # what `denied` can have no label for
        self.in_doubt = self._add(
            gauge, "writes_in_doubt", "Unanswered writes of all replicas that hold a lock.", "store"
        )
        self.unrecorded = self._add(
            gauge, "writes_unrecorded", "Outcomes that the ledger has yet to take.", "store"
        )
        self.prune_failures = self._add(counter, "prune_failures", "Failures to prune the ledger.")
        self.store_up = self._add(gauge, "store_up", "1 if the backend answers.", "store")
        self.ledger_up = self._add(
            gauge, "ledger_up", "1 if the ledger answers and lets writes begin.", "store"
        )
        self.withheld = self._add(
            gauge, "tools_withheld", "Tools hidden for a changed or unusable definition.", "store"
        )
        self.oldest_entry = self._add(
            gauge, "journal_oldest_entry_age_seconds", "How far back the journal goes.", "store"
        )
        self.config_ok = self._add(gauge, "config_ok", "0 if the last reload was refused.")
        self.config_ok.set(1)
        self.suspended = self._add(gauge, "suspended_principals", "Principals that are suspended.")
        self.actions = self._add(counter, "actions", "Operators' actions, and reloads.", "action")
        for action in _ACTIONS:
            self.actions.labels(action)
        self.reverted = self._add(
            counter, "reverted_items", "Items that a revert restored, or left.", "store", "state"
        )
        self.items_lost = self._add(
            gauge, "items_lost", "Items that vanished in a mass loss, and are not back.", "store"
        )
        self.scanned_at = self._add(
            gauge, "last_scan_timestamp_seconds", "When the last complete scan ended.", "store"
        )
        self.scan_failures = self._add(
            counter, "scan_failures", "Scans that failed, or may be incomplete.", "store"
        )
        self.holds = self._add(
            counter,
            "holds",
            "Writes held by a rule of `review`; with mode=observe, those that would have been.",
            *("store", "rule", "mode"),
        )
        self.held = self._add(gauge, "held_writes", "Writes that wait for review.", "store")
        self.oldest_hold = self._add(
            gauge, "oldest_hold_age_seconds", "How long the oldest of them has waited.", "store"
        )
        self.webhook_failures = self._add(
            counter, "webhook_failures", "Holds of which the webhook could not be told.", "store"
        )
        self.notices = self._add(counter, "notices", "Notices added to replies.", "store")

        self.request = histogram("request", "From a request's arrival to its answer.")
        self.overhead = histogram("overhead", "A request's time less its lock and backend time.")
        self.lock_wait = histogram("lock_wait", "A request's wait for a lock or a read lease.")
        self.backend = histogram("backend", "A request's wait for the backend.")
        self.visible = histogram("visible", "From a write's acknowledgement to its read-back.")
        self.group_wait = histogram("group_wait", "How long the oldest write of a group waited.")
        self.group_size = self._add(
            prometheus.Histogram,
            *("group_size", "Writes that shared one lock.", "store"),
            buckets=_MEMBERS,
        )

    def _add(self, kind: Any, name: str, about: str, *labels: str, **more: Any) -> Any:
        metric = kind(f"coherence_{name}", about, labels, registry=self.registry, **more)
        if "store" in labels:
            self._by_store.append(metric)
        return metric

    def _histogram(self, name: str, about: str) -> Any:
        return self._add(prometheus.Histogram, f"{name}_seconds", about, "store", buckets=_SECONDS)

    def forget(self, store: str) -> None:
        """Drop the series of a store that is no longer served, so that none stays at `down`."""
        for metric in self._by_store:
            metric.remove_by_labels({"store": store})
