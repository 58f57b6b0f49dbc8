"""Spans, from a real gateway process to an OTLP/HTTP receiver."""

import asyncio
import json
import signal
import sys

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from gateway.wire.messages import RpcError
from tests.admin.scenes import clash, update, write
from tests.support.backend import failure
from tests.support.gateways import token
from tests.support.processes import eventually, free_port, run

TRACE, OTHER_TRACE, PARENT = "a1" * 16, "b2" * 16, "c3" * 8


def parent(trace=TRACE, flags="01"):
    return {"traceparent": f"00-{trace}-{PARENT}-{flags}"}


def attributes(owner):
    return {
        each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes
    }


class Receiver:
    def __init__(self):
        self.raw, self.spans, self.resource = b"", [], {}
        self.answering = asyncio.Event()
        self.answering.set()

    async def handle(self, request):
        body, self.headers = await request.read(), request.headers
        self.raw += body
        await self.answering.wait()
        for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.resource = attributes(batch.resource)
            self.spans += [span for scope in batch.scope_spans for span in scope.spans]
        return web.Response(content_type="application/x-protobuf")

    async def server_span(self, trace=TRACE):
        """It ends last, so the rest of its trace has come too."""

        def found():
            servers = (span for span in self.spans if span.kind == Span.SPAN_KIND_SERVER)
            return [span for span in servers if span.trace_id.hex() == trace]

        (span,) = await eventually(found)
        return span

    def children(self, of):
        found = (span for span in self.spans if span.parent_span_id == of.span_id)
        return sorted(found, key=lambda span: span.start_time_unix_nano)


@pytest.fixture
async def receiver(aiohttp_server):
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/v1/traces", receiver.handle)
    url = str((await aiohttp_server(app)).make_url(""))
    receiver.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    yield receiver
    receiver.answering.set()


async def test_one_trace_runs_from_the_client_through_each_step_to_the_backend(
    spawn, backend, receiver
):
    gateway = await spawn(backend.store(), env=receiver.env)
    meta = parent() | {"tracestate": "vendor=1"}
    reply = await write(gateway.alice, "plan", "Friday", _meta=meta, _headers=parent(OTHER_TRACE))
    server = await receiver.server_span()
    assert (server.name, server.parent_span_id.hex()) == ("tools/call write_note", PARENT)
    assert server.status.code == Status.STATUS_CODE_UNSET
    facts = attributes(server)
    assert facts.pop("coherence.group.wait") > 0
    assert facts == {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2026-07-28",
        "jsonrpc.request.id": "1",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "write_note",
        "coherence.outcome": "applied",
        "coherence.store": "team",
        "coherence.principal": "alice",
        "coherence.entry": reply.report["entry"],
        "coherence.group.size": 1,
    }
    steps = receiver.children(server)
    assert [(step.name, [call.name for call in receiver.children(step)]) for step in steps] == [
        ("lock wait", []),
        ("lookup", ["tools/call read_note"]),
        ("write", ["tools/call write_note"]),
        ("read-back", ["tools/call read_note"]),
    ]
    calls = [call for step in steps for call in receiver.children(step)]
    assert {call.kind for call in calls} == {Span.SPAN_KIND_CLIENT}
    sent = [s.params["_meta"] for s in backend.seen if s.message["method"] == "tools/call"]
    assert [meta["traceparent"] for meta in sent] == [
        f"00-{TRACE}-{call.span_id.hex()}-01" for call in calls
    ]
    assert {meta["tracestate"] for meta in sent} == {"vendor=1"}
    assert (await gateway.journal())[0]["traceId"] == TRACE
    assert receiver.resource["service.name"] == "coherence-gateway"

    await gateway.alice.call("read_note", name="plan", _headers=parent(OTHER_TRACE))
    assert (await receiver.server_span(OTHER_TRACE)).name == "tools/call read_note"


async def test_each_member_of_a_group_has_only_its_own_spans(spawn, backend, receiver):
    store = backend.store(policy={"extends": "demo", "isolation": "serial"})
    gateway, go = await spawn(store, env=receiver.env), asyncio.Event()

    async def slow(_):
        await go.wait()

    backend.once("read_note", slow)
    first = asyncio.ensure_future(write(gateway.alice, "a", "text", _meta=parent()))
    await eventually(lambda: backend.calls("read_note"))
    second = asyncio.ensure_future(write(gateway.bob, "b", "text", _meta=parent(OTHER_TRACE)))
    await write(gateway.bob, "c", 7, unknown=1)  # By its refusal, the second has arrived.
    go.set()
    await asyncio.gather(first, second)
    for trace, seen in zip((TRACE, OTHER_TRACE), backend.calls("write_note"), strict=True):
        server = await receiver.server_span(trace)
        assert attributes(server)["coherence.group.size"] == 2
        steps = {step.name: step for step in receiver.children(server)}
        assert steps.keys() >= {"lock wait", "tools/call write_note"}
        sent = steps["tools/call write_note"].span_id.hex()
        assert seen.params["_meta"]["traceparent"] == f"00-{trace}-{sent}-01"
    assert not [s for s in backend.calls("read_note")[1:] if "traceparent" in s.params["_meta"]]


async def test_failures_are_marked_and_no_span_or_log_holds_content(spawn, backend, receiver):
    gateway = await spawn(backend.store(), env=receiver.env, arguments=("--log-level", "debug"))
    await clash(gateway.alice, gateway.bob, "private-key", _meta=parent())
    backend.once("write_note", lambda _: failure("private"), lambda _: RpcError(-32603, "private"))
    await write(gateway.alice, "new", "private")
    await write(gateway.alice, "new", "private")
    await gateway.alice.call("private", _meta=parent(OTHER_TRACE))

    unknown, lost = await receiver.server_span(OTHER_TRACE), await receiver.server_span()
    assert lost.status.code == unknown.status.code == Status.STATUS_CODE_ERROR
    assert attributes(lost)["coherence.outcome"] == "conflict"
    assert attributes(lost)["error.type"] == "tool_error"
    assert [step.name for step in receiver.children(lost)] == ["lock wait", "lookup"]
    assert unknown.name == "tools/call"
    assert attributes(unknown)["rpc.response.status_code"] == "-32602"
    clients = (attributes(s) for s in receiver.spans if s.kind == Span.SPAN_KIND_CLIENT)
    assert {each.get("error.type") for each in clients} == {None, "tool_error", "-32603"}
    assert f"tools/call by bob on team: conflict trace_id={TRACE}" in gateway.log.read_text()
    for secret in ("private", "Friday", "Tuesday", "Sunday", token("alice")):
        assert secret.encode() not in receiver.raw + gateway.log.read_bytes()


async def test_the_standard_variables_apply_and_the_last_spans_leave_on_exit(
    spawn, backend, receiver
):
    env = receiver.env | {
        "OTEL_SERVICE_NAME": "memory-eu",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-key=collector-key",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    gateway = await spawn(backend.store(), env=env)
    await write(gateway.alice, "unsampled", "text", _meta=parent(OTHER_TRACE, "00"))
    await write(gateway.alice, "own trace", "text", _meta={"traceparent": 7})
    unsampled, own = (entry["traceId"] for entry in await gateway.journal())
    gateway.process.send_signal(signal.SIGTERM)
    assert await gateway.exited() == 0
    assert unsampled == OTHER_TRACE
    assert {span.trace_id.hex() for span in receiver.spans} == {own}
    assert receiver.resource["service.name"] == "memory-eu"
    assert receiver.headers["x-key"] == "collector-key"


async def test_several_exporters_and_other_propagators_apply(spawn, backend, receiver):
    chosen = {
        "OTEL_TRACES_EXPORTER": "otlp, Console,zipkin",
        "OTEL_PROPAGATORS": "b3multi,baggage,xray",
    }
    gateway = await spawn(backend.store(), env=receiver.env | chosen)
    b3 = {"X-B3-TraceId": TRACE, "X-B3-SpanId": PARENT, "X-B3-Sampled": "1", "Baggage": "team=a"}
    await gateway.alice.call("list_notes", _headers=b3 | parent(OTHER_TRACE))
    assert (await receiver.server_span()).parent_span_id.hex() == PARENT
    onward = backend.calls("list_notes")[0].params["_meta"]
    assert (onward["x-b3-traceid"], onward["baggage"]) == (TRACE, "team=a")
    assert "traceparent" not in onward
    await eventually(lambda: f'"trace_id": "0x{TRACE}"' in gateway.log.read_text())
    assert all(f"{name} is left out" in gateway.log.read_text() for name in ("zipkin", "xray"))


@pytest.mark.parametrize("collector", ["hangs", "is gone"])
async def test_no_write_and_no_exit_waits_for_a_dead_collector(spawn, backend, receiver, collector):
    receiver.answering.clear()
    # Whatever waited for an export would outlast the test. The queue overflows at once.
    env = receiver.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600", "OTEL_BSP_MAX_QUEUE_SIZE": "8"}
    env["OTEL_BSP_MAX_EXPORT_BATCH_SIZE"] = "8"
    if collector == "is gone":
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    gateway = await spawn(backend.store(), env=env)
    for number in range(20):
        assert (await update(gateway.alice, "plan", str(number))).outcome == "applied"
    gateway.process.send_signal(signal.SIGTERM)
    assert await gateway.exited() == 0
    log = gateway.log.read_text()
    assert "Traceback" not in log
    assert log.count("\n") < 12, log


async def test_without_an_exporter_nothing_is_imported_and_the_context_is_passed_on(spawn, backend):
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    arguments = ("--log-format", "json", "--log-level", "debug")
    gateway = await spawn(backend.store(), env=env, arguments=arguments)
    await write(gateway.alice, "plan", "Friday", _headers=parent())
    await write(gateway.alice, "void", "text", _headers=parent("0" * 32))
    assert backend.calls("write_note")[0].params["_meta"].items() >= parent().items()
    assert [entry.get("traceId") for entry in await gateway.journal()] == [TRACE, None]
    log = gateway.log.read_text()
    assert "gateway.telemetry.exporter" in log
    assert "opentelemetry" not in log
    lines = [json.loads(line) for line in log.splitlines() if not line.startswith("import time:")]
    assert [line.get("trace_id") for line in lines if "alice" in line["message"]] == [TRACE, None]


@pytest.mark.parametrize(
    ("env", "complains"),
    [
        ({"OTEL_SDK_DISABLED": "true"}, False),
        ({"OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, True),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "0", "OTEL_EXPORTER_OTLP_HEADERS": "Bearer my-key"}, True),
    ],
)
async def test_a_setting_that_cannot_be_used_turns_traces_off(receiver, env, complains):
    script = (
        "from gateway.telemetry import exporter, logs; logs.configure();"
        "print(exporter.tracer_from_environment().__name__)"
    )
    done = await run(sys.executable, "-c", script, env=receiver.env | env)
    assert done.stdout == "Trace\n", done.stderr
    assert ("traces are off" in done.stderr) == complains
    assert "my-key" not in done.stderr
