"""The guarantees, on three real replicas that are being harmed. soak.py is the long form."""

import pytest

from tests.faults import checker
from tests.faults.run import with_faults, without_gateway


@pytest.mark.timeout(400)
async def test_the_guarantees_hold_while_replicas_backends_and_redis_fail(tmp_path):
    replicas = [
        ("freeze_replica", "lookup"),
        ("kill_replica", "write"),
        ("stall_backend", "write"),
        ("break_connection",),
        ("freeze_replica", "read-back"),
    ]
    # The first freeze comes alone, so that only the fence stands between it and a lost update.
    redis = [("rest", 7), ("restart_redis",), ("fail_over", "crash")]
    history = await with_faults(tmp_path, 1, replicas, redis)

    assert checker.violations(checker.check(history)) == []
    assert len(history.faults) == 7
    outcomes = {entry["outcome"] for entry in history.journal}
    assert outcomes >= {"applied", "conflict", "unknown"}


async def test_without_the_gateway_the_checker_finds_lost_updates():
    findings = checker.violations(checker.check(await without_gateway(1, rounds=15)))
    assert {finding.kind for finding in findings} == {"lost update", "sent, but not on record"}
