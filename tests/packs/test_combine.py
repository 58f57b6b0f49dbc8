"""Joining calls, and splitting a reply so that nobody hears another's words."""

import json

import pytest
from pydantic import ValidationError

from gateway.packs.combine import Combine

LISTED = Combine(batch="notes", by=["name"])
COUNTED = Combine(batch="notes", says='"Saved " + string(size(args.notes))')
A, B, C = ({"name": name} for name in "abc")
CALLS = [{"notes": [A, B]}, {"notes": [C]}]


def reply(text, structured=None, **more):
    result = {"content": [{"type": "text", "text": text}], "resultType": "complete", **more}
    return result if structured is None else result | {"structuredContent": structured}


def test_only_calls_that_differ_in_nothing_but_their_lists_are_joined():
    tagged = Combine(batch="notes", beside=["tags"], by=["name"])
    one, other = {"notes": [A], "tags": [1], "in": "x"}, {"notes": [B], "tags": [2], "in": "x"}
    assert tagged.fits(one, other)
    assert tagged.join([one, other]) == {"notes": [A, B], "tags": [1, 2], "in": "x"}
    for change in ({"in": "y"}, {"notes": None}, {"tags": []}, {"tags": None}):
        assert not tagged.fits(one, other | change)
        assert not tagged.fits(other | change, one)


@pytest.mark.parametrize("layout", [{"indent": 2}, {"separators": (",", ":")}])
def test_a_list_is_split_by_its_fields_in_the_layout_that_it_came_in(layout):
    def listing(*notes, **more):
        return reply(json.dumps(notes, **layout), {"saved": [*notes]}, **more)

    assert LISTED.split(CALLS, listing(C, A, _meta={"about": "c"})) == [listing(A), listing(C)]
    assert LISTED.split(CALLS, listing(B)) == [listing(B), listing()]


def test_a_sentence_is_said_again_of_each_call():
    def saying(count):
        return reply(f"Saved {count}", {"success": True, "message": f"Saved {count}"})

    assert COUNTED.split(CALLS, saying(3)) == [saying(2), saying(1)]


@pytest.mark.parametrize(
    ("combine", "result"),
    [
        (LISTED, reply("Saved a, b and c")),
        (LISTED, reply('[{"name": "a stranger"}]')),
        (LISTED, reply('["a", "b", "c"]')),
        (LISTED, reply('{"saved": [], "skipped": "a"}')),
        (LISTED, reply("[]", {"saved": [], "count": 3})),
        (LISTED, {"content": reply("[]")["content"] * 2}),
        (COUNTED, reply("Saved 2")),
        (COUNTED, reply("Saved 3; c was there already")),
        (COUNTED, reply("Saved 3", {"skipped": ["c"]})),
        (COUNTED, reply("Saved 3", {"count": 3})),
    ],
)
def test_a_reply_with_anything_else_in_it_is_not_split(combine, result):
    assert combine.split(CALLS, result) is None


def test_elements_that_two_calls_could_claim_are_not_split():
    assert LISTED.split([{"notes": [A]}, {"notes": [A]}], reply(json.dumps([A]))) is None


@pytest.mark.parametrize("ways", [{}, {"by": ["name"], "says": '"Saved"'}])
def test_a_pack_must_say_how_the_reply_is_split(ways):
    with pytest.raises(ValidationError, match="one of `by` and `says`"):
        Combine(batch="notes", **ways)
