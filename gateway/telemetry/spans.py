"""OpenTelemetry spans, by the semantic conventions for MCP. None holds memory content."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import context
from opentelemetry import trace as otel
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.propagators.textmap import TextMapPropagator
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter

from gateway import __version__
from gateway.telemetry.logs import hide, printable
from gateway.telemetry.trace import Trace, Tracer

log = logging.getLogger(__name__)

_FLUSH_SECONDS = 2  # a dead collector must not hold up an exit
# The request that the current span belongs to. A group's task works for several.
_REQUEST = context.create_key("request")


def tracer(exporters: list[str], propagators: list[str]) -> Tracer | None:
    for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
        # The SDK logs a header that it cannot parse, and it is most likely a credential.
        hide(header.strip() for header in os.environ.get(name, "").split(","))
    ours = Resource.create({"service.name": "coherence-gateway", "service.version": __version__})
    resource = ours.merge(OTELResourceDetector().detect())
    try:
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        usable = list(_exporters(exporters))
        for exporter in usable:
            provider.add_span_processor(BatchSpanProcessor(exporter))
    except Exception as error:  # The SDK has no one class for a bad setting.
        log.error("traces are off: correct the OTEL_* variables: %s", error)
        return None
    if not usable:
        log.error("traces are off: no exporter can be used")
        return None
    propagator = CompositePropagator(list(_propagators(propagators)))
    spans = provider.get_tracer("coherence-gateway", __version__)

    # Python starts no thread once it is exiting.
    exiting = threading.Event()
    flusher = threading.Thread(target=_flush, args=(provider, exiting), daemon=True)
    flusher.start()
    atexit.register(flusher.join, _FLUSH_SECONDS)
    atexit.register(exiting.set)
    return lambda carrier: _Spans(spans, propagator, carrier)


def _exporters(names: list[str]) -> Iterator[SpanExporter]:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    for name in names:
        if name == "console":
            yield ConsoleSpanExporter()
        elif name != "otlp":
            log.error("OTEL_TRACES_EXPORTER: %s is left out; use otlp or console", name)
        elif (protocol or "http/protobuf").lower() != "http/protobuf":
            log.error("otlp is left out: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf")
        else:
            yield OTLPSpanExporter()


def _propagators(names: list[str]) -> Iterator[TextMapPropagator]:
    installed = entry_points(group="opentelemetry_propagator")
    for name in names:
        if name in installed.names:
            yield installed[name].load()()
        else:
            log.error("OTEL_PROPAGATORS: %s is left out; install its package", name)


def _flush(provider: TracerProvider, exiting: threading.Event) -> None:
    exiting.wait()
    provider.shutdown()


class _Spans(Trace):
    def __init__(
        self, spans: otel.Tracer, propagator: TextMapPropagator, carrier: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self._spans, self._propagator = spans, propagator
        texts = {name.lower(): value for name, value in carrier.items() if isinstance(value, str)}
        self._parent = propagator.extract(texts, context.Context())
        self._own: otel.Span = otel.INVALID_SPAN

    def _context(self) -> context.Context:
        """That of this request's innermost span."""
        if context.get_value(_REQUEST) is self:
            return context.get_current()
        known = self._own is not otel.INVALID_SPAN
        outer = otel.set_span_in_context(self._own, self._parent) if known else self._parent
        return context.set_value(_REQUEST, self, outer)

    @contextmanager
    def _span(self, name: str, kind: otel.SpanKind, attributes: Any) -> Iterator[otel.Span]:
        parent = self._context()
        # The SDK would record an exception's text, which may quote memory content.
        span = self._spans.start_span(name, parent, kind, attributes)
        token = context.attach(otel.set_span_in_context(span, parent))
        try:
            yield span
        finally:
            context.detach(token)
            span.end()

    @contextmanager
    def serving(self, method: str, request_id: object, version: str) -> Iterator[None]:
        name, attributes = _convention(method, None, request_id, version)
        with self._span(name, otel.SpanKind.SERVER, attributes) as self._own:
            self.id = otel.format_trace_id(self._own.get_span_context().trace_id)
            yield

    def waited(self, seconds: float) -> None:
        super().waited(seconds)
        since = time.time_ns() - int(seconds * 1e9)
        self._spans.start_span("lock wait", self._context(), start_time=since).end()

    def step(self, name: str) -> AbstractContextManager[object]:
        return self._span(name, otel.SpanKind.INTERNAL, None)

    def calling(
        self, method: str, tool: str | None, request_id: object, version: str
    ) -> AbstractContextManager[object]:
        name, attributes = _convention(method, tool, request_id, version)
        return self._span(name, otel.SpanKind.CLIENT, attributes)

    def onward(self) -> Mapping[str, Any]:
        carrier: dict[str, str] = {}
        self._propagator.inject(carrier)
        return carrier

    def describe(self, attributes: Mapping[str, str | float | None]) -> None:
        if self._own.is_recording():
            for name, value in attributes.items():
                if value:
                    self._own.set_attribute(
                        name, printable(value) if isinstance(value, str) else value
                    )

    def name_tool(self, tool: str) -> None:
        self._own.update_name(f"tools/call {printable(tool)}")
        self.describe({"gen_ai.tool.name": tool})

    def fail(self, kind: str, code: int | None = None) -> None:
        span = otel.get_current_span()
        span.set_status(otel.StatusCode.ERROR)
        span.set_attribute("error.type", kind)
        if code is not None:
            span.set_attribute("rpc.response.status_code", str(code))


def _convention(
    method: str, tool: str | None, request_id: object, version: str
) -> tuple[str, dict[str, str]]:
    method = printable(method[:100])
    attributes = {
        "mcp.method.name": method,
        "mcp.protocol.version": version,
        "jsonrpc.request.id": printable(str(request_id)[:100]),
    }
    if method == "tools/call":
        attributes["gen_ai.operation.name"] = "execute_tool"
    if tool is None:
        return method, attributes
    attributes["gen_ai.tool.name"] = tool = printable(tool[:128])
    return f"{method} {tool}", attributes
