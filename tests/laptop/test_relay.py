"""`stdio --url`: what passes, and what the model is told when nothing does."""

import asyncio
import json
import sys

import pytest
from aiohttp import web

from gateway.config.load import load
from gateway.service.running import running
from tests.laptop.window import OLD
from tests.support.agent import MODERN
from tests.support.backend import result
from tests.support.certificates import issue
from tests.support.gateways import token, write_config
from tests.support.processes import cli, eventually, free_port, run

ALICE = {"COHERENCE_TOKEN": token("alice")}
eras = pytest.mark.parametrize("version", [OLD, MODERN])


@eras
async def test_calls_progress_and_cancellation_pass(version, window, serve, backend):
    gateway = await serve(backend.store())
    alice = await window("--url", gateway.url + "/mcp", env=ALICE, version=version)
    assert (await alice.call("write_note", name="n", text="é\n\u2028" * 2**18)).outcome == "applied"
    assert (await alice.call("read_note", name="n")).data["text"] == "é\n\u2028" * 2**18
    assert [entry["principal"] for entry in await gateway.journal()] == ["alice"]

    async def slow(seen):
        progress = {"progressToken": seen.params["_meta"]["progressToken"], "progress": 1}
        message = {"jsonrpc": "2.0", "method": "notifications/progress", "params": progress}
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(seen.http)
        await stream.write(f"data: {json.dumps(message)}\n\n".encode())
        await eventually(lambda: seen.http.transport is None)
        hung_up.set()
        return stream

    hung_up = asyncio.Event()
    backend.once("list_notes", slow)
    number = alice.begin("tools/call", {"name": "list_notes", "arguments": {}}, progressToken="p")
    assert (await alice.hear(method="notifications/progress"))["params"]["progressToken"] == "p"
    alice.send(method="notifications/cancelled", params={"requestId": number})
    await asyncio.wait_for(hung_up.wait(), 20)
    assert (await alice.call("list_notes")).data["names"] == ["n"]
    assert await alice.close() == 0
    assert number not in [each.get("id") for each in alice.heard]


async def test_an_argument_that_http_wants_as_a_header_is_sent_as_one(window, serve, backend):
    (tool,) = (each for each in backend.tools if each["name"] == "write_note")
    tool["inputSchema"]["properties"]["name"]["x-mcp-header"] = "Note"
    gateway = await serve(backend.store())
    alice = await window("--url", gateway.url, env=ALICE, version=MODERN)
    assert (await alice.call("write_note", name="é", text="1")).outcome == "applied"
    assert len(backend.calls("write_note")) == 1


async def test_two_windows_with_one_token_are_not_credited_with_each_others_reads(
    window, serve, backend
):
    gateway = await serve(backend.store(preconditions="remembered"))
    backend.notes["n"] = "0"
    first, second = [await window("--url", gateway.url, env=ALICE) for _ in range(2)]
    await first.call("read_note", name="n")
    assert (await second.call("write_note", name="n", text="2")).outcome == "precondition_required"
    assert (await first.call("write_note", name="n", text="1")).outcome == "applied"


async def test_a_wrong_token_is_explained_to_the_model(window, serve, backend):
    gateway = await serve(backend.store())
    stranger = await window("--url", gateway.url, env={"COHERENCE_TOKEN": "not-a-real-one"})
    (tool,) = (await stranger.tools()).values()
    refused = await stranger.call("write_note", name="n", text="1")
    assert (refused.outcome, refused.result["isError"]) == ("forbidden", True)
    for text in (tool["description"], refused.text):
        assert "token is not known" in text and "COHERENCE_TOKEN" in text
    assert "not-a-real-one" not in json.dumps(stranger.heard)


@eras
async def test_a_window_opened_before_its_gateway_gets_its_tools_by_itself(
    version, window, backend, tmp_path
):
    address = f"127.0.0.1:{free_port()}"
    config = load(write_config(tmp_path / "g.yaml", {"team": backend.store()}, listen=address))
    alice = await window("--url", f"http://{address}/mcp", env=ALICE, version=version)
    assert alice.greeting["capabilities"]["tools"]["listChanged"]
    if version == MODERN:
        alice.begin("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    (stand_in,) = await alice.tools()
    assert f"http://{address}/mcp could not be reached" in (await alice.call(stand_in)).text
    async with running(config):
        await alice.hear(method="notifications/tools/list_changed")
        assert "write_note" in await alice.tools()
        assert "answers again" in (await alice.call(stand_in)).text
    assert "could not be reached" in (await alice.request("tools/list")).error["message"]
    assert (await alice.call("write_note", name="n", text="1")).outcome == "unavailable"
    async with running(config):
        assert (await alice.call("write_note", name="n", text="1")).outcome == "applied"


async def test_a_call_that_may_have_arrived_is_unknown_and_is_sent_once(window, backend):
    def hang_up(seen):
        seen.http.transport.abort()
        return result({})

    alice = await window("--url", backend.url, version=MODERN)
    replies = {
        "unknown": [
            hang_up,
            lambda _: web.Response(status=502),
            lambda _: web.Response(text="<p>"),
        ],
        "unavailable": [lambda _: web.Response(status=404)],
    }
    for outcome, faults in replies.items():
        for fault in faults:
            backend.seen.clear()
            backend.once("write_note", fault)
            assert (await alice.call("write_note", name="n", text="1")).outcome == outcome
            assert len(backend.seen) == 1
    backend.once("tools/list", hang_up)
    assert "write_note" in await alice.tools()


async def test_a_token_goes_only_to_a_certificate_that_is_trusted(window, serve, backend, tmp_path):
    gateway = await serve(backend.store(), tls=(files := issue(tmp_path, "front")))
    wary = await window("--url", gateway.url, env=ALICE)
    assert "SSL_CERT_FILE" in (await wary.call("list_notes")).text
    told = await window("--url", gateway.url, env=ALICE | {"SSL_CERT_FILE": files["cert"]})
    assert (await told.call("list_notes")).data["names"] == []


async def test_bad_lines_are_answered_and_the_last_call_is_not_cut_off(serve, backend):
    gateway = await serve(backend.store())
    call = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "list_notes"}}
    bad = ["{", "[]", "[" * 10**5, '{"id": 1}', "x" * (2**26 + 9)]
    ignored = ["", '{"jsonrpc": "2.0", "id": 2, "result": {}}', '{"method": "notifications/x"}']
    lines = "\r\n".join([*bad, *ignored, "\ufeff" + json.dumps(call)])
    done = await cli("stdio", "--url", gateway.url, stdin=lines, env=ALICE)
    *errors, answer = map(json.loads, done.stdout.splitlines())
    assert [each["error"]["code"] for each in errors] == [-32700, -32600, -32700, -32600, -32600]
    assert (done.returncode, answer["result"]["structuredContent"]["names"]) == (0, [])


@pytest.mark.parametrize(
    ("arguments", "env", "why"),
    [
        ([], {}, "give either"),
        (["--url", "host:80"], {}, "such as https://"),
        (["--url", "http://a:b@127.0.0.1"], {}, "not in --url"),
        (["--url", "http://127.0.0.1"], {"COHERENCE_TOKEN": "a\r\nX: y"}, "the token alone"),
        (["--", "no-such-program"], {}, "there is no program `no-such-program`"),
    ],
)
async def test_a_bad_entry_is_refused_on_stderr(arguments, env, why):
    done = await cli("stdio", *arguments, env=env)
    assert (done.returncode, done.stdout, why in done.stderr) == (1, "", True)


async def test_the_relay_imports_nothing_heavy():
    done = await run(sys.executable, "-X", "importtime", "-m", "gateway", "stdio", "--help")
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "gateway.laptop.relay.relay" in imported
    assert not imported & {"aiohttp", "pydantic", "cel_expr_python", "yaml", "cryptography"}
