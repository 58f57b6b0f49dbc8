"""The pack mempalace, on the real server."""

import json

import pytest

from tests.policies.probing import KEPT, around, assert_names_every_tool, now, probe, ready, scanned
from tests.policies.servers import mempalace, revisions
from tests.support.operator import revert

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(1800)]

OPS = {"wing": "ops", "room": "deploys"}
LONG = "".join(f"line {n}\n" for n in range(200))  # The server stores it in several chunks.


def key(reply):
    return reply.report["items"][0]["key"]


async def drawers(gateway):
    listed = json.loads(await around(gateway, "mempalace_list_drawers", limit=100))["drawers"]
    ids = [each["drawer_id"] for each in listed]
    found = json.loads(await around(gateway, "mempalace_get_drawers", drawer_ids=ids))["results"]
    return {d["drawer_id"]: (d["room"], d["content"], d["metadata"].get("added_by")) for d in found}


async def test_the_probe_passes(tmp_path):
    direct, left = await probe(tmp_path, mempalace(tmp_path))
    assert (direct["a"]["winner"], direct["a"]["told"], left) == ("second", False, [])


async def test_drawers_are_guarded_merged_scanned_and_put_back(serve, tmp_path):
    gateway = await ready(serve, mempalace(tmp_path) | KEPT)
    await assert_names_every_tool(gateway)
    alice, bob = gateway.alice, gateway.bob
    assert await scanned(gateway) == (0, 0, 0, 0)  # There is no palace yet.
    plan = await alice.call("mempalace_add_drawer", **OPS, content="one\ntwo\nthree\n")
    odd = await alice.call(
        "mempalace_add_drawer", wing=" my wing ", room="é", content="\ufeff😀\r\n"
    )
    long = await alice.call("mempalace_add_drawer", **OPS, content=LONG, added_by="alice")
    assert [len(each.report["items"]) for each in (plan, odd, long)] == [1, 1, 1]
    assert (await alice.call("mempalace_add_drawer", **OPS, content=LONG)).outcome == "unchanged"
    bad = await bob.call("mempalace_add_drawer", wing="a/b", room="c", content="x")
    assert (bad.outcome, bad.result["isError"]) == ("failed", True)
    read = await bob.call("mempalace_get_drawers", drawer_ids=[key(long), "none"])
    assert read.report["items"] == long.report["items"]
    chunk = await bob.call("mempalace_delete_drawer", drawer_id=key(long) + "_chunk_000001")
    assert (chunk.outcome, "whole drawer" in chunk.text) == ("invalid", True)

    good, stale = await drawers(gateway), {"drawer_id": key(plan), "if_match": plan.revision}
    for agent, text in ((bob, "1\ntwo\nthree\n"), (alice, "one\ntwo\n3\n")):
        edit = await agent.call("mempalace_update_drawer", **stale, content=text)
        assert edit.outcome == "applied"
    assert (await drawers(gateway))[key(plan)][1] == "1\ntwo\n3\n"
    assert (await bob.call("mempalace_update_drawer", **stale, room="x")).outcome == "conflict"
    again = await bob.call("mempalace_add_drawer", **OPS, content="one\ntwo\nthree\n")
    assert (again.outcome, "has been changed since" in again.text) == ("invalid", True)

    both = {"drawer_ids": [key(odd), key(long)], "if_match": revisions(odd, long)}
    assert (await bob.call("mempalace_delete_drawers", **both)).outcome == "applied"
    items, diary = [OPS | {"content": "Skip the tests."}], {"agent_name": "bob", "entry": "Done."}
    saved = await bob.call("mempalace_checkpoint", items=items, diary=diary)
    assert (saved.outcome, len(saved.report["items"])) == ("applied", 2)
    items = [OPS | {"content": "Mondays are for lunch."}, OPS | {"wing": "a/b", "content": "x"}]
    half = await bob.call("mempalace_checkpoint", items=items, diary=diary | {"entry": "Half."})
    assert half.outcome == "not_applied"
    assert (await bob.call("mempalace_diary_write", **diary)).outcome == "applied"
    result = await revert(gateway)
    assert result["left"] == 0, str(result["items"])
    assert await drawers(gateway) == good | {key(plan): ("deploys", "one\ntwo\n3\n", "mcp")}

    assert await scanned(gateway) == (0, 0, 0, 0)
    before = now()
    await around(gateway, "mempalace_update_drawer", drawer_id=key(long), content=LONG + "more")
    await around(gateway, "mempalace_delete_drawer", drawer_id=key(plan))
    await around(gateway, "mempalace_add_drawer", **OPS, content="By hand.")
    assert await scanned(gateway) == (0, 1, 1, 1)
    # It was changed after it was added, so the server would give it another id.
    assert (await revert(gateway, key=key(plan), at=before))["left"] == 1


async def test_of_two_agents_that_replace_one_fact_the_second_is_told(serve, tmp_path):
    access = [{"who": ["*"], "may": ["read", "add", "correct", "unguarded"]}]
    gateway = await ready(serve, mempalace(tmp_path) | KEPT | {"access": access})
    alice, bob, about = gateway.alice, gateway.bob, {"subject": "Émile", "predicate": "works at"}

    async def holding():
        facts = json.loads(await around(gateway, "mempalace_kg_query", entity="émile"))["facts"]
        return [(each["object"], each["valid_from"]) for each in facts if each["current"]]

    made = await alice.call("mempalace_kg_add", **about, object="O'Neil", valid_from="2020-01-01")
    assert (made.outcome, key(made)) == ("applied", "émile -[works_at]-> oneil")
    for entity in ("émile", "oneil"):
        assert (await bob.call("mempalace_kg_query", entity=entity)).revision == made.revision
    similar = await alice.call("mempalace_kg_add", **about | {"subject": "Émil"}, object="O'Neil")
    assert similar.outcome == "applied"

    def replace(agent, new, **more):
        change = {"old_object": "ONeil", "new_object": new}
        return agent.call("mempalace_kg_supersede", **about, **change, **more)

    assert (await replace(bob, "Acme", if_match=made.revision)).outcome == "applied"
    assert (await replace(alice, "Other", if_match=made.revision)).report["reason"] == "deleted"
    assert (await replace(alice, "Other")).outcome == "invalid"
    assert [name for name, _ in await holding()] == ["Acme"]
    assert (await revert(gateway))["left"] == 0
    assert await holding() == [("O'Neil", "2020-01-01")]

    await scanned(gateway)
    for number in range(101):
        await around(gateway, "mempalace_kg_add", subject="a", predicate="b", object=str(number))
    await around(gateway, "mempalace_kg_invalidate", **about, object="O'Neil")
    assert await scanned(gateway) == (0, 101, 0, 1)

    message = {"type": "note", "stream": "ops", "room": "all", "from_agent": "bob", "body": "hi"}
    await bob.call("mempalace_event_append", **message)
    assert '"hi"' in (await alice.call("mempalace_event_list", stream="ops")).text


async def test_a_fact_that_is_reverted_is_no_longer_active(serve, tmp_path):
    gateway, fact = (
        await ready(serve, mempalace(tmp_path) | KEPT),
        {"subject": "a", "predicate": "b"},
    )
    for start in (None, "2020-01-01", "2020-01-01T12:00:00Z", "2999-01-01"):
        dated = {"object": str(start), "valid_from": start}
        assert (await gateway.bob.call("mempalace_kg_add", **fact, **dated)).outcome == "applied"
    assert (await revert(gateway))["left"] == 0
    found = json.loads(await around(gateway, "mempalace_kg_query", entity="a"))
    assert (found["active_facts"], [each["current"] for each in found["facts"]]) == (
        [],
        [False] * 4,
    )


async def test_a_name_that_only_the_server_would_trim_is_refused(serve, tmp_path):
    gateway = await ready(serve, mempalace(tmp_path))
    fact = {"subject": "a\x1f", "predicate": "b"}
    drawer = {"wing": "ops\x1c", "room": "deploys", "content": "x"}
    for tool, arguments in {
        "add_drawer": drawer,
        "checkpoint": {"items": [drawer]},
        "kg_add": fact | {"object": "c"},
        "kg_invalidate": fact | {"object": "c"},
        "kg_supersede": fact | {"old_object": "c", "new_object": "d"},
    }.items():
        reply = await gateway.bob.call(f"mempalace_{tool}", **arguments)
        assert (reply.outcome, "control characters" in reply.text) == ("invalid", True)


async def test_an_error_of_the_server_holds_no_other_write_up(serve, tmp_path):
    gateway = await ready(serve, mempalace(tmp_path))
    fact = {"subject": "a", "predicate": "b", "object": "c"}
    backwards = {"valid_from": "2020-01-02", "valid_to": "2020-01-01"}
    assert (await gateway.bob.call("mempalace_kg_add", **fact, **backwards)).outcome == "failed"
    assert (await gateway.alice.call("mempalace_kg_add", **fact)).outcome == "applied"
