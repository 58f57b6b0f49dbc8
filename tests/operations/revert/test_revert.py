"""Bob is the runaway. A revert undoes what he wrote, and nothing that anyone else did."""

import asyncio
from contextlib import aclosing

import pytest

from tests.support.backend import failure
from tests.support.gateways import server_memory
from tests.support.operator import correct, entity, graph, lines, put, relation, revert
from tests.support.processes import eventually

HURRIED = {"write": "300ms", "settle": "100ms"}


@pytest.fixture
async def gateway(serve, backend):
    return await serve(backend.store(history={"item": 2000}, merge=True))


def text(letters):
    return letters and "".join(f"{letter}\n" for letter in letters)


def reasons(result):
    return {item["key"]: item["reason"] for item in result["items"] if item["state"] == "left"}


# Who wrote what, a letter to a line; what the note then holds; why some of it was left.
STORIES = {
    "overwritten": ("alice:abc bob:P", "abc", None),
    "deleted": ("alice:abc bob:", "abc", None),
    "created": ("bob:P bob:PQ", None, None),
    "appended after": ("alice:a bob:aP carol:aPc", "ac", None),
    "interleaved": ("alice:abc bob:Pbc carol:Pbcd bob:PbQd carol:PbQde", "abcde", None),
    "mended by hand": ("alice:abc bob:aPc carol:abc carol:abcd", "abcd", None),
    "rewritten since": ("alice:abc bob:aPc carol:aXc", "aXc", "collides"),
    "one of two rewritten": ("alice:abc bob:Pbc bob:PbQ carol:PbX", "abX", "collides"),
    "deleted since": ("alice:a bob:P carol:", None, "collides"),
    "made anew since": ("alice:a bob: carol:X", "X", "collides"),
    "built upon": ("bob:P carol:Pc", "Pc", "collides"),
    "made anew and deleted": ("alice:a bob: carol:X carol:", None, "collides"),
    "removed and put back": ("alice:a bob:aP carol:a carol:aP", "aP", "same itself"),
    "past one too large": (f"alice:a bob:{'P' * 2000} bob:Q", "a", None),
    "from one too large": (f"alice:{'a' * 2000} bob:P", "P", "not kept"),
}


async def test_a_revert_keeps_what_others_did_and_a_second_changes_nothing(
    serve, backend, any_ledger
):
    gateway = await serve(backend.store(history={"item": 2000}), ledger=any_ledger)
    for name, (story, _, _) in STORIES.items():
        for who, letters in (step.split(":") for step in story.split()):
            assert (await put(gateway.agent(who), name, text(letters or None))).outcome == "applied"
    damaged = dict(backend.notes)

    preview = await revert(gateway, dryRun=True)
    assert backend.notes == damaged
    result = await revert(gateway, **preview["selection"])
    expected = {name: text(end) for name, (_, end, _) in STORIES.items() if end}
    assert backend.notes == expected
    assert (result["restored"], result["left"]) == (preview["pending"], preview["left"])
    assert reasons(result).keys() == {name for name, story in STORIES.items() if story[2]}
    for name, reason in reasons(result).items():
        assert STORIES[name][2] in reason, name

    backend.seen.clear()
    assert reasons(await revert(gateway)) == reasons(result)
    assert not backend.calls("write_note") and not backend.calls("delete_note")
    assert await gateway.metric("coherence_reverted_items_total", state="restored") == 7
    assert await gateway.metric("coherence_writes_total", tool="revert", outcome="applied") == 7
    first, second = await gateway.journal(outcome="reverted")
    assert (first["subject"], first["count"], second["count"]) == ("bob", 7, 0)


async def test_a_revert_can_be_reverted_and_then_made_again(gateway, backend):
    await put(gateway.alice, "note", "good")
    await put(gateway.bob, "note", "bad")
    await revert(gateway)
    operator = (await gateway.journal(key="note"))[-1]["principal"]
    for _ in range(2):
        await revert(gateway, principal=operator)
        assert backend.notes["note"] == "bad"
    await revert(gateway)
    assert backend.notes["note"] == "good"


async def test_what_was_reverted_once_is_not_reverted_when_another_writes_it_again(
    gateway, backend
):
    await put(gateway.alice, "note", "4")
    await put(gateway.bob, "note", "5")
    await revert(gateway)
    await put(gateway.carol, "note", "5")
    assert (await revert(gateway))["unchanged"] == 1
    assert backend.notes["note"] == "5"


async def test_a_merged_write_is_undone_without_the_rivals_lines(gateway, backend):
    base = (await put(gateway.alice, "note", text("abc"))).revision
    await put(gateway.carol, "note", text("Cbc"))
    merged = await gateway.bob.call("write_note", name="note", text=text("abP"), if_match=base)
    assert merged.report["merged"]
    await revert(gateway)
    assert backend.notes["note"] == text("Cbc")


async def test_drift_is_kept_as_anothers_work_and_can_be_undone_by_its_entry(gateway, backend):
    await put(gateway.alice, "note", text("abc"))
    await put(gateway.bob, "note", text("Pbc"))
    backend.notes["note"] = text("PbD")
    await revert(gateway)
    assert backend.notes["note"] == text("abD")
    [drift] = await gateway.journal(outcome="drift")
    await revert(gateway, entry=drift["id"])
    assert backend.notes["note"] == text("abc")


async def test_a_write_between_the_plan_and_the_lock_is_kept(gateway, backend):
    await put(gateway.alice, "note", text("abc"))
    await put(gateway.bob, "note", text("Pbc"))

    async def overtaken(seen):
        answer = backend.serve(seen)
        await put(gateway.carol, "note", text("PbC"))
        return answer

    backend.once("read_note", overtaken)
    assert (await revert(gateway))["restored"] == 1
    assert backend.notes["note"] == text("abC")


async def test_the_previews_selection_does_no_more_than_it_showed(gateway, backend):
    good = (await put(gateway.alice, "note", "good")).revision
    await put(gateway.bob, "note", "bad")
    by_principal = await revert(gateway, dryRun=True)
    by_key = await revert(gateway, key="note", revision=good, dryRun=True)
    await asyncio.sleep(0.002)
    await put(gateway.bob, "later", "bad")
    await revert(gateway, **by_principal["selection"])
    await put(gateway.carol, "note", "new")
    assert "since the preview" in reasons(await revert(gateway, **by_key["selection"]))["note"]
    assert backend.notes == {"note": "new", "later": "bad"}


def unanswered(backend, lands):
    async def handler(seen):
        if lands:
            backend.serve(seen)
        await asyncio.sleep(5)

    backend.once("write_note", handler)


async def closed(gateway, count):
    async def on_record():
        return len(await gateway.journal(outcome="unknown")) == count

    await eventually(on_record)


@pytest.mark.parametrize("lands", [True, False])
async def test_writes_and_reverts_that_got_no_answer_are_sorted_out(serve, backend, lands):
    gateway = await serve(backend.store(history={}, timeouts=HURRIED))
    backend.notes["note"] = text("abc")
    unanswered(backend, True)
    assert (await put(gateway.bob, "note", text("aPc"))).outcome == "unknown"
    await closed(gateway, 1)

    unanswered(backend, lands)
    assert "unknown" in reasons(await revert(gateway))["note"]
    await closed(gateway, 2)
    await put(gateway.carol, "note", backend.notes["note"] + "d\n")
    assert (await revert(gateway))["left"] == 0
    assert backend.notes["note"] == text("abcd")


async def test_a_write_that_is_still_under_way_is_named(gateway, backend):
    release = asyncio.Event()

    async def slow(_):
        await release.wait()

    backend.once("write_note", slow)
    writing = asyncio.create_task(put(gateway.bob, "note", "bad"))
    await eventually(lambda: backend.calls("write_note"))
    assert "no outcome yet" in reasons(await revert(gateway))[None]
    release.set()
    await writing


async def test_a_write_that_was_not_read_back_is_judged_by_what_was_found_next(gateway, backend):
    backend.notes["note"] = "good"
    backend.once("write_note", lambda _: backend.always.update(read_note=lambda _: failure("no")))
    assert (await put(gateway.bob, "note", "bad")).outcome == "unverified"
    assert "could not be read" in reasons(await revert(gateway))["note"]
    backend.always.clear()
    await revert(gateway)
    assert backend.notes["note"] == "good"


async def test_a_revert_stops_when_its_operator_goes_and_the_next_finishes_it(gateway, backend):
    backend.notes.update(good := {str(n): "good" for n in range(60)})
    for name in good:
        await put(gateway.bob, name, "bad")
    gone = asyncio.Event()

    async def held(_):
        await gone.wait()

    backend.once("write_note", *[None] * 20, held)
    async with aclosing(lines(gateway, "revert", principal="bob", since="1h")) as answer:
        await anext(answer), await anext(answer)
    gone.set()
    [stopped] = await eventually(lambda: gateway.journal(outcome="reverted"))
    assert 0 < stopped["count"] < 60 and stopped["result"]["stopped"]
    assert (await revert(gateway))["restored"] == 60 - stopped["count"]
    assert backend.notes == good


async def test_a_bulk_write_is_listed_as_left(serve, backend):
    pack = {"extends": "demo", "tools": {"list_notes": {"kind": "bulk"}}}
    gateway = await serve(backend.store(history={}, policy=pack))
    await gateway.bob.call("list_notes")
    assert "bulk write" in reasons(await revert(gateway))[None]


async def test_a_revert_that_stopped_half_way_through_an_item_is_finished(serve, backend):
    def step(suffix):
        arguments = f'{{"name": key, "text": wanted + "{suffix}"}}'
        return {"when": "true", "tool": "write_note", "arguments": arguments}

    lookup = {
        "tool": "read_note",
        "arguments": '{"name": key}',
        "absent": "data.text == null",
        "content": "data.text",
        "restore": [step(" in part"), step("")],
    }
    gateway = await serve(backend.store(history={}, policy={"extends": "demo", "lookup": lookup}))
    backend.notes["note"] = "good"
    await put(gateway.bob, "note", "bad")
    backend.once("write_note", None, lambda _: failure("full"))
    assert "partial" in reasons(await revert(gateway))["note"]
    assert (await revert(gateway))["restored"] == 1
    assert backend.notes["note"] == "good"


async def test_relations_neither_go_nor_return_against_anothers_later_write(serve, tmp_path):
    gateway = await serve(server_memory(tmp_path, history={}))
    alice, bob = gateway.alice, gateway.bob
    await alice.call("create_entities", entities=[entity("Ada", "a"), entity("Bo")])
    await alice.call("create_relations", relations=[relation("Ada", "Bo")])
    await alice.call("create_entities", entities=[entity("Cy")])
    await alice.call("create_relations", relations=[relation("Ada", "Cy")])
    await correct(bob, ["Ada"], "delete_entities", entityNames=["Ada"])
    await correct(alice, ["Cy"], "delete_entities", entityNames=["Cy"])
    await bob.call(
        "create_entities", entities=[entity("Ada", kind="fake"), entity("X"), entity("Y")]
    )
    await bob.call("create_relations", relations=[relation("X", "Ada")])
    await alice.call("create_relations", relations=[relation("Bo", "Y")])

    left = reasons(await revert(gateway))
    assert left.keys() == {"Y", "Ada -[knows]-> Cy"} and "Bo -[knows]-> Y" in left["Y"]
    entities, relations = graph(tmp_path)
    assert entities == {"Ada": ("person", ["a"]), "Bo": ("person", []), "Y": ("person", [])}
    assert relations == [("Ada", "knows", "Bo"), ("Bo", "knows", "Y")]
