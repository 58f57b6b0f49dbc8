"""Undoing some steps of one item, and the check of the result. `/` separates lines."""

import pytest

from gateway.merge.attribution.items import Attribution, Step, writers
from gateway.merge.undo.check import Tally
from gateway.merge.undo.items import undo

SETS = ["observations"]


def attribute(steps, sets=()):
    attribution = Attribution(sets)
    for step in steps:
        attribution.follow(step)
    return attribution


def text(lines):
    if not isinstance(lines, str):
        return {"entityType": "t", "observations": lines} if isinstance(lines, list) else lines
    return "".join(f"{line}\n" for line in lines.split("/")) if lines else ""


def followed(first, *writes):
    """Each write is who made it, what it left, and perhaps what it wrote again."""
    steps = [Step(text(first))]
    steps += [
        Step(text(left), who == "revert", *again)._replace(author=who)
        for who, left, *again in writes
    ]
    tally = Tally(SETS)
    for step in steps:
        tally.follow(*step[:3])
    bobs = {n for n, (who, *_) in enumerate(writes, 1) if who == "bob"}
    return attribute(steps, SETS), tally, bobs


def outcome(story, both=False):
    """The content, or None if nothing is undone; and why anything is left."""
    attribution, tally, bobs = followed(*story)
    content, steps, left = undo(attribution, bobs, both)
    problem = steps and tally.problem(content, steps, whole=steps.isdisjoint(left), both=both)
    return (content if steps and not problem else None), problem or " ".join(left.values())


TASKS = "## a/status: open/## b/status: {}/## c/status: done"
CASES = {
    "a heading over another's line": (
        ["## Always/- test", ("bob", "## Always/- test/## Never/- junk"),
         ("alice", "## Always/- test/## Never/- junk/- force push")],
        "## Always/- test/## Never/- force push", "written under it",
    ),
    "an underlined heading over another's line": (
        ["a", ("bob", "a//Never/---/junk"), ("alice", "a//Never/---/junk/hers")],
        "a//Never/---/hers", "written under it",
    ),
    "a bullet over another's": (
        ["- a", ("bob", "- a/- b/- junk"), ("alice", "- a/- b/  - hers/- junk")],
        "- a/- b/  - hers", "written under it",
    ),
    "a deleted heading returns below another's line": (
        ["## A/a/## B/b", ("bob", "## A/a"), ("alice", "## A/a/hers")], "## A/a/hers/## B/b", "",
    ),
    "a line whose heading was renamed since": (
        ["## Always/a/b", ("bob", "## Always/a"), ("alice", "## Never/a")], None, "another heading",
    ),
    "a title returns above all": (
        ["# Notes/a", ("bob", ""), ("alice", "later 1")], "# Notes/a/later 1", "",
    ),
    "a label given anew": (
        ["port: 5432/x", ("bob", "x"), ("alice", "x/port: 6543")], None, "same label",
    ),
    "an emptied file given the label anew": (
        ["host: a/port: 5432", ("bob", ""), ("alice", "port: 6543")], None, "stead",
    ),
    "anything written in the gap": (["a/b/c", ("bob", "a/c"), ("alice", "a/X/c")], None, "stead"),
    "written above his replacement": (
        ["a/b/c", ("bob", "a/P/c"), ("alice", "a/X/P/c")], "a/X/b/c", "",
    ),
    "the neighbour of the gap changed": (
        ["a/b/c", ("bob", "a/c"), ("alice", "A/c")], "A/b/c", "",
    ),
    "his line moved": (["a/b/c", ("bob", "a/b/c/P"), ("alice", "P/a/b/c")], "a/b/c", ""),
    "his move": (
        ["## A/a/b/## B/c", ("bob", "## A/b/## B/c/a"), ("alice", "## A/b/## B/X/c/a")],
        "## A/a/b/## B/X/c", "",
    ),
    "his move, in a section that another moved": (
        ["## A/a/b/## B/c/## C/d/e/f/g", ("bob", "## A/b/## B/c/a/## C/d/e/f/g"),
         ("alice", "## A/b/## C/d/e/f/g/## B/c/a")],
        None, "moved what it moved",
    ),
    "set back and set again": (
        [TASKS.format("open"), ("bob", TASKS.format("done")), ("alice", TASKS.format("open")),
         ("alice", TASKS.format("done"))],
        TASKS.format("done"), "same itself",
    ),
    "one of two equal lines removed": (
        ["a", ("bob", "a/P"), ("alice", "a/P/P"), ("carol", "a/P")], None, "told apart",
    ),
    "lost, then restored": (
        ["a/b", ("bob", "a/P"), ("outside", None), ("revert", "a/P")], "a/b", "",
    ),
    "an element replaced twice": (
        [["is 10"], ("bob", ["is 0"]), ("alice", ["is 12"])], None, "stead",
    ),
    "an element replaced twice, in two calls each": (
        [["x"], ("bob", []), ("bob", ["y"]), ("alice", ["y", "z"]), ("alice", ["z"])],
        ["z"], "stead",
    ),
    "an element added again": (
        [["a"], ("bob", ["a", "P", "Q"]), ("alice", ["a", "P", "Q"], [1])],
        ["a", "P"], "same itself",
    ),
    "an item made again": ([None, ("bob", ["P"]), ("alice", ["P"], None)], ["P"], "same itself"),
    "an element beside another's": ([["a"], ("bob", []), ("alice", ["b"])], ["b", "a"], ""),
    "a value changed twice": (
        [{"n": 1}, ("bob", {"n": 2}), ("alice", {"n": 3})], None, "same value",
    ),
    "two fields": (
        [{"n": 1, "m": 1}, ("bob", {"n": 2, "m": 1}), ("alice", {"n": 2, "m": 2})],
        {"n": 1, "m": 2}, "",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("story", "wanted", "why"), CASES.values(), ids=CASES)
def test_an_undo_is_right_or_says_why_not(story, wanted, why):
    content, reason = outcome(story)
    assert content == text(wanted)
    assert why in reason and bool(why) == bool(reason)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("a label given anew", "port: 5432/x/port: 6543"),
        ("an emptied file given the label anew", "host: a/port: 5432/port: 6543"),
        ("an element replaced twice", ["is 12", "is 10"]),
    ],
)
def test_both_puts_the_old_beside_the_new(name, wanted):
    assert outcome(CASES[name][0], both=True) == (text(wanted), "")


def test_line_ends_are_no_change_of_a_line_and_come_back_with_the_write_that_changed_them():
    versions = "\ufeffa\r\nb\r\nc\r\nd", "P\nb\nc\nd", "P\nb\nc\nD"
    assert undo(attribute(map(Step, versions)), {1}).content == "\ufeffa\r\nb\r\nc\r\nD"
    assert undo(attribute(map(Step, versions)), {2}).content == "P\nb\nc\nd"


@pytest.mark.parametrize(
    ("result", "why"),
    [
        ("## A/a/b/## B/c/hers", None),
        ("## A/a/b/## B/c/P/hers", "still hold"),
        ("## A/a/b/## B/c", "lack"),
        ("## A/a/## B/c/hers", "lack"),
        ("## A/a/b/b/## B/c/hers", "still hold"),
        ("## A/a/b/hers/## B/c", "what another wrote"),
        ("## A/a/## B/b/c/hers", "never had"),
    ],
)
def test_the_check_refuses_each_kind_of_wrong_result(result, why):
    writes = ("bob", "## A/a/## B/c/P"), ("alice", "## A/a/## B/c/P/hers")
    _, tally, bobs = followed("## A/a/b/## B/c", *writes)
    problem = tally.problem(text(result), bobs, whole=True, both=False)
    assert why in problem if why else problem is None


def test_a_line_keeps_its_author_when_it_is_moved_carried_along_or_restored():
    writes = [("a", "x/y/new"), ("b", "new/x/y"), ("c", "new/y"), ("revert", "new/x/y")]
    attribution, _, _ = followed("x/y", *writes, ("d", "new/x/y/x"))
    found = [(fact.value, writers(fact)) for _, fact in attribution.facts()]
    assert found == [("new", [1]), ("x", [0]), ("y", [0]), ("x", [5])]
