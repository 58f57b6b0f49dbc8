"""What every client era gets from every transport and era of backend, on the official SDKs."""

import asyncio
import sys
from contextlib import aclosing

import pytest

from tests.support.agent import MODERN
from tests.support.processes import PYTHON_WITH_MCP_1, ROOT, Processes, eventually, free_port

LEGACY = [PYTHON_WITH_MCP_1, ROOT / "tests/servers/legacy.py"]
EVERYTHING = [sys.executable, "-m", "tests.servers.everything"]
CLIENTS = (MODERN, "2025-11-25", "2025-06-18", "2025-03-26")
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
OLD_BACKENDS = [
    ("http", "2025-11-25"),
    ("http", "2025-03-26"),
    ("sse", "2024-11-05"),
    ("stdio", "2025-06-18"),
]


def start_old(processes, transport, version, port):
    command = [*LEGACY, "--transport", transport, "--version", version]
    if transport == "stdio":
        return {"command": command, "policy": "none"}
    processes.start(*command, "--port", port, port=port)
    path = "sse" if transport == "sse" else "mcp"
    return {"url": f"http://127.0.0.1:{port}/{path}", "policy": "none"}


def start_modern(processes, transport):
    if transport == "stdio":
        command = [*EVERYTHING, "--stdio"]
        return {"command": command, "env": {"PYTHONPATH": str(ROOT)}, "policy": "none"}
    port = free_port()
    processes.start(*EVERYTHING, "--port", port, port=port)
    return {"url": f"http://127.0.0.1:{port}/mcp", "policy": "none"}


async def check_any_backend(agent, *, counting, prompt, resource):
    """`counting` is a call that reports progress three times."""
    modern = agent.version == MODERN
    if modern:
        hello = (await agent.request("server/discover")).result
        assert set(CLIENTS) <= set(hello["supportedVersions"])
    else:
        reply = await agent.request("initialize", {"protocolVersion": agent.version})
        hello = reply.result
        assert hello["protocolVersion"] == agent.version and hello["serverInfo"]["name"]
        assert "Mcp-Session-Id" not in reply.headers
        assert (await agent.request("ping")).result == {}
    assert hello["instructions"] and {"tools", "prompts", "resources"} <= set(hello["capabilities"])

    cacheable = {
        "tools": await agent.request("tools/list"),
        "prompts": await agent.request("prompts/list"),
        "resources": await agent.request("resources/list"),
        "resourceTemplates": await agent.request("resources/templates/list"),
        "contents": await agent.request("resources/read", {"uri": resource}),
    }
    hints = {"resultType", "ttlMs", "cacheScope"}
    for field, reply in cacheable.items():
        assert reply.result[field]
        assert hints & reply.result.keys() == (hints if modern else set())

    counted = await agent.request("tools/call", counting, meta={"progressToken": "mine"})
    progress = [n["params"] for n in counted.notifications if n["method"].endswith("progress")]
    assert [each["progressToken"] for each in progress] == ["mine"] * 3
    assert counted.result.get("resultType") == ("complete" if modern else None)

    assert (await agent.request("prompts/get", prompt)).result["messages"]
    ref = {"type": "ref/prompt", "name": prompt["name"]}
    asked = {"ref": ref, "argument": {"name": "name", "value": ""}}
    assert "values" in (await agent.request("completion/complete", asked)).result["completion"]
    missing = await agent.request("resources/read", {"uri": "note://missing"})
    assert missing.error["code"] == (-32602 if modern else -32002)
    assert modern or missing.status == 200


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_a_modern_backend_serves_every_client(serve, processes, transport):
    gateway = await serve(start_modern(processes, transport))
    assert (await gateway.api("stores"))["stores"][0]["protocolVersion"] == MODERN
    for version in CLIENTS:
        await check_any_backend(
            gateway.agent(version=version),
            counting={"name": "test_tool_with_progress"},
            prompt={"name": "test_simple_prompt"},
            resource="test://static-text",
        )

    wanted = {"notifications": {"toolsListChanged": True}}
    async with aclosing(gateway.bob.stream("subscriptions/listen", wanted)) as changes:
        assert (await anext(changes))["params"]["notifications"] == wanted["notifications"]
        await gateway.alice.call("test_trigger_tool_change")
        assert (await anext(changes))["method"] == "notifications/tools/list_changed"

    for tool in ("test_input_required_result_elicitation", "test_missing_capability"):
        reply = await gateway.agent(version="2025-11-25").call(tool)
        assert (reply.status, reply.error["code"]) == (200, -31006)


@pytest.mark.parametrize(("transport", "version"), OLD_BACKENDS)
async def test_an_old_backend_serves_every_client(serve, processes, transport, version):
    gateway = await serve(start_old(processes, transport, version, free_port()))
    alice = gateway.alice
    assert (await gateway.api("stores"))["stores"][0]["protocolVersion"] == version
    for client in CLIENTS:
        await check_any_backend(
            gateway.agent(version=client),
            counting={"name": "count", "arguments": {"n": 3}},
            prompt={"name": "greet", "arguments": {"name": "alice"}},
            resource="note://item/7",
        )

    # Only Streamable HTTP shows whose request a log message belongs to.
    for level, heard in (("info", transport == "http"), ("error", False)):
        assert (
            len((await alice.call("count", n=0, _meta={LOG_LEVEL: level})).notifications) == heard
        )

    asked = await alice.call("ask")
    assert asked.result["isError"] and "cannot pass a server's request" in asked.text

    wanted = {"toolsListChanged": True, "resourceSubscriptions": ["note://one"]}
    listen = gateway.bob.stream("subscriptions/listen", {"notifications": wanted})
    async with aclosing(listen) as changes:
        assert (await anext(changes))["params"]["notifications"] == wanted
        if transport == "http":  # A request that it may not parse must not end the session.
            await alice.request("tools/call", {"name": "echo", "arguments": {}, "\ud800": 1})
        await alice.call("grow")
        assert (await anext(changes))["method"] == "notifications/tools/list_changed"
        assert "grown" in await gateway.bob.tools()
        assert (await alice.call("touch")).text == "notified"
        assert (await anext(changes))["params"]["uri"] == "note://one"

    async def says(tool, text):
        return (await alice.call(tool)).text == text

    await eventually(lambda: says("touch", "not subscribed"))

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(alice.call("sleep", seconds=25), 0.5)
    await eventually(lambda: says("cancelled", "1"))


@pytest.mark.parametrize("transport", ["http", "sse"])
async def test_a_backend_that_dies_fails_its_call_and_is_used_again_when_back(serve, transport):
    port = free_port()
    with Processes() as first:
        gateway = await serve(start_old(first, transport, "2025-11-25", port))
        call = asyncio.create_task(gateway.alice.call("sleep", seconds=25))
        await asyncio.sleep(0.3)
    assert (await call).error["code"] in (-31003, -31004)
    assert (await gateway.alice.call("echo", text="lost")).error["code"] == -31003
    assert await gateway.status("/readyz") == 503
    with Processes() as second:
        start_old(second, transport, "2025-11-25", port)
        assert (await gateway.alice.call("echo", text="back")).text == "back"
        assert await gateway.status("/readyz") == 200
