"""Notifications as they are produced, and what hanging up means in each era."""

import asyncio
from contextlib import aclosing

import pytest

from gateway.front import stream
from tests.support.agent import MODERN, Agent
from tests.support.processes import eventually, free_port
from tests.upstream.handlers import OK, answer, event, progress, streaming

CALL = {"name": "list_notes", "arguments": {}}
TOKEN = {"progressToken": "mine"}
OLD = "2025-11-25"

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
    uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {url}; }} }}
}}
"""


@pytest.fixture
async def gateway(serve, backend):
    return await serve(backend.store(policy="none"))


@pytest.fixture
def release(backend):
    """The next call reports progress, and answers once this is set."""
    backend.once("list_notes", streaming(progress, released := asyncio.Event(), answer))
    return released


async def hears_progress_before_the_answer_exists(agent, release):
    async with asyncio.timeout(20), aclosing(agent.stream("tools/call", CALL, meta=TOKEN)) as heard:
        assert (await anext(heard))["params"] == TOKEN | {"progress": 1}
        release.set()
        assert (await anext(heard))["result"]["structuredContent"] == {"ok": True}


@pytest.mark.parametrize("version", [MODERN, OLD])
async def test_progress_arrives_as_it_is_produced(gateway, release, version):
    await hears_progress_before_the_answer_exists(gateway.agent(version=version), release)


async def test_an_nginx_with_its_defaults_holds_nothing_back(gateway, release, processes, tmp_path):
    port, config = free_port(), tmp_path / "nginx.conf"
    config.write_text(NGINX.format(port=port, url=gateway.url))
    processes.start("nginx", "-p", tmp_path, "-c", config, port=port)
    agent = Agent(gateway.http, f"http://127.0.0.1:{port}/mcp", gateway.alice.token)
    await hears_progress_before_the_answer_exists(agent, release)


async def test_a_stream_that_the_backend_drops_still_ends_with_an_answer(gateway, backend):
    backend.once("list_notes", streaming(progress))
    reply = await gateway.alice.request("tools/call", CALL, meta=TOKEN)
    assert len(reply.notifications) == 1 and reply.error["code"] == -31004


async def test_a_caller_hears_only_the_notifications_that_it_asked_for(gateway, backend):
    notices = [
        ("notifications/message", {"level": "debug"}),
        ("notifications/message", {"level": "error"}),
        ("notifications/progress", {"progressToken": "another's"}),
        ("notifications/resources/updated", {"uri": "note://another's"}),
        ("notifications/novel", {"a": 1}),
    ]
    backend.always["list_notes"] = streaming(
        *(event(method=m, params=p) for m, p in notices), answer
    )

    async def heard(**options):
        reply = await gateway.alice.request("tools/call", CALL, **options)
        assert reply.result == OK
        return [(each["method"], each["params"]) for each in reply.notifications]

    warnings = TOKEN | {"io.modelcontextprotocol/logLevel": "warning"}
    assert await heard(meta=warnings) == [notices[1], notices[4]]
    assert await heard() == [notices[4]]
    assert await heard(meta=warnings, headers={"Accept": "application/json"}) == []


def hung_up(backend):
    return backend.calls("list_notes")[0].http.transport is None


async def test_a_modern_client_cancels_by_hanging_up(gateway, backend, release):
    async with aclosing(gateway.alice.stream("tools/call", CALL, meta=TOKEN)) as heard:
        await anext(heard)
    await eventually(lambda: hung_up(backend))


async def test_an_old_client_that_hangs_up_cancels_nothing(gateway, backend, release):
    async with aclosing(gateway.agent(version=OLD).stream("tools/call", CALL, meta=TOKEN)) as heard:
        await anext(heard)
    await asyncio.sleep(0.3)
    assert not hung_up(backend) and gateway.service.runtime.in_flight == 1
    release.set()
    await eventually(lambda: gateway.service.runtime.in_flight == 0)


async def test_an_old_client_cancels_its_own_request_and_not_anothers(gateway, backend, release):
    async def cancel(agent):
        body, headers = agent.compose("notifications/cancelled", {"requestId": 7})
        del body["id"]
        assert (await agent.post(body, headers)).status == 202

    alice = gateway.agent(version=OLD)
    async with aclosing(alice.stream("tools/call", CALL, meta=TOKEN, id=7)) as heard:
        await anext(heard)
        await cancel(gateway.agent("bob", version=OLD))
        await asyncio.sleep(0.1)
        assert not hung_up(backend)
        await cancel(alice)
        assert (await anext(heard))["error"]["code"] == -31008
    await eventually(lambda: hung_up(backend))


async def test_a_client_that_does_not_read_loses_notifications_and_holds_nobody_up(
    gateway, backend, monkeypatch
):
    monkeypatch.setattr(stream, "_MOST_BACKLOG", 100_000)
    flood = [event(method="notifications/novel", params={"a": "x" * 100_000})] * 300
    sent = asyncio.Event()
    backend.once("list_notes", streaming(*flood, lambda seen: sent.set() or answer(seen)))
    body, headers = gateway.alice.compose("tools/call", CALL)
    async with gateway.http.post(gateway.alice.url, json=body, headers=headers) as unread:
        await asyncio.wait_for(sent.wait(), 20)
        assert (await gateway.bob.call("list_notes")).data == {"names": []}
        *notices, last = (await unread.read()).strip().split(b"\n\n")
    assert 0 < len(notices) < len(flood) and b'"result"' in last
