"""A long fault run. Prints its figures, and fails if a guarantee did not hold."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from tests.faults import checker
from tests.faults.faults import STEPS
from tests.faults.run import with_faults

REPLICAS_AND_BACKENDS = [
    *(("kill_replica", step) for step in (*STEPS, "any time")),
    *(("freeze_replica", step) for step in (*STEPS, "any time")),
    *(("stall_backend", step) for step in STEPS),
    ("break_connection",),
]
REDIS = [("restart_redis",), ("fail_over", "crash"), ("fail_over", "planned")]


def schedule(faults, random, seconds, rest):
    """Every fault once in each round, in a new order."""
    deadline = time.monotonic() + seconds
    while True:
        for fault in random.sample(faults, len(faults)):
            if time.monotonic() > deadline:
                return
            yield fault
            yield "rest", rest


def show(title, values):
    counts = Counter(values)
    print(f"{title}: {counts.total()}")
    for name, count in sorted(counts.items()):
        print(f"  {count:7}  {name}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Seed {args.seed}, {args.seconds} s. The logs are in {directory}.", flush=True)
    schedules = (
        schedule(REPLICAS_AND_BACKENDS, Random(args.seed), args.seconds, 1),
        schedule(REDIS, Random(args.seed), args.seconds, 15),
    )
    history = asyncio.run(with_faults(directory, args.seed, *schedules, linger=10))
    findings = checker.check(history)
    calls = history.calls.values()
    show("Faults", history.faults)
    print(f"Reads: {len(history.reads)}")
    show("Calls to write", (c.report["outcome"] if c.report else "no answer" for c in calls))
    print(f"Retries: {len(calls) - len({call.text for call in calls})}")
    print(f"Writes that reached a backend: {len(history.arrivals)}")
    show("Journal entries", (entry["outcome"] for entry in history.journal))
    print(f"Calls of which a failover lost something: {len(history.forgotten)}")
    show("Outside the conditions", (f"{f.kind}: {f.excuse}" for f in findings if f.excuse))
    violations = checker.violations(findings)
    show("Violations", (f"{finding.kind}: {finding.about}" for finding in violations))
    if not violations:
        shutil.rmtree(directory)
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
