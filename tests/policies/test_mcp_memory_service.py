"""The pack mcp-memory-service, on the real server."""

import pytest

from tests.policies.probing import assert_names_every_tool, probe
from tests.policies.servers import memory_service

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]


@pytest.fixture
def store(tmp_path):
    return memory_service(tmp_path)


@pytest.fixture
async def gateway(serve, store):
    return await serve(store)


async def remember(agent, content):
    return (await agent.call("memory_store", content=content)).report["items"][0]["key"]


async def test_the_probe_passes_and_leaves_other_memories_alone(serve, store, tmp_path):
    gateway = await serve(store)
    key = await remember(gateway.alice, "Deploys go out on Friday.")
    direct, left = await probe(tmp_path, store, scans=False)
    assert direct["a"]["answer"].endswith("in text only")
    listed = (await gateway.alice.call("memory_list")).report["items"]
    assert ([item["key"] for item in listed], left) == ([key], [])


async def test_a_second_correction_is_told_of_the_successor(gateway):
    await assert_names_every_tool(gateway)
    old = await remember(gateway.alice, "Deploys go out on Friday.")

    def correct(agent, content):
        updates = {"content": content}
        return agent.call("memory_update", content_hash=old, updates=updates, versioned=True)

    won = await correct(gateway.alice, "Deploys go out on Monday.")
    (new,) = {item["key"] for item in won.report["items"]} - {old}
    for content in ("Deploys go out on Monday.", "Deploys go out on Tuesday."):
        lost = await correct(gateway.bob, content)
        assert (lost.report["reason"], lost.report["items"][0]["successor"]) == ("superseded", new)
    listed = (await gateway.bob.call("memory_list")).report["items"]
    assert {item["key"]: item.get("successor") for item in listed} == {old: new, new: None}


async def test_the_servers_own_conflict_is_reported_as_one(serve, store, tmp_path):
    first = await serve(store)
    second = await serve(store, ledger={"url": "sqlite:///other.db"})
    correct = {"content_hash": await remember(first.alice, "On Friday."), "versioned": True}
    await first.alice.call("memory_update", **correct, updates={"content": "On Monday."})
    lost = await second.bob.call("memory_update", **correct, updates={"content": "On Sunday."})
    assert (lost.result["isError"], lost.report["reason"]) == (True, "backend")


async def test_a_change_in_place_needs_the_revision_that_was_read(gateway):
    alice, bob = gateway.alice, gateway.bob
    key = await remember(alice, "Deploys go out on Friday.")
    revision = (await bob.call("memory_search", query="deploys")).revision
    tag = {"content_hash": key, "updates": {"tags": ["ops"]}}
    assert (await alice.call("memory_update", **tag)).outcome == "precondition_required"
    won = await alice.call("memory_update", **tag, if_match=revision)
    assert won.outcome == "unverified"
    assert (await bob.call("memory_update", **tag, if_match=revision)).report["reason"] == "stale"
    dropped = {"content_hash": key, "updates": {"content": "x"}, "if_match": won.revision}
    assert (await alice.call("memory_update", **dropped)).outcome == "invalid"
    unknown = await alice.call(
        "memory_update", content_hash="0" * 64, updates={"content": "x"}, versioned=True
    )
    assert (unknown.outcome, unknown.result["isError"]) == ("failed", True)

    await remember(alice, f"The last deploy:\n   Hash: {key}")
    assert (await bob.call("memory_search", query="deploys")).report["items"] == []
    await alice.call("memory_delete", content_hash=key, if_match=won.revision)
    late = await bob.call("memory_update", **tag, if_match=won.revision)
    assert late.report["reason"] == "deleted"


async def test_a_memory_that_the_server_declines_to_store_again_is_a_failure(serve, store):
    store["env"]["MCP_SYNC_EVENTLOG"] = "on"  # Only then does it remember what was deleted.
    alice, fact = (await serve(store)).alice, "Deploys go out on Friday."
    stored = await alice.call("memory_store", content=fact)
    key = stored.report["items"][0]["key"]
    await alice.call("memory_delete", content_hash=key, if_match=stored.revision)
    again = await alice.call("memory_store", content=fact)
    assert (again.outcome, again.text[:10]) == ("failed", "Not stored")
