"""Reverts random stories by today's planner, by the last release's, and by `git merge-file`.

python -m tests.operations.revert.measure [STORIES [FIRST SEED]]
"""

import asyncio
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace as Fake

from gateway.operations.history.writes import Write
from gateway.operations.revert.plan import Planner
from gateway.operations.revert.selection import Target
from gateway.policy.revision import revision
from gateway.policy.snapshot import Item, Presence
from tests.operations.revert.graph_stories import GraphStory
from tests.operations.revert.text_stories import TextStory
from tests.support.release import LAST, checkout

LEAST_SHARE = 0.97  # of what the last release reverts rightly


def stories(count, first=0):
    """Four in five are of a text."""
    seeds = range(first, first + count)
    return [(TextStory if seed % 5 else GraphStory)(random.Random(seed)) for seed in seeds]


async def plan_of(story):
    names = [revision("team", "it", each) for each in story.versions]
    kept = {name: Fake(content=each) for name, each in zip(names, story.versions, strict=True)}

    async def versions(_, wanted):
        return [kept[name] for _, name in wanted]

    writes = [
        Write(
            names[n - 1],
            names[n],
            str(n),
            "applied",
            principal=story.writers[n],
            again=story.again[n] or (),
        )
        for n in range(1, len(names))
    ]
    target = Target("it", [str(n) for n, who in enumerate(story.writers) if who == "bob"])
    store, address = Fake(name="team", ledger=Fake(versions=versions)), Fake(lookup=story)
    item = Item("it", Presence.PRESENT, names[-1], address, story.versions[-1])
    return await Planner(store, target, False, story.versions[0]).plan(item, writes, True)


async def by_today(told):
    """For each story, whether the revert reports success, and its result."""
    return [(not plan.left, plan.wanted) for plan in [await plan_of(story) for story in told]]


def by_the_release(told):
    command = [sys.executable, Path(__file__).with_name("released_plans.py")]
    given = json.dumps([[story.versions, story.writers, story.sets] for story in told]).encode()
    done = subprocess.run(
        command, cwd=checkout(LAST), input=given, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def by_git(story, directory):
    """Merges each of bob's writes out, newest first, as `git revert` does."""
    files = [directory / name for name in ("now", "after", "before")]
    files[0].write_bytes(story.versions[-1].encode())
    for n in reversed(range(len(story.writers))):
        if story.writers[n] == "bob":
            files[1].write_bytes(story.versions[n].encode())
            files[2].write_bytes(story.versions[n - 1].encode())
            if subprocess.run(["git", "merge-file", "-q", *files]).returncode:
                return False, None
    return True, files[0].read_bytes().decode()


def verdicts(told, results):
    return [
        "left" if not success else "wrong" if story.fault(content) else "right"
        for story, (success, content) in zip(told, results, strict=True)
    ]


def share(judged, released):
    """How much of what the release reverts rightly is still reverted rightly."""
    return sum(
        each == ("right", "right") for each in zip(judged, released, strict=True)
    ) / released.count("right")


def main(count=10_000, first=0):
    every, sound = stories(count, first), True
    for kind in (TextStory, GraphStory):
        told = [story for story in every if isinstance(story, kind)]
        results = {"today": asyncio.run(by_today(told)), LAST: by_the_release(told)}
        if kind is TextStory:
            with tempfile.TemporaryDirectory() as directory:
                results["git merge-file"] = [by_git(story, Path(directory)) for story in told]
        judged = {name: verdicts(told, each) for name, each in results.items()}
        print(f"{kind.__name__}: {len(told):,}")
        for name, each in judged.items():
            counts = "  ".join(f"{Counter(each)[v]:5} {v}" for v in ("right", "left", "wrong"))
            print(
                f"  {name:15}{counts}  {share(each, judged[LAST]):.1%} of the release's right ones"
            )
        sound &= (
            "wrong" not in judged["today"] and share(judged["today"], judged[LAST]) >= LEAST_SHARE
        )
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
