"""Counts and times requests."""

from itertools import product
from typing import Any

from gateway.telemetry.metrics import ROUTED, STATUSES, Metrics
from gateway.telemetry.trace import Trace
from gateway.wire import messages as mcp

_UNROUTED = (*mcp.LISTS, "server/discover", "initialize", "ping", mcp.LISTEN, *ROUTED)
_OUR_FAULT = (mcp.INTERNAL_ERROR, mcp.UNAVAILABLE, mcp.UNANSWERED, mcp.AMBIGUOUS)


def status_of(error: mcp.RpcError) -> str:
    return "server_error" if error.code in _OUR_FAULT else "client_error"


class RequestMeter:
    """For one store; or, with the name "", for requests that reached no single store."""

    def __init__(self, metrics: Metrics, store: str) -> None:
        self._counters: dict[tuple[str, str], Any] = {
            labels: metrics.requests.labels(store, *labels)
            for labels in product(ROUTED if store else _UNROUTED, STATUSES)
        }
        if store:
            self._request = metrics.request.labels(store)
            self._overhead = metrics.overhead.labels(store)
            self._lock_wait = metrics.lock_wait.labels(store)
            self._backend = metrics.backend.labels(store)

    def count(self, method: str, status: str) -> None:
        (self._counters.get((method, status)) or self._counters["other", status]).inc()

    def time(self, seconds: float, trace: Trace) -> None:
        waited, backend = trace.lock_seconds or 0, trace.backend_seconds
        self._request.observe(seconds)
        self._overhead.observe(max(seconds - waited - backend, 0))
        self._backend.observe(backend)
        if trace.lock_seconds is not None:
            self._lock_wait.observe(waited)
