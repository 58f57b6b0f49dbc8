"""The guarantees, on real gateways that are being harmed. soak.py is the long form."""

import pytest

from tests.faults import checker
from tests.faults.run import Run, without_gateway
from tests.support.release import FIRST, checkout


async def holds(run, *schedules):
    history = await run.suffer(1, *schedules)
    assert checker.violations(checker.check(history)) == []
    assert len(history.faults) == sum(name != "rest" for each in schedules for name, *_ in each)
    assert {entry["outcome"] for entry in history.journal} >= {"applied", "conflict", "unknown"}
    assert any(entry.get("merged") for entry in history.journal)
    assert history.combined


@pytest.mark.timeout(400)
async def test_the_guarantees_hold_while_replicas_redis_and_the_network_fail(tmp_path):
    # The freeze comes alone, so that only the fence stands between it and a lost update.
    replicas = [("freeze_replica", "lookup"), ("kill_replica", "write")]
    redis = [("rest", 6), ("cut_off_master", "peers")]
    reloads = [("rest", 6), ("rename", "file", "apart")]
    await holds(Run(tmp_path, "sentinel"), replicas, redis, reloads)


@pytest.mark.timeout(400)
async def test_the_guarantees_hold_while_bridges_children_and_the_disk_fail(tmp_path):
    bridges = [("bridge_gives_up", "bridged"), ("bridge_exits",), ("log_line", "bridged")]
    children = [("odd_meta",), ("freeze_child",), ("rename", "child", "together")]
    http = [("stall_backend", "write"), ("break_connection",), ("half_lands",)]
    await holds(
        Run(tmp_path, "sqlite"), bridges, [*children, ("orphan_child",), ("fill_disk", "2")], http
    )


async def test_without_the_gateway_the_checker_finds_lost_updates():
    findings = checker.violations(checker.check(await without_gateway(1, rounds=15)))
    assert {finding.kind for finding in findings} == {"lost update", "sent, but not on record"}


@pytest.mark.heavy
async def test_with_a_gateway_that_trusts_a_bridge_the_checker_finds_a_false_report(tmp_path):
    run = Run(tmp_path, "sqlite", code=checkout(FIRST), released=True)
    findings = checker.check(await run.suffer(1, [("bridge_gives_up", "bridged")]))
    assert "told failed, for which there was no cause" in {finding.kind for finding in findings}
