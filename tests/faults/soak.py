"""Long fault runs. Prints their figures, and fails if a guarantee did not hold."""

import argparse
import asyncio
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.faults import checker
from tests.faults.faults import GROUP_STEPS, STEPS
from tests.faults.run import Run
from tests.support.processes import ROOT
from tests.support.release import FIRST, checkout

GATEWAYS = [
    *(("kill_replica", step) for step in (*STEPS, "only write", "any time")),
    *(("freeze_replica", step) for step in (*STEPS, "any time")),
    *(("orphan_child",), ("restart_replica",), ("rename_while_down",)),
    *(("rename", store, when) for store in ("file", "child") for when in ("together", "apart")),
]
BACKENDS = [
    *(("stall_backend", step) for step in STEPS),
    *(("bridge_gives_up", store) for store in ("rows", "bridged")),
    *(("log_line", store) for store in ("bridged", "child")),
    *(("break_connection",), ("bridge_exits",), ("stall_child",), ("freeze_child",), ("odd_meta",)),
]
GROUPS = [
    *(("kill_replica", step) for step in GROUP_STEPS[1:]),
    *(("freeze_replica", "group lookup"), ("stall_backend", "group write"), ("cannot_be_split",)),
    *(("half_lands",), ("break_group_connection",), ("suspend_member",)),
]
FAILOVERS = [
    *(("fail_over", how) for how in ("crash", "planned")),
    *(("cut_off_master", whom) for whom in ("all", "peers")),
]
OUTAGES = [("restart_redis",), *(("cut_off_replica", step) for step in STEPS)]


class Part(NamedTuple):
    ledger: str
    share: float  # of the time
    lanes: list  # Each is faults that come in turn, and the rest after each.
    min_replicas: int = 0


PARTS = {
    "groups": Part("sqlite", 0.15, [(GROUPS, 0.2)]),
    "sqlite": Part("sqlite", 0.2, [([*GATEWAYS, ("fill_disk", "5")], 0.5), (BACKENDS, 1)]),
    "sentinel": Part(
        "sentinel", 0.3, [(GATEWAYS + GROUPS, 2), (BACKENDS, 2), (FAILOVERS + OUTAGES, 8)]
    ),
    "min_replicas": Part("sentinel", 0.2, [(GROUPS, 4), (BACKENDS, 4), (FAILOVERS, 6)], 2),
    "cluster": Part("cluster", 0.15, [(BACKENDS, 2), ([("fail_over", "crash")], 8)]),
}


def schedule(faults, rest, random, seconds):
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


def report(history):
    """Returns the violations."""
    findings, calls = checker.check(history), history.calls.values()
    show("Faults", history.faults)
    print(f"Reads: {len(history.reads)}")
    show("Calls to write", (c.report["outcome"] if c.report else "no answer" for c in calls))
    print(f"Retries: {len(calls) - len({call.text for call in calls})}")
    merged = sum(each.text != history.calls[each.trace].text for each in history.arrivals)
    print(f"Writes that reached a backend: {len(history.arrivals)}, of which merged: {merged}")
    print(f"Combined calls: {len(history.combined)}, with {sum(history.combined)} writes")
    print(f"Calls of which a failover lost something, refusals included: {len(history.forgotten)}")
    show("Outside the conditions", (f"{f.kind}: {f.excuse}" for f in findings if f.excuse))
    violations = checker.violations(findings)
    show("Violations", (finding.kind for finding in violations))
    for finding in violations[:10]:
        print(f"{finding.kind}: {finding.about}")
    return violations


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--seconds", type=int, default=260, help="of faults, over all parts")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--commit", help=f"run that commit's gateway, such as {FIRST}")
    parser.add_argument("--fault", action="append", help="only this one, as 'rename,file,apart'")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    code = checkout(args.commit) if args.commit else ROOT
    usual = [name for name in PARTS if name != "groups" or not args.commit]
    parts, failed = {name: PARTS[name] for name in args.parts or usual}, False
    for name, part in parts.items():
        directory = Path(tempfile.mkdtemp(prefix="soak-"))
        seconds = args.seconds * part.share / sum(each.share for each in parts.values())
        print(f"\n## {name}: seed {args.seed}, {seconds:.0f} s, logs in {directory}", flush=True)
        lanes = [([each.split(",") for each in args.fault], 2)] if args.fault else part.lanes
        if args.commit:  # A release has no groups.
            lanes = [
                (own, rest)
                for faults, rest in lanes
                if (own := [f for f in faults if f not in GROUPS])
            ]
        schedules = [schedule(*lane, Random(args.seed), seconds) for lane in lanes]
        options = {"released": code == checkout(FIRST), "min_replicas": part.min_replicas}
        run = Run(directory, part.ledger, code=code, **options)
        if report(history := asyncio.run(run.suffer(args.seed, *schedules))):
            (directory / "history.json").write_text(json.dumps(asdict(history), default=list))
            failed = True
        else:
            shutil.rmtree(directory)
    return failed


if __name__ == "__main__":
    sys.exit(main())
