"""OpenTelemetry spans, by the semantic conventions for MCP. None holds memory content."""

import atexit
import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from opentelemetry import context
from opentelemetry import trace as otel
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway import __version__
from gateway.telemetry.logs import hide, printable
from gateway.telemetry.trace import Trace, Tracer

log = logging.getLogger(__name__)

_PROPAGATOR = TraceContextTextMapPropagator()
_FLUSH_SECONDS = 2  # a dead collector must not hold up an exit


def tracer(exporter: str) -> Tracer:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
        "OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"
    )
    if exporter != "otlp" or protocol != "http/protobuf":
        log.error("traces are off: set OTEL_* to the exporter otlp and the protocol http/protobuf")
        return Trace
    for name in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
        # The SDK logs a header that it cannot parse, and it is most likely a credential.
        hide(header.strip() for header in os.environ.get(name, "").split(","))
    ours = Resource.create({"service.name": "coherence-gateway", "service.version": __version__})
    resource = ours.merge(OTELResourceDetector().detect())
    try:
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except Exception as error:  # The SDK has no one class for a bad setting.
        log.error("traces are off: correct the OTEL_* variables: %s", error)
        return Trace
    spans = provider.get_tracer("coherence-gateway", __version__)

    # Python starts no thread once it is exiting.
    exiting = threading.Event()
    flusher = threading.Thread(target=_flush, args=(provider, exiting), daemon=True)
    flusher.start()
    atexit.register(flusher.join, _FLUSH_SECONDS)
    atexit.register(exiting.set)
    return lambda carrier: _Spans(spans, carrier)


def _flush(provider: TracerProvider, exiting: threading.Event) -> None:
    exiting.wait()
    provider.shutdown()


class _Spans(Trace):
    def __init__(self, spans: otel.Tracer, carrier: Mapping[str, Any]) -> None:
        super().__init__()
        self._spans = spans
        given = {name: carrier.get(name) for name in ("traceparent", "tracestate")}
        texts = {name: value for name, value in given.items() if isinstance(value, str)}
        self._parent = _PROPAGATOR.extract(texts, context.Context())
        self._own: otel.Span = otel.INVALID_SPAN

    @contextmanager
    def _span(
        self, name: str, kind: otel.SpanKind, attributes: Any, parent: context.Context | None = None
    ) -> Iterator[otel.Span]:
        # The SDK would record an exception's text, which may quote memory content.
        span = self._spans.start_span(name, parent, kind, attributes)
        token = context.attach(otel.set_span_in_context(span))
        try:
            yield span
        finally:
            context.detach(token)
            span.end()

    @contextmanager
    def serving(self, method: str, request_id: object, version: str) -> Iterator[None]:
        name, attributes = _convention(method, None, request_id, version)
        with self._span(name, otel.SpanKind.SERVER, attributes, self._parent) as self._own:
            self.id = otel.format_trace_id(self._own.get_span_context().trace_id)
            yield

    def step(self, name: str) -> AbstractContextManager[object]:
        return self._span(name, otel.SpanKind.INTERNAL, None)

    @contextmanager
    def calling(
        self, method: str, tool: str | None, request_id: object, version: str
    ) -> Iterator[Mapping[str, Any]]:
        name, attributes = _convention(method, tool, request_id, version)
        with self._span(name, otel.SpanKind.CLIENT, attributes):
            onward: dict[str, str] = {}
            _PROPAGATOR.inject(onward)
            yield onward

    def describe(self, attributes: Mapping[str, str | None]) -> None:
        if self._own.is_recording():
            self._own.set_attributes({k: printable(v) for k, v in attributes.items() if v})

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
