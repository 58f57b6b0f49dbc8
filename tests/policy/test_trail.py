"""Two texts with one revision. The pair was found by a search of 25 million texts."""

import pytest

from gateway.policy import trail
from gateway.policy.revision import revision

ONE, TWIN = (f"pay account {number}\n" for number in ("c3256332b61c", "5bb84540d9fb"))


async def write(agent, text, if_match=""):
    return await agent.call("write_note", name="a", text=text, if_match=if_match)


async def read(agent):
    return (await agent.call("read_note", name="a")).revision


def test_the_pair_shares_a_revision():
    assert revision("team", "a", ONE) == revision("team", "a", TWIN)


@pytest.mark.parametrize(
    ("store", "between"),
    [
        ({}, []),
        ({"history": {}, "merge": True}, []),
        ({"history": {}, "merge": True}, ["x", "y"]),
        ({"preconditions": "remembered"}, ["x"]),
    ],
    ids=str,
)
async def test_a_write_that_rests_on_the_other_text_conflicts(
    serve, backend, any_ledger, store, between
):
    gateway = await serve(backend.store(**store), ledger=any_ledger)
    backend.notes["a"] = ONE
    seen = await read(gateway.alice)
    for text in (*between, TWIN):
        assert (await write(gateway.bob, text, await read(gateway.bob))).outcome == "applied"
    refused = await write(gateway.alice, ONE + "ok\n", "" if "preconditions" in store else seen)
    assert (refused.outcome, backend.notes["a"]) == ("conflict", TWIN)
    assert "Two different texts" in refused.text and refused.report["items"][0]["content"] == TWIN
    assert (await write(gateway.alice, "mine", refused.revision)).outcome == "applied"
    assert (await write(gateway.alice, "more", await read(gateway.alice))).outcome == "applied"


async def test_a_swap_by_hand_is_noticed_and_neither_text_is_a_base(serve, backend):
    gateway = await serve(backend.store(history={}, merge=True))
    seen = (await write(gateway.alice, ONE)).revision
    backend.notes["a"] = TWIN
    refused = await write(gateway.alice, ONE + "ok\n", seen)
    assert refused.outcome == "conflict"
    await write(gateway.bob, "top\n" + TWIN, refused.revision)
    assert (await write(gateway.alice, ONE + "ok\n", seen)).outcome == "conflict"


def test_a_trail_is_bounded_and_a_text_that_comes_back_is_no_twin():
    kept = trail.extended(None, "r", ONE)
    for n in [*range(trail.MOST_STATES - 2), 0, 1]:
        kept = trail.extended(kept, str(n), n)
        assert not trail.is_shared(kept, str(n))
    kept = trail.extended(kept, "r", TWIN)
    assert trail.is_shared(kept, "r")
    assert len(trail.extended(kept, "next", "")) == len(kept)
