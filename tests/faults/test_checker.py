"""The checker finds each kind of harm, and excuses only what the guarantees' conditions do."""

from datetime import UTC, datetime

import pytest

from tests.faults.checker import FORGOTTEN, LATE, check
from tests.faults.history import Arrival, Call, History, Read


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def add_write(history, trace, base, at):
    read = Read("rows", "a", base, f"of {base}")
    report = {"outcome": "applied", "items": [{"revision": f"of {trace}"}]}
    history.reads.append(read)
    history.calls[trace] = Call(trace, read, trace, 0, report, at + 100)
    history.arrivals.append(Arrival(trace, "rows", at + 1, {"a": base}))
    history.journal.append(
        {"id": trace, "traceId": trace, "outcome": "applied", "sent": moment(at)}
    )


@pytest.fixture
def history():
    history = History(hold=3)
    add_write(history, "one", "first", 10)
    add_write(history, "two", "one", 20)
    assert check(history) == []
    return history


def found(history):
    return [(finding.kind, finding.excuse) for finding in check(history)]


@pytest.mark.parametrize(("landed", "excuse"), [(22.9, None), (23.1, LATE)])
def test_a_lost_update_is_excused_only_by_a_late_write(history, landed, excuse):
    history.calls["two"].read = history.calls["one"].read
    history.arrivals[1].landed = landed
    history.forgotten = {"one", "two"}
    assert found(history) == [("lost update", excuse)]


def test_undoing_another_key_is_a_lost_update(history):
    history.arrivals[1].replaced["b"] = "one"
    assert found(history) == [("lost update", None)]


def test_a_write_sent_twice(history):
    history.arrivals.append(Arrival("two", "rows", 22))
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


def test_a_conflict_with_nobody(history):
    read = Read("rows", "a", "two", "of two")
    history.calls["three"] = Call("three", read, "three", 0, {"outcome": "conflict"}, 30)
    assert found(history) == [("told of a conflict that there was not", None)]


@pytest.mark.parametrize(("forgotten", "excuse"), [("one", None), ("two", FORGOTTEN)])
def test_a_missing_or_other_outcome_is_excused_only_if_redis_lost_it(history, forgotten, excuse):
    history.forgotten = {forgotten}
    history.journal[1]["outcome"] = "unknown"
    assert found(history) == [("on record with another outcome", excuse)]
    history.journal.pop()
    assert found(history) == [("sent, but not on record", excuse)]


def test_two_outcomes(history):
    history.journal.append(history.journal[1] | {"outcome": "unknown"})
    assert ("on record twice", None) in found(history)


def test_a_revision_of_other_content(history):
    history.calls["two"].report["items"] = [{"revision": "of first"}]
    assert found(history) == [("a revision without the content it names", None)]


def test_drift_is_excused_only_after_a_late_write(history):
    drift = {"id": "d", "outcome": "drift", "store": "rows", "keys": ["a"], "time": moment(30)}
    history.journal.append(drift)
    assert found(history) == [("drift", None)]
    history.arrivals[1].landed = 24
    assert found(history) == [("drift", LATE)]
