"""The pack mcp-memory-libsql, on the real server."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.policies.probing import SHORT_AND_WHOLE, assert_names_every_tool, calls_sent, probe
from tests.policies.servers import libsql, revisions
from tests.support.operator import revert


def entity(name, *observations):
    return {"name": name, "entityType": "fact", "observations": list(observations or ["x"])}


def observations(directory):
    with closing(sqlite3.connect(directory / "memory.db")) as database:
        return database.execute("SELECT entity_name, content FROM observations").fetchall()


@pytest.fixture
def store(tmp_path):
    return libsql(tmp_path)


@pytest.fixture
async def gateway(serve, store):
    return await serve(store)


@SHORT_AND_WHOLE
async def test_the_probe_passes_beside_a_live_gateway_and_leaves_no_trace(
    gateway, store, tmp_path, writes
):
    await gateway.alice.call("create_entities", entities=[entity("Deploy", "Friday")])
    direct, left = await probe(tmp_path, store, writes, scans=False)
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


async def test_what_the_server_tidies_is_applied_and_nothing_is_stored_cut_short(gateway, tmp_path):
    alice, padded = gateway.alice, [{"source": "A", "target": "A", "type": " knows "}]
    made = await alice.call("create_entities", entities=[entity("A", "a\n\n\nb", "👩‍💻")])
    assert (made.outcome, observations(tmp_path)) == ("applied", [("A", "a\n\nb"), ("A", "👩💻")])
    linked = await alice.call("create_relations", relations=padded)
    assert (linked.outcome, linked.report["items"][0]["key"]) == ("applied", "A -[knows]-> A")
    assert (await alice.call("create_relations", relations=padded)).report["reason"] == "exists"

    fits = await alice.call("create_entities", entities=[entity("B", "x" * 4096, "😀" * 2048)])
    assert fits.outcome == "applied"
    for tool, arguments in (
        ("create_entities", {"entities": [entity("C", "x" * 4097)]}),
        ("create_entities", {"entities": [entity("C", "😀" * 2048 + "x")]}),
        ("create_entities", {"entities": [entity("C") | {"entityType": "t" * 257}]}),
        ("create_relations", {"relations": [padded[0] | {"type": "t" * 257}]}),
    ):
        assert (await alice.call(tool, **arguments)).outcome in ("invalid", "failed")
    assert {name for name, _ in observations(tmp_path)} == {"A", "B"}


async def test_a_revert_puts_back_entities_and_the_relations_that_went_with_them(serve, store):
    gateway = await serve(store | {"history": {}})
    alice, bob = gateway.alice, gateway.bob
    made = await alice.call("create_entities", entities=[entity("A"), entity("B"), entity("AB")])
    links = [{"source": a, "target": b, "type": "knows"} for a, b in (("B", "A"), ("AB", "B"))]
    await alice.call("create_relations", relations=links)
    good = (await alice.call("read_graph")).report["items"]

    await bob.call("delete_entity", name="A", if_match=revisions(made))
    entry = (await gateway.journal())[-1]
    assert entry["taken"] == entry["keys"][1:] == ["B -[knows]-> A"]
    poison = [entity("B", "poison"), entity("C")]
    await bob.call("create_entities", entities=poison, if_match=revisions(made))
    await bob.call("create_relations", relations=[{"source": "C", "target": "B", "type": "t"}])
    assert (await revert(gateway))["left"] == 0
    assert sorted((await alice.call("read_graph")).report["items"], key=str) == sorted(
        good, key=str
    )


async def test_corrections_that_wait_together_are_one_call(gateway, tmp_path, monkeypatch):
    names = [f"e{n}" for n in range(6)]
    made = await gateway.alice.call("create_entities", entities=[*map(entity, names)])
    sent = calls_sent(gateway, monkeypatch)

    def correct(name, item):
        change = {"entities": [entity(name, "y")], "if_match": item["revision"]}
        return gateway.bob.call("create_entities", **change)

    replies = await asyncio.gather(*map(correct, names, made.report["items"]))
    assert {(each.outcome, each.text[:33]) for each in replies} == {
        ("applied", "Successfully processed 1 entities")
    }
    assert sorted(observations(tmp_path)) == [(name, "y") for name in names]
    assert len(sent) < len(names)
