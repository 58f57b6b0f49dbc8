"""`per_principal`: a memory for each principal, beside the shared one."""

import asyncio
import os
import signal
from contextlib import suppress

import aiohttp

from gateway.config import private
from gateway.config.load import load
from gateway.operations import actions
from gateway.stores.private import registry as private_stores
from gateway.upstream.children import Life, state
from tests.support.gateways import EVERYTHING, server_filesystem, token_entry, write_config
from tests.support.processes import eventually
from tests.upstream.kit import SCRIPTED


def scripted(**more):
    """Its notes last as long as its process, and a write takes 0.7 s."""
    own = {"per_principal": True, "cwd": "homes/{principal}", "env": {"OWNER": "{principal}"}}
    return {"command": SCRIPTED, "policy": "demo", "prefix": "my_", "contained": True} | own | more


def running(gateway):
    return {store.name: store.upstream.child for store in gateway.service.runtime.private.awake()}


async def test_each_principal_has_a_memory_that_no_other_can_read(serve, tmp_path, any_ledger):
    shared = server_filesystem(tmp_path / "team", shared=True)
    root = f"{tmp_path}/homes/{{principal}}"
    mine = shared | {"command": [shared["command"][0], root], "vars": {"root": root}}
    names = ["alice", "Alice", "../team"]
    gateway = await serve(
        {"team": shared, "mine": mine | {"per_principal": True, "prefix": "my_"}},
        auth={"tokens": [token_entry(name) for name in names]},
        ledger=any_ledger,
    )
    assert (await gateway.alice.call("write_file", path="a.md", content="all")).outcome == "applied"
    assert running(gateway) == {}

    agents = {name: gateway.agent(name) for name in names}
    writes = (agent.call("my_write_file", path="a.md", content=n) for n, agent in agents.items())
    assert [reply.outcome for reply in await asyncio.gather(*writes)] == ["applied"] * 3
    for name, agent in agents.items():
        assert (await agent.call("my_read_text_file", path="a.md")).data["content"] == name
        assert (tmp_path / "homes" / private.segment(name) / "a.md").read_text() == name
    assert (tmp_path / "team/a.md").read_text() == "all"
    peek = await agents["Alice"].call("my_read_text_file", path=f"{tmp_path}/homes/alice/a.md")
    assert peek.result["isError"]
    assert {"write_file", "my_write_file"} <= (await gateway.alice.tools()).keys()

    assert [entry["principal"] for entry in await gateway.journal(store="mine/alice")] == ["alice"]
    assert await gateway.metric("coherence_writes_total", store="mine", outcome="applied") == 3
    assert "alice" not in (await gateway.metrics_text()).lower()


async def test_an_idle_one_is_stopped_though_its_client_listens_and_lists(serve, monkeypatch):
    monkeypatch.setattr(private_stores, "IDLE_CHECK_SECONDS", 0.02)
    gateway = await serve({"mine": scripted(timeouts={"idle": 0.3})})
    assert await gateway.status("/readyz") == 200
    wanted = {"notifications": {"toolsListChanged": True}}
    changes = gateway.alice.stream("subscriptions/listen", wanted)
    assert (await anext(changes))["method"].endswith("acknowledged")
    assert (await gateway.alice.call("my_write_note", name="a", text="1")).outcome == "applied"
    child = running(gateway)["mine/alice"]
    await eventually(lambda: not running(gateway))
    assert state(child) is Life.GONE
    assert "my_read_note" in await gateway.alice.tools() and not running(gateway)
    assert (await gateway.alice.call("my_read_note", name="a")).outcome == "read"
    await changes.aclose()


async def test_no_more_run_at_once_than_the_limit_and_none_is_stopped_under_a_write(serve):
    gateway = await serve({"mine": scripted()}, limits={"private_stores": 2})
    agents = [gateway.agent(f"agent{number}") for number in range(5)]
    writes = asyncio.gather(*(each.call("my_write_note", name="a", text="1") for each in agents))
    seen = set()
    while not writes.done():
        seen.update(filter(None, running(gateway).values()))
        assert sum(state(child) is not Life.GONE for child in seen) <= 2
        await asyncio.sleep(0.01)
    assert [reply.outcome for reply in await writes] == ["applied"] * 5 and len(seen) == 5


async def test_a_caller_that_finds_no_room_is_told_so(serve, tmp_path):
    gateway = await serve({"mine": scripted(timeouts={"lock": 0.1})}, limits={"private_stores": 1})
    await gateway.alice.tools()
    server = int(running(gateway)["mine/alice"].split("/")[1])
    os.kill(server, signal.SIGSTOP)
    held = asyncio.create_task(gateway.alice.call("my_read_note", name="a"))
    await eventually(lambda: not gateway.service.runtime.store("mine/alice").lifecycle.idle)
    refused = await gateway.bob.call("my_read_note", name="a")
    assert refused.outcome == "unavailable" and "limits.private_stores" in refused.text
    os.kill(server, signal.SIGCONT)
    assert (await held).outcome == "read"


async def test_nothing_is_started_for_a_caller_without_a_grant_or_suspended(serve, tmp_path):
    access = [EVERYTHING[0] | {"who": ["alice", "bob"]}]
    gateway = await serve({"mine": scripted(access=access)})
    changes = gateway.bob.stream("subscriptions/listen", {"notifications": {}})
    await anext(changes)
    await actions.suspend(gateway.service.runtime, "operator", "bob", True)
    assert ["result" in message async for message in changes] == [True]
    again = await gateway.bob.request("subscriptions/listen", {"notifications": {}})
    assert "suspended" in again.error["message"]
    for agent, why in ((gateway.bob, "suspended"), (gateway.carol, "lacks the right")):
        refused = await agent.call("my_read_note", name="a")
        assert refused.outcome == "forbidden" and why in refused.text
        assert await agent.tools() == {}
    assert not (tmp_path / "homes").exists()


async def test_a_name_cannot_make_a_private_store_the_shared_one(serve):
    shared = {"command": SCRIPTED, "policy": "demo", "env": {"OWNER": "bob"}}
    gateway = await serve({"team": shared, "mine": scripted(cwd=".")})
    assert "same memory" in (await gateway.bob.call("my_read_note", name="a")).text
    assert (await gateway.alice.call("my_read_note", name="a")).outcome == "read"


async def test_a_reload_keeps_the_server_or_lets_its_write_end_first(serve, tmp_path):
    gateway = await serve({"mine": scripted()})

    async def reload(stores):
        await gateway.service.runtime.apply(load(write_config(gateway.config, stores)))

    await gateway.alice.tools()
    before = running(gateway)
    await reload({"mine": scripted(read_only=True)})
    assert (await gateway.alice.call("my_write_note", name="a", text="1")).outcome == "forbidden"
    await reload({"mine": scripted()})
    write = asyncio.create_task(gateway.alice.call("my_write_note", name="a", text="1"))
    await eventually((tmp_path / "homes/alice/writing").exists)
    assert running(gateway) == before

    await reload({"renamed": scripted()})
    assert (await gateway.alice.call("my_read_note", name="a")).outcome == "read"
    assert await gateway.outcomes(store="mine/alice") == ["forbidden", "applied"]
    assert (await write).outcome == "applied"
    await eventually(lambda: list(running(gateway)) == ["renamed/alice"])
    assert state(before["mine/alice"]) is Life.GONE


async def test_a_dead_gateways_write_gets_its_outcome_though_nobody_calls(spawn, backend):
    store = backend.store(url=backend.url + "/{principal}", timeouts={"write": 1, "settle": 0})
    gateway = await spawn({"mine": store | {"per_principal": True}})

    def crash(seen):
        assert seen.http.path == "/mcp/alice"
        gateway.process.kill()

    backend.once("write_note", crash)
    with suppress(aiohttp.ClientError):
        await gateway.alice.call("write_note", name="a", text="1")
    await asyncio.gather(gateway.exited(), asyncio.sleep(1))
    await gateway.start()
    (entry,) = await eventually(lambda: gateway.journal(store="mine/alice"))
    assert entry["outcome"] == "unknown" and entry["after"]["a"]


async def test_the_history_of_a_sleeping_one_is_pruned_by_its_familys_settings(
    serve, backend, monkeypatch
):
    monkeypatch.setattr("gateway.stores.runtime._PRUNE_SECONDS", 0.05)
    store = backend.store(url=backend.url + "/{principal}", per_principal=True)
    gateway = await serve({"mine": store | {"history": {}}})
    runtime = gateway.service.runtime
    revision = (await gateway.alice.call("write_note", name="a", text="1")).revision

    async def is_kept():
        return (await runtime.ledger.versions("mine/alice", [("a", revision)]))[0] is not None

    async def is_gone():
        return not await is_kept()

    assert await is_kept()
    await eventually(runtime.store("mine/alice").lifecycle.rest)
    await runtime.apply(load(write_config(gateway.config, {"mine": store})))
    await eventually(is_gone)
