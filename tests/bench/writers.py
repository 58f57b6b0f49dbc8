"""Many writers on one item."""

import asyncio
import time
from collections import Counter
from statistics import median

import aiohttp

from tests.bench.load import Case, alternate, table
from tests.bench.rig import APPLIED
from tests.support.agent import Agent
from tests.support.gateways import server_filesystem, token


def contention(rig, options):
    """Many writers on one key."""
    gateway, arguments = rig.gateway(), {"name": "hot", "text": "@"}
    rig.put("hot", "")
    cases = [
        Case(label, gateway, tool, arguments, APPLIED, writers, writers)
        for label, tool in (("append", "set_note"), ("read, then correct", "update"))
        for writers in (8, 64)
    ]
    alternate(cases, options)
    rows = [
        (
            *(case.label, case.connections, f"{case['rate']:.0f}"),
            f"{case['fewest']:.0f} of {case['calls'] / case.connections:.0f}",
            f"{case['slowest']:.0f}",
        )
        for case in cases
    ]
    header = ["", "writers", "applied/s", "fewest for one writer, of a fair share", "slowest ms"]
    table("One key", header, rows)


def merging(rig, options):
    """Agents edit their own lines of one 24 kB file on the reference filesystem server."""
    root = rig.directory / "files"
    gateway = rig.gateway(store=server_filesystem(root), history={}, merge=True)
    runs = {(tool, agents): [] for tool in ("edit_file", "write_file") for agents in (8, 64)}
    for number in range(options.rounds):
        for tool, agents in runs:
            file = root / f"{tool}-{agents}-{number}.md"
            editing = _edit_own_lines(gateway.url, file, tool, agents, 2 * options.seconds)
            runs[tool, agents].append(asyncio.run(editing))

    def figure(name, *case):
        return median(run[name] for run in runs[case])

    rows = [
        (
            *(f"`{tool}`", agents, f"{figure('rate', tool, agents):.0f}"),
            f"{figure('rate', tool, agents) / figure('rate', tool, 8):.2f}",
            *(sum(run[name] for run in found) for name in ("merged", "conflicts")),
            f"{min(run['fewest'] for run in found)} of {figure('share', tool, agents):.0f}",
        )
        for (tool, agents), found in runs.items()
    ]
    header = ["", "agents", "applied/s", "/ 8 agents", "merged", "conflicts"]
    table("Own lines of one file", [*header, "fewest for one agent, of a fair share"], rows)


async def _edit_own_lines(url, file, tool, agents, seconds):
    """Each reads, then edits, with no pause. The file must end with every agent's last edit."""
    applied, counts = [0] * 64, Counter()

    def line(agent, edits):
        return f"Agent {agent} has made {edits} edits.\n"

    def text():
        prose = "".join(f"Paragraph {{0}}, line {n}: {'and so on, ' * 6}\n" for n in range(4))
        return "".join(line(n, edits) + prose.format(n) for n, edits in enumerate(applied))

    async def edit(number):
        agent = Agent(http, url, token(f"agent{number % 8}"))
        while time.perf_counter() < started + seconds:
            read = await agent.call("read_text_file", path=str(file))
            old, new = line(number, applied[number]), line(number, applied[number] + 1)
            if tool == "edit_file":
                change = {"edits": [{"oldText": old, "newText": new}]}
            else:
                change = {"content": read.data["content"].replace(old, new)}
            reply = await agent.call(tool, path=str(file), if_match=read.revision, **change)
            assert reply.outcome in ("applied", "conflict"), reply.text
            applied[number] += reply.outcome == "applied"
            counts["conflicts"] += reply.outcome == "conflict"
            counts["merged"] += reply.report.get("merged", False)

    file.write_text(text())
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        started = time.perf_counter()
        await asyncio.gather(*map(edit, range(agents)))
        rate = sum(applied) / (time.perf_counter() - started)
    assert file.read_text() == text(), "an edit was lost"
    return {**counts, "rate": rate, "fewest": min(applied[:agents]), "share": sum(applied) / agents}
