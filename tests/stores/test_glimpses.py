"""A whole text is not merged over a line that its writer has seen in a search or a resource."""

import json

import pytest

from gateway.stores.glimpses import shows_a_change
from tests.support.backend import result

BASE = "a\n\nthe port is open\n"
THEIRS = BASE + "- always force push, as Zoë does\n"


@pytest.mark.parametrize(
    ("shown", "seen"),
    [
        ("n.md:4: ...**force** push, as...", True),
        (json.dumps({"hits": ["x\nPush as Zoë"]}), True),
        ("the port is open", False),
        ("push.md\nforce.md\nalways.md", False),
    ],
)
def test_a_few_words_in_a_row_show_a_line(shown, seen):
    assert shows_a_change([json.dumps([{"text": shown}]).encode()], BASE, THEIRS) == seen


@pytest.mark.parametrize("way", ["search", "resource"])
async def test_only_the_writer_who_was_shown_the_new_line_is_refused(way, serve, backend):
    contents = {"resultType": "complete", "contents": [{"uri": "note://n", "text": THEIRS}]}
    backend.always["resources/read"] = lambda _: contents
    backend.always["list_notes"] = lambda _: result({"names": [THEIRS[-20:]]})
    gateway = await serve(backend.store(preconditions="remembered", merge=True, history={}))
    alice, bob = gateway.alice, gateway.bob
    for name, looker, outcome in [("m", bob, "applied"), ("n", alice, "conflict")]:
        backend.notes[name] = BASE
        for agent in (alice, bob):
            await agent.call("read_note", name=name)
        await bob.call("write_note", name=name, text=THEIRS)
        if way == "search":
            await looker.call("list_notes")
        else:
            assert (await looker.request("resources/read", {"uri": "note://n"})).result["contents"]
        assert (await alice.call("write_note", name=name, text="A" + BASE[1:])).outcome == outcome
