"""The pack mcp-memory-libsql, on the real server."""

import sqlite3
from contextlib import closing

import pytest

from tests.policies.probing import assert_names_every_tool, probe
from tests.support.processes import NPM_BIN


def entity(name, *observations):
    return {"name": name, "entityType": "fact", "observations": list(observations or ["x"])}


def observations(directory):
    with closing(sqlite3.connect(directory / "memory.db")) as database:
        return database.execute("SELECT entity_name, content FROM observations").fetchall()


@pytest.fixture
def store(tmp_path):
    env = {"LIBSQL_URL": f"file:{tmp_path}/memory.db"}
    return {"command": [NPM_BIN / "mcp-memory-libsql"], "env": env, "policy": "mcp-memory-libsql"}


@pytest.fixture
async def gateway(serve, store):
    return await serve(store)


async def test_the_probe_passes_beside_a_live_gateway_and_leaves_no_trace(gateway, store, tmp_path):
    await gateway.alice.call("create_entities", entities=[entity("Deploy", "Friday")])
    direct, left = await probe(tmp_path, store)
    assert (direct["a"]["winner"], direct["a"]["told"]) == ("second", False)
    assert (left, observations(tmp_path)) == ([], [("Deploy", "Friday")])
    assert await gateway.outcomes() == ["applied"]


async def test_no_spelling_of_a_name_replaces_an_entity_unread(gateway, tmp_path):
    await assert_names_every_tool(gateway)
    await gateway.alice.call("create_entities", entities=[entity("Deploy", "Friday")])
    outcomes = [
        (await gateway.bob.call("create_entities", entities=[entity(name)])).outcome
        for name in ("Deploy", " Deploy", "Deploy\u00a0", "Dep\u200bloy", "Deploy\n")
    ]
    assert outcomes == ["precondition_required"] + ["invalid"] * 4
    assert observations(tmp_path) == [("Deploy", "Friday")]


async def test_a_full_page_of_search_results_does_not_prove_a_name_absent(gateway):
    many = [entity(f"Deploy {number}") for number in range(50)]
    assert (await gateway.alice.call("create_entities", entities=many)).outcome == "applied"
    hidden = await gateway.alice.call("create_entities", entities=[entity("Deploy")])
    assert hidden.outcome == "failed"


async def test_relations_are_items(gateway):
    alice, relation = gateway.alice, {"source": "A", "target": "B", "type": "knows"}
    await alice.call("create_entities", entities=[entity("A"), entity("B")])
    made = await alice.call("create_relations", relations=[relation])
    assert (await alice.call("create_relations", relations=[relation])).report["reason"] == "exists"
    assert made.report["items"][0] in (await alice.call("read_graph")).report["items"]
    deleted = await alice.call("delete_relation", **relation, if_match=made.revision)
    assert deleted.outcome == "applied"
