"""Any field, from a client or from a backend, may hold a value of the wrong kind."""

import logging

import pytest

from gateway.wire.messages import RpcError
from tests.support.agent import META, MODERN
from tests.support.backend import Backend, result
from tests.upstream.handlers import answer, event, offer, streaming

ODD = (None, True, -1.5, 10**400, "\ud800\n", [{}], {"a": []})
TRACED = {"progressToken": 1, "traceparent": "", "io.modelcontextprotocol/logLevel": "info"}
REQUESTS = {
    "initialize": {"protocolVersion": "2025-11-25"},
    "tools/list": {"cursor": ""},
    "tools/call": {"name": "read_note", "arguments": {"name": "a"}, "requestState": None},
    "resources/read": {"uri": "a:b"},
    "completion/complete": {"ref": {"type": "ref/prompt", "name": "p"}},
    "subscriptions/listen": {"notifications": {"resourceSubscriptions": ["a:b"]}},
}
HINTS = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
TOOL = {"name": "delete_note", "description": "", "inputSchema": SCHEMA, "outputSchema": SCHEMA}
HELLO = {
    "supportedVersions": [MODERN],
    "capabilities": {"tools": {}, "resources": {}, "extensions": {}},
    "instructions": "",
    "_meta": {"io.modelcontextprotocol/serverInfo": {}},
}


def variants(value):
    """Copies of `value`, each with one part replaced."""
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    for key, part in parts:
        for odd in (*ODD, *(variants(part) if isinstance(part, (dict, list)) else ())):
            copy = value.copy()
            copy[key] = odd
            yield copy


@pytest.fixture(params=["none", "demo"])
async def gateway(request, serve, backend, caplog):
    offer(backend, ttl=0, resources=[{"uri": "a:b"}], prompts=[{"name": "p"}])
    backend.always["read_note"] = lambda _: result({"text": "b"})
    other = await Backend().start()
    yield await serve(
        {"team": backend.store(policy=request.param), "ops": other.store(prefix="o_")}
    )
    await other.stop()
    faults = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR]
    assert not faults


def answered(reply):
    return reply.status < 500 and reply.messages[-1].keys() & {"result", "error"}


async def test_no_request_makes_the_gateway_fail(gateway):
    for agent in (gateway.alice, gateway.agent(version="2025-11-25")):
        for method, params in REQUESTS.items():
            body, headers = agent.compose(method, params)
            if method == "tools/call":
                body["params"]["_meta"] = TRACED | (META if agent.version == MODERN else {})
            for odd in variants(body["params"]):
                assert answered(await agent.post(body | {"params": odd}, headers)), odd


async def test_no_result_makes_the_gateway_fail(gateway, backend):
    upstream = gateway.service.runtime.stores["team"].upstream
    agents = gateway.alice, gateway.agent(version="2025-11-25")
    contents = HINTS | {"contents": [], "requestState": ""}
    for name, good, request in (
        ("read_note", result({"text": "b"}, _meta={}, isError=False), "tools/call"),
        ("resources/read", contents, "resources/read"),
        ("tools/list", HINTS | {"tools": [TOOL], "nextCursor": None}, "tools/list"),
        ("server/discover", HELLO | HINTS, "initialize"),
    ):
        for odd in variants(good):
            backend.always[name] = lambda _, odd=odd: odd
            upstream.catalogue.expire()
            await (await upstream.connection(20)).check(20)
            params = REQUESTS[request] if request != "tools/list" else {}
            for agent in agents:
                modern = request == "initialize" and agent.version == MODERN
                reply = await agent.request("server/discover" if modern else request, params)
                assert answered(reply), odd


async def test_no_notification_or_error_makes_the_gateway_fail(gateway, backend):
    params = {"level": "info", "progressToken": 1, "notifications": {"a": ["b"]}, "_meta": {}}
    kinds = ("message", "progress", "subscriptions/acknowledged", "resources/updated")
    for odd in variants({"params": params}):
        events = (event(method=f"notifications/{kind}", **odd) for kind in kinds)
        backend.always["read_note"] = backend.always["subscriptions/listen"] = streaming(
            *events, answer
        )
        for method in ("tools/call", "subscriptions/listen"):
            assert answered(await gateway.alice.request(method, REQUESTS[method], meta=TRACED)), odd
    for odd in variants({"code": -32000, "message": "", "data": {}}):
        error = RpcError(-32000, "")
        error.body = odd
        backend.once("read_note", lambda _, error=error: error)
        assert answered(await gateway.alice.request("tools/call", REQUESTS["tools/call"])), odd
