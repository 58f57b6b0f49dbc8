"""The checker finds each kind of harm, and excuses only what the guarantees' conditions do."""

from datetime import UTC, datetime

import pytest

from tests.faults.checker import FORGOTTEN, LATE, check
from tests.faults.history import Arrival, Call, History, Read

FIRST, ONE, TWO = "a0\nb0\n", "a1\nb0\n", "a2\nb0\n"


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def add_write(history, trace, base, text, at):
    read = Read("rows", "a", base, f"of {base}")
    report = {"outcome": "applied", "items": [{"revision": f"of {text}"}]}
    history.reads.append(read)
    history.calls[trace] = Call(trace, read, text, 0, report, at + 100)
    history.arrivals.append(Arrival(trace, "rows", at, text, at + 1, {"a": base}))
    entry = {"id": trace, "traceId": trace, "outcome": "applied", "sent": moment(at)}
    history.journal.append(entry)


@pytest.fixture
def history():
    history = History(hold=3)
    add_write(history, "one", FIRST, ONE, 10)
    add_write(history, "two", ONE, TWO, 20)
    assert check(history) == []
    return history


@pytest.fixture
def merged(history):
    """A third write, from the text that the second replaced, changes the other line."""
    add_write(history, "three", ONE, "a1\nb3\n", 30)
    history.merging, history.journal[2]["merged"] = {"rows"}, True
    history.arrivals[2].text, history.arrivals[2].replaced = "a2\nb3\n", {"a": TWO}
    history.calls["three"].report |= {"merged": True, "items": [{"changes": "-a1\n+a2\n"}]}
    assert check(history) == []
    return history


def found(history):
    return [(finding.kind, finding.excuse) for finding in check(history)]


@pytest.mark.parametrize(
    ("landed", "contained", "excuse"), [(22.9, (), None), (23.1, (), LATE), (23.1, {"rows"}, None)]
)
def test_a_lost_update_is_excused_only_by_a_late_write_that_is_not_contained(
    history, landed, contained, excuse
):
    history.calls["two"].read = history.calls["one"].read
    history.arrivals[1].landed, history.contained = landed, contained
    assert found(history) == [("lost update", excuse)]


def test_a_failover_excuses_no_lost_update(history):
    history.calls["two"].read, history.forgotten = history.calls["one"].read, {"one", "two"}
    assert found(history) == [("lost update", None)]


def test_undoing_another_key_is_a_lost_update(history):
    history.arrivals[1].replaced["b"] = ONE
    assert found(history) == [("lost update", None)]


def test_a_write_sent_twice(history):
    history.arrivals.append(Arrival("two", "rows", 21, TWO, 22))
    assert found(history) == [("sent twice", None)]


def test_applied_without_landing(history):
    history.arrivals.pop()
    kinds = ["told applied, but it was not", "on record as applied, but it was not"]
    assert found(history) == [(kind, None) for kind in kinds]


def test_applied_before_landing(history):
    history.calls["two"].answered = 20.5
    assert found(history) == [("told applied, but it was not", None)]


def test_a_refusal_of_what_was_sent(history):
    history.calls["two"].report = {"outcome": "unavailable"}
    assert ("sent, but told that it was not", None) in found(history)


@pytest.mark.parametrize(("renamed", "false"), [((20, 24), True), ((26, 27), False)])
def test_a_conflict_with_nobody_is_false_unless_the_store_was_renamed(history, renamed, false):
    read, history.renames = Read("rows", "a", TWO, f"of {TWO}", 25), [("rows", *renamed)]
    history.calls["three"] = Call("three", read, "a3\nb0\n", 0, {"outcome": "conflict"}, 30)
    assert found(history) == [("told of a conflict that there was not", None)] * false


@pytest.mark.parametrize(("forgotten", "excuse"), [("one", None), ("two", FORGOTTEN)])
def test_a_missing_or_other_outcome_is_excused_only_if_redis_lost_it(history, forgotten, excuse):
    history.forgotten = {forgotten}
    history.journal[1]["outcome"] = "unknown"
    assert found(history) == [("on record with another outcome", excuse)]
    history.journal.pop()
    assert found(history) == [("sent, but not on record", excuse)]
    history.min_replicas = 1
    assert found(history) == [("sent, but not on record", None)]


def test_two_outcomes(history):
    history.journal.append(history.journal[1] | {"outcome": "unknown"})
    assert ("on record twice", None) in found(history)


def test_a_revision_of_other_content(history):
    history.calls["two"].report["items"] = [{"revision": f"of {FIRST}"}]
    assert found(history) == [("a revision without the content it names", None)]


def test_drift_is_excused_only_after_a_late_write(history):
    drift = {"id": "d", "outcome": "drift", "store": "rows", "keys": ["a"], "time": moment(30)}
    history.journal.append(drift)
    assert found(history) == [("drift", None)]
    history.arrivals[1].landed = 24
    assert found(history) == [("drift", LATE)]


@pytest.mark.parametrize("text", ["a1\nb3\n", TWO, "a2\nb3\nb0\n"])
def test_a_merge_that_drops_either_change_or_brings_a_line_back(merged, text):
    merged.arrivals[2].text = text
    assert ("lost update", None) in found(merged)


def test_a_merge_of_one_line_or_on_a_store_that_does_not_merge(merged):
    merged.merging = ()
    assert found(merged) == [("lost update", None)]
    merged.merging, merged.calls["three"].text = {"rows"}, "a3\nb0\n"
    assert ("lost update", None) in found(merged)


@pytest.mark.parametrize(
    ("told", "kind"),
    [
        ({"merged": False}, "wrong about whether it merged"),
        ({"items": [{"changes": "-a1\n"}]}, "merged with a change that it does not show"),
        ({"items": [{"revision": "new"}]}, "a revision for a merged write"),
    ],
)
def test_a_merge_that_is_reported_wrongly(merged, told, kind):
    merged.calls["three"].report |= told
    assert found(merged) == [(kind, None)]


def test_a_merge_that_the_journal_does_not_show(merged):
    del merged.journal[2]["merged"]
    assert found(merged) == [("on record wrongly as to merging", None)]


@pytest.mark.parametrize(("kept", "lost"), [(ONE, False), (None, True), (FIRST, True)])
def test_what_a_write_replaced_must_be_kept(history, kept, lost):
    history.kept = {"one": FIRST, "two": kept}
    assert found(history) == [("replaced what is not on record", None)] * lost


def test_a_member_hears_only_of_its_own_item_and_is_told_of_a_refusal(history):
    history.calls["one"].heard_of = frozenset("ab")
    history.arrivals[1].refused, history.arrivals[1].landed = True, None
    assert {kind for kind, _ in found(history)} == {
        *("heard of another's item", "told applied, but it was refused"),
        *("sent, but on record as something else", "on record as applied, but it was not"),
    }
