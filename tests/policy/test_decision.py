"""`decide`, as a table: what is there, what the writer has seen, and what is then sent."""

import pytest

from gateway.config.document import Sources
from gateway.config.packs import load_pack, shipped
from gateway.policy.access import Access, Grant, Principal
from gateway.policy.content import ContentRule
from gateway.policy.decision import Send, decide
from gateway.policy.presented import Note, Presented, Since
from gateway.policy.revision import measured, revision
from gateway.policy.rules import Policy, Terms
from gateway.policy.snapshot import Author, Item, Presence, Snapshot
from gateway.policy.tools.tool import Tool

PACKS = {
    name: load_pack(shipped()[name], Sources())[0]
    for name in ("server-filesystem", "server-memory")
}
ALL = ["read", "add", "correct"]
ABC = "a\nb\nc\nd\ne\n"
NEVER_READ = object()


def decided(
    tool, arguments, now, read=NEVER_READ, *, may=ALL, note=None, if_match=None, kept=True, **terms
):
    """`now` and `read` map keys to contents. With `note`, what was read is remembered, not sent."""
    pack = next(each for each in PACKS.values() if tool in each.tools)
    variables = {"root": "/r"} if pack.vars else {}
    terms = Terms(**{"merge": True, "remembered": note is not None} | terms)
    policy = Policy("s", pack, variables, Access([Grant(who=["*"], may=may)]), terms)
    schema = {"properties": {name: {} for name in arguments}}
    offered = Tool({"name": tool, "inputSchema": schema}, pack.tools[tool], explicit=True)
    read = {} if read is NEVER_READ else read
    seen = {key: revision("s", key, content) for key, content in read.items()}
    sent = "" if note is not None else if_match or ",".join(seen.values())
    plan = policy.plan(Principal.of("bob"), offered, arguments | {"if_match": sent})

    def item(key, address):
        if key not in now:
            return Item(key, Presence.ABSENT, address=address)
        current, size = measured("s", key, now[key])
        return Item(
            key, Presence.PRESENT, current, address, now[key], size, Author("alice", "noon")
        )

    found = Snapshot({key: item(key, at) for key, at in plan.addresses().items()})
    notes = None if note is None else {key: Note(each, note) for key, each in seen.items()}
    presented = Presented.of(plan, found, notes)
    bases = {key: read[key] for key, _ in presented.stale(found) if kept and key in read}
    return decide(policy, plan, found, presented.with_bases(bases))


def verdict(decision):
    if isinstance(decision, Send):
        return "merged" if decision.merged else "sent"
    return decision.report.reason or decision.report.outcome


def whole(text):
    return "write_file", {"path": "f", "content": text}


def patch(old, new):
    return "edit_file", {"path": "f", "edits": [{"oldText": old, "newText": new}]}


def entity(*observations, name="f"):
    return {"name": name, "entityType": "t", "observations": [*observations]}


def add(*contents):
    return "add_observations", {"observations": [{"entityName": "f", "contents": [*contents]}]}


def remove(*observations):
    return "delete_observations", {
        "deletions": [{"entityName": "f", "observations": [*observations]}]
    }


def swap(old, new):
    return "replace_observation", {"entityName": "f", "old": old, "new": new}


def create(*entities):
    return "create_entities", {"entities": [*entities]}


@pytest.mark.parametrize(
    ("call", "read", "now", "expected"),
    [
        (whole("x"), None, None, "sent"),
        (whole("x"), None, ABC, "precondition_required"),
        (whole("x"), ABC, ABC, "sent"),
        (whole("x"), ABC, None, "deleted"),
        (whole("A\nb\nc\nd\ne\n"), ABC, "a\nb\nc\nd\nE\n", "merged"),
        (whole("A\nb\nc\nd\ne\n"), ABC, "a\nB\nc\nd\ne\n", "stale"),  # adjacent
        (whole("5\n"), "4\n", "5\n", "stale"),  # both made it
        (whole("A\nb\nc\nd\nE\n"), ABC, "a\nb\nc\nd\nE\n", "stale"),  # both made part of it
        (whole(ABC), ABC, "a\nb\nc\nd\nE\n", "stale"),  # asserts the old text
        (whole(ABC + "y\n"), ABC, ABC + "x\n", "merged"),
        (patch("a", "A"), None, ABC, "precondition_required"),
        (patch("a", "A"), None, None, "precondition_required"),
        (patch("a", "A"), ABC, "a\nB\nc\nd\ne\n", "merged"),
        (patch("a", "A"), ABC, "a!\nb\nc\nd\ne\n", "stale"),  # its line changed
        (patch("a", "A"), ABC, ABC + "a\n", "stale"),  # there twice
        (patch("x", "X"), ABC, ABC + "x\n", "stale"),  # not in what it read
        (patch("a\n", "a\nx\n"), ABC, "a\nw\nx\nb\nc\nd\ne\n", "stale"),  # both inserted it
        (patch("a\n", "a\nx\n"), ABC, "a\nw\nb\nc\nd\ne\n", "merged"),
        (("move_file", {"source": "f", "destination": "g"}), ABC, ABC + "x\n", "stale"),
        (add("z"), None, entity("x"), "sent"),
        (add("z"), entity("x"), entity("x", "y"), "merged"),
        (add("z"), entity("x"), entity("y"), "stale"),  # something was removed
        (add("y", "z"), entity("x"), entity("x", "y"), "stale"),  # both added it
        (remove("x"), entity("x"), entity("x", "y"), "merged"),
        (remove("x"), entity("x", "y"), entity("y"), "stale"),
        (remove("y"), entity("x"), entity("x", "y"), "stale"),  # never saw it
        (swap("x", "z"), entity("x"), entity("x", "y"), "merged"),
        (swap("4", "5"), entity("4"), entity("5"), "stale"),
        (swap("x", "y"), entity("x", "y"), entity("x"), "stale"),  # would bring y back
        (swap("w", "z"), entity("x"), entity("x"), "invalid"),
        (("delete_entities", {"entityNames": ["f"]}), entity("x"), entity("x", "y"), "stale"),
        (create(entity("x")), None, entity("x"), "exists"),
        (create(entity("x"), entity(name="g")), None, entity("x"), "merged"),
        (create(entity("y"), entity(name="g")), None, entity("x"), "exists"),
    ],
)
@pytest.mark.parametrize("note", [None, Since.NOTHING], ids=["explicit", "remembered"])
def test_what_is_decided(call, read, now, expected, note):
    states = [{} if each is None else {"f": each} for each in (now, read)]
    if note is not None and call[0] == "add_observations":  # An append is tested against no note.
        expected = "sent"
    assert verdict(decided(*call, *states, note=note)) == expected
    for without in ({"merge": False}, {"kept": False})[: 1 if "create" in call[0] else 2]:
        refused = "exists" if "create" in call[0] else "stale"
        found = verdict(decided(*call, *states, note=note, **without))
        assert found == (refused if expected == "merged" else expected)
    observed = decided(*call, *states, note=note, enforced=False)
    assert [each.arguments for each in observed.calls] == [call[1]]
    waived = observed.waived and (observed.waived.reason or observed.waived.outcome)
    assert waived == (None if expected in ("sent", "merged", "invalid") else expected)


def test_a_merge_sends_both_changes_and_says_what_the_others_were():
    send = decided(*whole(ABC + "y\n"), {"f": ABC + "x\n"}, {"f": ABC})
    assert send.calls[0].arguments["content"] == ABC + "x\ny\n"
    assert "+x" in send.merged[0]["changes"].splitlines()
    blind = decided(*whole(ABC + "y\n"), {"f": ABC + "x\n"}, {"f": ABC}, may=["correct"])
    assert verdict(blind) == "stale"


def test_a_merged_batch_leaves_out_what_exists_and_a_composed_tool_adds_first():
    send = decided(*create(entity("x"), entity(name="g")), {"f": entity("x")})
    assert send.calls[0].arguments == {"entities": [entity(name="g")]}
    send = decided(*swap("x", "z"), {"f": entity("x")}, {"f": entity("x")})
    assert [(c.tool, c.arguments) for c in send.calls] == [add("z"), remove("x")]


def test_content_rules_and_limits_apply_to_the_merged_text():
    race = *whole(ABC + "y\n"), {"f": ABC + "x\n"}, {"f": ABC}
    rule = ContentRule(name="both", pattern=r"x\ny")
    assert verdict(decided(*race, content_rules=[rule])) == "content"
    assert verdict(decided(*race, most_bytes=40)) == "stale"


def test_a_caller_who_has_written_since_its_note_merges_no_whole_text():
    """Its copy went from "a" to "A" and back, which a merge from the note would miss."""
    states = {"f": "A\nb\nc\nd\ne\n"}, {"f": ABC}
    assert verdict(decided(*whole(ABC + "y\n"), *states, note=Since.MOVED_ON)) == "stale"
    assert verdict(decided(*patch("c", "C"), *states, note=Since.MOVED_ON)) == "merged"


@pytest.mark.parametrize(
    ("call", "read", "now", "repeat"),
    [
        (whole("mine\n"), ABC, "theirs\n", "blind_retry"),
        (whole("5\n"), "4\n", "5\n", "blind_retry"),
        (patch("a", "A"), ABC, "a\nB\nc\nd\ne\n", "sent"),
        (patch("a", "A"), ABC, "x\nb\nc\nd\ne\n", "blind_retry"),
        (patch("n = 1", "n = 2"), "n = 1\n", "n = 10\n", "blind_retry"),
        (add("z"), entity("x"), entity("y"), "sent"),
        (remove("x"), entity("x"), entity("x", "y"), "sent"),
        (("delete_entities", {"entityNames": ["f"]}), entity(), entity("y"), "blind_retry"),
    ],
)
@pytest.mark.parametrize("kept", [True, False])
def test_a_revision_is_marked_just_where_a_repeat_is_refused(call, read, now, repeat, kept):
    first = decided(*call, {"f": now}, {"f": read}, merge=False, kept=kept).report
    given, refused = first.items[0]["revision"], repeat == "blind_retry"
    assert ("-" in given, "suffix" in first.message) == (refused, refused)
    assert ("changes" in first.items[0]) == kept
    assert verdict(decided(*call, {"f": now}, if_match=given, merge=False)) == repeat


def test_a_blind_retry_that_has_gone_stale_is_not_merged():
    call, theirs = whole("A\nb\nc\nd\ne\n"), "x\nb\nc\nd\ne\n"
    given = decided(*call, {"f": theirs}, {"f": ABC}).report.items[0]["revision"]
    assert verdict(decided(*call, {"f": theirs + "y\n"}, {"f": theirs}, if_match=given)) == "stale"


def test_a_large_item_gets_its_revision_with_the_changes_if_those_are_whole():
    base = "".join(f"line {n}\n" for n in range(2000))
    small = decided(*whole("x"), {"f": base + "new\n"}, {"f": base}).report.items[0]
    assert small.keys() == {"key", "revision", "changes", "lastWriter", "lastWriteAt"}
    for now in (base.upper(), base + "y" * 3000 + "\n"):
        assert "revision" not in decided(*whole("x"), {"f": now}, {"f": base}).report.items[0]


@pytest.mark.parametrize("stale", [False, True])
def test_a_revision_says_nothing_of_another_key_that_starts_alike(stale):
    names = "note-0", "note-24"
    now = {name: entity("x", name=name) for name in names}
    assert len({revision("s", name, "")[:4] for name in names}) == 1
    call = {"observations": [{"entityName": name, "contents": ["z"]} for name in names]}
    read = {"note-0": entity(name="note-0") if stale else now["note-0"]}
    assert verdict(decided("add_observations", call, now, read)) == ("merged" if stale else "sent")


@pytest.mark.parametrize(
    ("call", "now", "more", "said", "unsaid"),
    [
        (("delete_entities", {"entityNames": ["f"]}), {}, {}, "Check its spelling", "omit"),
        (whole("x"), {"f": ABC}, {"if_match": "latest"}, "holds no revision", "changed"),
        (whole("x"), {"f": ABC}, {"if_match": revision("s", "f", ABC)[:8]}, "16 hex", "changed"),
        (whole("x"), {}, {"if_match": revision("s", "g", "")}, "without `if_match`", "Read"),
        (create(entity("y"), entity(name="g")), {"f": entity()}, {}, "not written either", "done"),
        (whole("x"), {"f": ABC}, {"note": Since.NOTHING}, "Read each one", "if_match"),
        (whole("x"), {}, {"may": ["read", "correct"]}, "`add`", "`correct`"),
    ],
)
def test_the_advice_fits_the_call(call, now, more, said, unsaid):
    text = decided(*call, now, **more).report.to_text()
    assert said in text and unsaid not in text


@pytest.mark.parametrize(
    ("call", "now", "expected"),
    [
        (patch("e\n", "e\ny"), ABC + "x\n", "stale"),  # would give "yx"
        (patch("a\n", "A"), "a\nx\nb\nc\nd\ne\n", "stale"),  # "Ax" for "Ab"
        (patch("\nb\n", ""), "a\nb\nx\nc\nd\ne\n", "stale"),  # "ax" for "ac"
        (patch("e\n", "e\ny"), "x\n" + ABC, "merged"),
        (patch("e\n", "e\ny\n"), ABC + "x\n", "merged"),
        (patch("b\n", ""), "a\nb\nx\nc\nd\ne\n", "merged"),
    ],
)
def test_a_patch_that_drops_a_newline_does_not_run_into_anothers_line(call, now, expected):
    assert verdict(decided(*call, {"f": now}, {"f": ABC})) == expected


@pytest.mark.parametrize(
    ("call", "now", "convergent"),
    [
        (patch("n = 1", "n = 2"), "top\nn = 2\nend\n", True),
        (patch("n = 1", "n = 2"), "TOP\nn = 2\nend\n", True),
        (patch("n = 1", "n = 2"), "top\nn = 20\nend\n", False),
        (patch("1", "top"), "top\nn = 7\nend\n", False),
        (patch("n = 1\n", ""), "top\nend\nmore\n", True),
        (patch("n = 1\n", ""), "top\nn = 7\nend\n", False),
    ],
)
def test_a_writer_hears_that_it_is_done_only_if_its_very_change_was_made(call, now, convergent):
    report = decided(*call, {"f": now}, {"f": "top\nn = 1\nend\n"}).report
    assert (report.convergent, "you are done" in report.message) == (convergent, convergent)


@pytest.mark.parametrize(
    ("now", "convergent"),
    [
        *((now, True) for now in ("n = 2", "n = 2.\n", "n = 20\nn = 2\n", "(n = 2)")),
        *((now, False) for now in ("n = 20", "n = 2.5\n", "min = 2\n", "n = 2x " * 50)),
    ],
)
def test_without_history_part_of_a_word_or_number_is_not_ones_own_change(now, convergent):
    report = decided(*patch("n = 1", "n = 2"), {"f": now}, {"f": "n = 1"}, kept=False).report
    assert report.convergent == convergent


@pytest.mark.parametrize(("count", "expected"), [(200, "merged"), (201, "stale")])
def test_a_text_is_searched_for_only_so_many_pieces(count, expected):
    base = "".join(f"line {n}.\n" for n in range(300))
    edits = [{"oldText": f"line {n}.", "newText": "new"} for n in range(count)]
    call = "edit_file", {"path": "f", "edits": edits}
    assert verdict(decided(*call, {"f": base + "x\n"}, {"f": base})) == expected


def test_an_item_is_held_against_only_the_last_hundred_revisions_that_may_be_its_own():
    others, current = [revision("s", "f", n) for n in range(100)], revision("s", "f", ABC)
    for given, expected in (([*others, current], "sent"), ([current, *others], "stale")):
        assert verdict(decided(*whole("x"), {"f": ABC}, if_match=",".join(given))) == expected
