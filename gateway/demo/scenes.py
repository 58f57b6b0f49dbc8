"""What the demo's agents do. Each scene gives back what really happened, to be printed."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from gateway.authoring.client import Client, report_of
from gateway.demo.server import Notes
from gateway.demo.stage import AGENTS, ROGUE, STORE, Stage
from gateway.failure import Failure
from gateway.operations.actions import system_operator
from gateway.operations.revert.revert import revert
from gateway.operations.revert.selection import Selection
from gateway.tasks import Tasks
from gateway.wire.jsontext import Json

FACTS = 25
RUNBOOK = "deploy/runbook"
_RUNBOOK = """\
Deploys go out on Friday.
The tester signs off first.
Roll back with `make undo`.
Page Ops if it fails.
"""
_TOPICS = {
    "deploy/window": 9,
    "oncall/primary": 6,
    "release/status": 5,
    "incident/summary": 4,
    "api/rate-limits": 3,
    "billing/plan": 2,
}


class Race(NamedTuple):
    acknowledged: int
    kept: int
    merged: int
    conflicts: int


@dataclass
class Copy:
    """A note as one agent read it."""

    client: Client
    name: str
    text: str
    if_match: Json  # empty if the read gave no revision

    async def write(self, text: str) -> Json:
        arguments = {"name": self.name, "text": text} | self.if_match
        return await self.client.call("write_note", arguments)

    async def replace(self, old: str, new: str) -> Json:
        return await self.write(self.text.replace(old, new))


async def read(client: Client, name: str) -> Copy:
    result = await client.call("read_note", {"name": name})
    if result.get("isError"):
        raise Failure(f"the demo stopped: {_told(result)}")
    items = report_of(result).get("items")
    if_match = {"if_match": items[0]["revision"]} if items else {}
    return Copy(client, name, result["structuredContent"]["text"] or "", if_match)


def _told(result: Json) -> str:
    return str(result["content"][-1]["text"])


async def race(clients: list[Client], notes: Notes) -> Race:
    """Each agent adds its facts to one note: it reads the note, and writes it back."""
    name, counts = "shared/facts", Counter[str]()
    await (await read(clients[0], name)).write("")

    async def add(client: Client, fact: str) -> None:
        while True:
            copy = await read(client, name)
            if not (result := await copy.write(copy.text + fact)).get("isError"):
                counts.update(acknowledged=1, merged=int(bool(report_of(result).get("merged"))))
                return
            if report_of(result)["outcome"] != "conflict":
                raise Failure(f"the race stopped: {_told(result)}")
            counts.update(conflicts=1)

    async def add_all(client: Client, agent: str) -> None:
        for number in range(FACTS):
            await add(client, f"{agent} knows {number}\n")

    await asyncio.gather(*map(add_all, clients, AGENTS))
    kept = len(notes.notes[name].splitlines())
    return Race(counts["acknowledged"], kept, counts["merged"], counts["conflicts"])


async def merge(stage: Stage) -> str:
    """What the coder is told, whose edit came after the planner's of another line."""
    await (await read(stage.guarded["planner"], RUNBOOK)).write(_RUNBOOK)
    return await _one_after_the_other(stage, ("Friday", "Tuesday"), ("Page Ops", "Page the coder"))


async def conflict(stage: Stage) -> str:
    """The same, when both edit one line."""
    return await _one_after_the_other(stage, ("Tuesday", "Monday"), ("Tuesday", "Tuesday at 4"))


async def _one_after_the_other(stage: Stage, first: tuple[str, str], late: tuple[str, str]) -> str:
    planner, coder = [await read(stage.guarded[name], RUNBOOK) for name in ("planner", "coder")]
    await planner.replace(*first)
    return _told(await coder.replace(*late))


async def damage(stage: Stage) -> None:
    """One agent spoils a line and deletes a note. Then another does good work on the first."""
    rogue = stage.guarded[ROGUE]
    await (await read(stage.guarded["support"], "oncall/rota")).write("Support has this week.\n")
    await (await read(rogue, RUNBOOK)).replace("Roll back with `make undo`", "Never roll back")
    rota = await read(rogue, "oncall/rota")
    await rogue.call("delete_note", {"name": rota.name} | rota.if_match)
    await (await read(stage.guarded["reviewer"], RUNBOOK)).replace("Monday", "Monday at 10")


async def undo_damage(stage: Stage) -> list[Json]:
    """Each item, with its `state` and its `changes`."""
    selection = Selection(store=STORE, principal=ROGUE, since="1h")
    lines = revert(stage.service.runtime, system_operator(), selection, dry_run=False, diffs=True)
    return [line["item"] async for line in lines if "item" in line]


def keep_busy(stage: Stage, tasks: Tasks) -> None:
    """Gives the console something to show."""
    for line, agent in enumerate(AGENTS[:5]):
        tasks.detach(_work(stage.guarded[agent], partial(_with_opinion, agent, 2 * (line % 3))))
    tasks.detach(_edit_around_the_gateway(stage.notes))


def _with_opinion(agent: str, line: int, text: str) -> str:
    """Agents that share a line conflict, and the others merge."""
    lines = text.splitlines() or ["Open.", "--", "Open.", "---", "Open."]
    lines[line : line + 1] = [f"The {agent} settled on option {random.randrange(100)}."]
    return "\n".join(lines) + "\n"


async def _work(client: Client, change: Callable[[str], str]) -> None:
    while True:
        (name,) = random.choices(list(_TOPICS), list(_TOPICS.values()))
        copy = await read(client, name)
        await asyncio.sleep(random.uniform(0.05, 0.6))
        await copy.write(change(copy.text))
        await asyncio.sleep(random.uniform(0.2, 1.5))


async def _edit_around_the_gateway(notes: Notes) -> None:
    """The next scan, or the next write to the note, finds drift."""
    while True:
        await asyncio.sleep(random.uniform(60, 180))
        by_hand = f"Someone put option {random.randrange(100)} in by hand.\n"
        kept = notes.notes.get("oncall/primary", "").partition("\n")[2]
        notes.notes["oncall/primary"] = by_hand + kept
