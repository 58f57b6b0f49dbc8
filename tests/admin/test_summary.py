"""/api/v1/summary."""

import os
import signal
from pathlib import Path

import pytest

from tests.admin.scenes import clash, update, write
from tests.support.backend import result
from tests.support.gateways import EVERYTHING
from tests.support.processes import eventually


def by_name(found):
    return {each["principal"]: each for each in found["principals"]}


def children():
    lists = Path("/proc/self/task").glob("*/children")
    return {int(pid) for each in lists for pid in each.read_text().split()}


async def test_it_names_the_contended_keys_and_who_lost_to_whom(serve, backend, any_ledger):
    gateway = await serve(backend.store(), ledger=any_ledger)
    await clash(gateway.carol, gateway.alice, "budget")
    await clash(gateway.alice, gateway.bob)
    await clash(gateway.alice, gateway.bob)
    await write(gateway.alice, "calm", "one writer")
    found = await gateway.api("summary")
    assert (found["writes"], found["conflicts"], found["conflictRate"]) == (10, 3, 0.3)
    assert found["outcomes"] == {"applied": 7, "conflict": 3}
    assert not found["truncated"]
    assert found["keys"] == [
        {"store": "team", "key": "plan", "writes": 6, "conflicts": 2},
        {"store": "team", "key": "budget", "writes": 3, "conflicts": 1},
    ]
    assert found["pairs"] == [
        {"principal": "bob", "rival": "alice", "conflicts": 2},
        {"principal": "alice", "rival": "carol", "conflicts": 1},
    ]
    assert [sum(b[name] for b in found["series"]) for name in ("writes", "conflicts")] == [10, 3]
    assert (await gateway.api("summary", store="other"))["writes"] == 0
    assert (await gateway.api("summary", since=found["until"]))["writes"] == 0


async def test_other_refusals_do_not_flatter_the_rate_and_reads_are_no_attempts(serve, backend):
    gateway = await serve(backend.store(access=[EVERYTHING[0] | {"who": ["alice", "bob"]}]))
    await clash(gateway.alice, gateway.bob)
    for _ in range(5):
        assert (await write(gateway.carol, "plan", "mine")).outcome == "forbidden"
        assert (await gateway.carol.call("read_note", name="plan")).outcome == "forbidden"
    found = await gateway.api("summary")
    assert found["conflictRate"] == 1 / 3
    assert by_name(found)["carol"]["outcomes"] == {"forbidden": 5}


async def test_a_quiet_principal_differs_from_one_whose_writes_are_lost(serve, backend):
    gateway = await serve(backend.store())
    await write(gateway.bob, "first", "kept")
    backend.always["write_note"] = lambda _: result({"saved": True})
    await write(gateway.bob, "second", "dropped")
    kept, dropped = (entry["time"] for entry in await gateway.journal())
    principals = by_name(await gateway.api("summary"))
    assert principals["bob"] == {
        "principal": "bob",
        "attempted": 2,
        "conflicts": 0,
        "observed": 0,
        "merged": 0,
        "outcomes": {"applied": 1, "not_applied": 1},
        "turnedAway": 0,
        "lastAttempt": dropped,
        "lastApplied": kept,
    }
    assert (principals["carol"]["attempted"], principals["carol"]["lastAttempt"]) == (0, None)


async def test_what_observe_mode_let_through_is_a_conflict_as_in_the_metrics(serve, backend):
    gateway = await serve(backend.store(mode="observe"))
    await clash(gateway.alice, gateway.bob)
    found = await gateway.api("summary")
    assert (found["writes"], found["conflicts"], found["observed"]) == (3, 1, 1)
    assert found["outcomes"] == {"applied": 3}
    assert by_name(found)["bob"]["conflicts"] == by_name(found)["bob"]["observed"] == 1
    assert await gateway.outcomes(marked="conflict") == ["applied"]
    assert found["pairs"] == [{"principal": "bob", "rival": "alice", "conflicts": 1}]
    assert await gateway.metric("coherence_conflicts_total", mode="observe") == 1
    assert await gateway.metric("coherence_writes_total") == 3


async def test_drift_is_nobodys_write_and_leaves_no_rival(serve, backend):
    gateway = await serve(backend.store())
    seen = (await update(gateway.alice, "plan", "Friday")).revision
    backend.notes["plan"] = "by hand"
    await write(gateway.alice, "plan", "Sunday", seen)
    found = await gateway.api("summary")
    assert (found["writes"], found["outcomes"]["drift"]) == (2, 1)
    assert found["pairs"] == [{"principal": "alice", "rival": None, "conflicts": 1}]
    assert None not in by_name(found)


async def test_a_counting_process_that_is_killed_is_replaced(serve, backend):
    gateway, others = await serve(backend.store()), children()
    await clash(gateway.alice, gateway.bob)
    assert (await gateway.api("summary"))["writes"] == 3
    (counting,) = children() - others
    os.kill(counting, signal.SIGKILL)
    await eventually(lambda: counting not in children())
    await write(gateway.alice, "calm", "one writer")
    assert (await gateway.api("summary"))["writes"] == 4


async def test_any_period_has_a_short_series_and_no_rate_without_writes(serve, backend):
    gateway = await serve(backend.store())
    for since, step in (("1s", 1), ("5m", 5), ("15m", 10), ("1h", 60), ("7d", 7200)):
        found = await gateway.api("summary", since=since)
        assert (found["stepSeconds"], found["conflictRate"]) == (step, None)
    assert 80 < len((await gateway.api("summary", since="1970-01-01"))["series"]) <= 92


@pytest.mark.parametrize(
    ("query", "told"),
    [("since=soon", "such as 15m"), ("since=2999-01-01", "in the past"), ("stor=a", "store")],
)
async def test_a_bad_parameter_is_explained(serve, backend, http, query, told):
    gateway = await serve(backend.store())
    async with http.get(f"{gateway.admin_url}/api/v1/summary?{query}") as response:
        assert response.status == 400
        assert told in (await response.json())["error"]
