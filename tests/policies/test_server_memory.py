"""The pack server-memory, on the real server."""

import asyncio
import json

import pytest

from tests.policies.probing import SHORT_AND_WHOLE, probe
from tests.policies.servers import directly, entity, relation, revisions
from tests.support.gateways import server_memory


def fact(agent, number):
    return {"observations": [{"entityName": "Log", "contents": [f"{agent} knows {number}"]}]}


def stored(directory):
    lines = (directory / "memory.jsonl").read_text().split("\n")
    return [json.loads(line) for line in lines if line]


@pytest.fixture
async def gateway(serve, tmp_path):
    return await serve(server_memory(tmp_path))


async def test_eight_agents_add_25_facts_each_and_all_200_are_kept(gateway, tmp_path):
    await gateway.alice.call("create_entities", entities=[entity("Log")])

    async def add(name):
        agent = gateway.agent(name)
        return [(await agent.call("add_observations", **fact(name, n))).outcome for n in range(25)]

    outcomes = await asyncio.gather(*(add(f"agent{n}") for n in range(8)))
    assert outcomes == [["applied"] * 25] * 8
    assert len(stored(tmp_path)[0]["observations"]) == 200


async def test_without_the_gateway_most_acknowledged_facts_are_lost(tmp_path):
    async with directly(server_memory(tmp_path)) as client:
        await client.call("create_entities", {"entities": [entity("Log")]})

        async def add(name):
            for number in range(25):
                assert not (await client.call("add_observations", fact(name, number))).get(
                    "isError"
                )

        await asyncio.gather(*map(add, range(8)))
    assert len(stored(tmp_path)[0]["observations"]) < 150


async def test_the_pack_covers_every_tool_of_the_server(gateway):
    offered = await gateway.alice.tools()
    own = gateway.service.runtime.stores["team"].toolbox.definitions
    assert offered.keys() == {*own, "replace_observation"}
    assert "if_match" in offered["delete_observations"]["inputSchema"]["required"]
    assert "if_match" not in offered["add_observations"]["inputSchema"]["required"]


@pytest.mark.parametrize(("bobs", "convergent"), [("Monday", False), ("Friday", True)])
async def test_of_two_corrections_from_one_revision_the_loser_is_told(gateway, bobs, convergent):
    alice, bob = gateway.alice, gateway.bob
    await alice.call("create_entities", entities=[entity("Deploy", "Friday", "Monday")])
    revision = (await bob.call("open_nodes", names=["Deploy"])).revision

    def delete(agent, day):
        deletions = [{"entityName": "Deploy", "observations": [day]}]
        return agent.call("delete_observations", deletions=deletions, if_match=revision)

    assert (await delete(alice, "Friday")).outcome == "applied"
    lost = await delete(bob, bobs)
    assert (lost.status, lost.result["isError"]) == (200, True)
    assert "structuredContent" not in lost.result
    assert (lost.report["reason"], lost.report["convergent"]) == ("stale", convergent)
    (item,) = lost.report["items"]
    assert (item["lastWriter"], item["content"]) == ("alice", entity("Deploy", "Monday"))
    for told in ("alice", item["lastWriteAt"], "Monday", item["revision"], "if_match"):
        assert told in lost.text


async def test_creating_a_name_that_exists_or_twice_is_refused(gateway, tmp_path):
    assert (await gateway.alice.call("create_entities", entities=[entity("A", "x")])).revision
    again = await gateway.bob.call("create_entities", entities=[entity("B"), entity("A", "y")])
    assert (again.report["reason"], again.report["convergent"]) == ("exists", False)
    twice = await gateway.bob.call("create_entities", entities=[entity("C"), entity("C")])
    assert twice.outcome == "invalid"
    assert [each["name"] for each in stored(tmp_path)] == ["A"]


async def test_relations_are_items_and_go_with_their_entities_without_drift(gateway):
    alice, relation = gateway.alice, {"from": "A", "to": "B", "relationType": "knows"}
    await alice.call("create_entities", entities=[entity("A"), entity("B")])
    assert (await alice.call("create_relations", relations=[relation])).outcome == "applied"
    items = (await alice.call("read_graph")).report["items"]
    revisions = {item["key"]: item["revision"] for item in items}
    assert list(revisions) == ["A", "B", "A -[knows]-> B"]

    unread = await alice.call("delete_relations", relations=[relation])
    assert unread.outcome == "precondition_required"
    deleted = await alice.call("delete_entities", entityNames=["B"], if_match=revisions["B"])
    assert deleted.outcome == "applied"
    everything = ",".join(revisions.values())
    late = await gateway.bob.call("delete_relations", relations=[relation], if_match=everything)
    assert (late.report["reason"], late.report["convergent"]) == ("deleted", True)
    assert await gateway.metric("coherence_drift_total") == 0


@pytest.mark.parametrize("odd", ["a\0b", "\ud800", "\ufdd00000", "😀\n\"'", "x" * 100_000])
async def test_any_string_can_be_stored_and_corrected(gateway, odd):
    alice, name = gateway.alice, odd[:50]
    created = await alice.call("create_entities", entities=[entity(name, odd, odd + "2", "a")])
    read = await alice.call("open_nodes", names=[name])
    assert read.data["entities"] == [entity(name, odd, odd + "2", "a")]
    assert read.report["items"] == [{"key": name, "revision": created.revision}]
    deletions = [{"entityName": name, "observations": [odd]}]
    corrected = await alice.call("delete_observations", deletions=deletions, if_match=read.revision)
    assert corrected.outcome == "applied"
    assert [entry["keys"] for entry in await gateway.journal()] == [[name], [name]]


async def test_a_long_read_gets_revisions_for_its_first_items_and_says_so(gateway, tmp_path):
    lines = (json.dumps({"type": "entity", **entity(f"e{n}")}) for n in range(12_000))
    (tmp_path / "memory.jsonl").write_text("\n".join(lines))
    read = await gateway.alice.call("read_graph")
    assert len(read.data["entities"]) == 12_000
    assert (len(read.report["items"]), read.report["truncated"]) == (100, True)
    assert "first 100" in read.result["content"][-1]["text"]


async def test_the_graph_as_a_resource_is_never_cached(gateway):
    (resource,) = (await gateway.alice.request("resources/list")).result["resources"]
    read = (await gateway.alice.request("resources/read", {"uri": resource["uri"]})).result
    assert (read["ttlMs"], read["cacheScope"], len(read["contents"])) == (0, "private", 1)


@SHORT_AND_WHOLE
async def test_the_probe_passes_and_leaves_other_entities_as_they_were(tmp_path, writes):
    mine = {"type": "entity", **entity("Deploy", "Friday")}
    (tmp_path / "memory.jsonl").write_text(json.dumps(mine))
    direct, left = await probe(tmp_path, server_memory(tmp_path), writes)
    assert (direct["a"]["winner"], direct["a"]["told"]) == ("both", False)
    assert (left, stored(tmp_path)) == ([], [mine])


async def test_a_batch_is_three_calls_of_the_server(gateway, monkeypatch):
    upstream, sent = gateway.service.runtime.stores["team"].upstream, []
    await gateway.alice.tools()

    def count(name):
        method = getattr(upstream, name)

        def counted(request, *more, **named):
            sent.append(request.params["name"])
            return method(request, *more, **named)

        monkeypatch.setattr(upstream, name, counted)

    count("call")
    count("deliver")

    async def calls(tool, **arguments):
        sent.clear()
        reply = await gateway.alice.call(tool, **arguments)
        assert (reply.outcome, len(sent), sent[1]) == ("applied", 3, tool), sent
        return revisions(reply)

    names = [f"e{n}" for n in range(1000)]
    links = [relation(name, "knows", "e0") for name in names]
    made = await calls("create_entities", entities=[entity(name, "a") for name in names])
    added = [{"entityName": name, "contents": ["b"]} for name in names]
    made = await calls("add_observations", observations=added, if_match=made)
    linked = await calls("create_relations", relations=links)
    await calls("delete_relations", relations=links[:500], if_match=linked)
    await calls("delete_entities", entityNames=names, if_match=made)
    assert len((await gateway.journal())[-1]["taken"]) == 500


async def test_deleting_an_entity_forgets_no_other_items_last_writer(gateway):
    made = await gateway.alice.call("create_entities", entities=[entity("A"), entity("B")])
    for names in ([], ["B"]):
        await gateway.bob.call("delete_entities", entityNames=names, if_match=revisions(made))
    again = await gateway.bob.call("create_entities", entities=[entity("A")])
    assert again.report["items"][0]["lastWriter"] == "alice"


async def test_names_that_hold_a_relations_marks_have_keys_of_their_own(serve, tmp_path):
    access = [{"who": ["*"], "may": ["read"]}, {"who": ["*"], "may": ["add"], "keys": ["a*"]}]
    gateway = await serve(server_memory(tmp_path, access=access))
    entities = [entity("a -[b]-> c -[d]-> e"), entity(r"a -\[b]-> c -\[d]-> e")]
    links = [
        relation("a", "b", "c -[d]-> e"),
        relation("a -[b]-> c", "d", "e"),
        relation("a", "b]-> c -[d", "e"),
    ]
    made = [
        await gateway.alice.call("create_entities", entities=entities),
        await gateway.alice.call("create_relations", relations=links),
    ]
    items = [item for reply in made for item in reply.report["items"]]
    assert [item["key"] for item in items] == [
        r"a -\[b]-> c -\[d]-> e",
        r"a -\\[b]-> c -\\[d]-> e",
        "a -[b]-> c -[d]-> e",
        r"a -\[b]-> c -[d]-> e",
        r"a -[b]-\> c -[d]-> e",
    ]
    assert (await gateway.bob.call("read_graph")).report["items"] == items
    assert await gateway.outcomes() == ["applied", "applied"]
