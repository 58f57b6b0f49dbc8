"""Where one request's time goes. With no exporter, this is all that tracing costs."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import Any

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_NO_SPAN = nullcontext()


class Trace:
    """`carrier` has the caller's `traceparent`, and perhaps its `tracestate`."""

    def __init__(self, carrier: Mapping[str, Any] | None = None) -> None:
        parent = carrier.get("traceparent") if carrier else None
        found = _TRACEPARENT.match(parent) if isinstance(parent, str) else None
        self.id = found[1] if found else None
        # Added to `_meta` of every request sent on this one's behalf.
        self._onward = {"traceparent": parent} if found else {}
        self.lock_seconds: float | None = None
        self.backend_seconds = 0.0
        self._calls = 0

    def begin_call(self) -> None:
        """Calls that overlap count once."""
        if not self._calls:
            self._since = perf_counter()
        self._calls += 1

    def end_call(self) -> None:
        self._calls -= 1
        if not self._calls:
            self.backend_seconds += perf_counter() - self._since

    def serving(
        self, method: str, request_id: object, version: str
    ) -> AbstractContextManager[object]:
        return _NO_SPAN

    def step(self, name: str) -> AbstractContextManager[object]:
        return _NO_SPAN

    def calling(
        self, method: str, tool: str | None, request_id: object, version: str
    ) -> AbstractContextManager[Mapping[str, Any]]:
        return nullcontext(self._onward)

    def describe(self, attributes: Mapping[str, str | None]) -> None:
        """Add to the request's own span."""

    def name_tool(self, tool: str) -> None:
        """The request's tool is one that a store offers, and not just a caller's text."""

    def fail(self, kind: str, code: int | None = None) -> None:
        """Mark the current span as failed."""


Tracer = Callable[[Mapping[str, Any]], Trace]
