"""Chooses whether requests get spans, from the standard OTEL_* variables."""

import os

from gateway.telemetry.trace import Trace, Tracer


def tracer_from_environment() -> Tracer:
    """OpenTelemetry is not even imported unless an exporter is set."""
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").lower()
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    disabled = exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
    if disabled or not (exporter or any(map(os.environ.get, endpoints))):
        return Trace
    from gateway.telemetry import spans

    return spans.tracer(exporter or "otlp")
