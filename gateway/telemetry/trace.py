"""Where one request's time goes. With no exporter, this is all that tracing costs."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from time import perf_counter
from typing import Any, cast

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


class _NoSpan:
    """`nullcontext`, at a third of the cost: `"".format` takes any arguments, and is built in."""

    __enter__ = __exit__ = staticmethod("".format)


_NO_SPAN = cast(AbstractContextManager[object], _NoSpan())


class Trace:
    """`carrier` has the caller's `traceparent`, and perhaps its `tracestate`."""

    def __init__(self, carrier: Mapping[str, Any] | None = None) -> None:
        parent = carrier.get("traceparent") if carrier else None
        found = _TRACEPARENT.match(parent) if isinstance(parent, str) else None
        self.id = found[1] if found else None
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

    def waited(self, seconds: float) -> None:
        """A wait for a lock has just ended."""
        self.lock_seconds = seconds

    def serving(
        self, method: str, request_id: object, version: str
    ) -> AbstractContextManager[object]:
        return _NO_SPAN

    def step(self, name: str) -> AbstractContextManager[object]:
        return _NO_SPAN

    def calling(
        self, method: str, tool: str | None, request_id: object, version: str
    ) -> AbstractContextManager[object]:
        return _NO_SPAN

    def onward(self) -> Mapping[str, Any]:
        """For the `_meta` of the request that is being made on this one's behalf."""
        return self._onward

    def describe(self, attributes: Mapping[str, str | float | None]) -> None:
        """Add to the request's own span."""

    def name_tool(self, tool: str) -> None:
        """The request's tool is one that a store offers, and not just a caller's text."""

    def fail(self, kind: str, code: int | None = None) -> None:
        """Mark the current span as failed."""


Tracer = Callable[[Mapping[str, Any]], Trace]
