"""Every kind of write at once, on real servers, judged by the replies and the servers' files.

Each fact is unique and names its item. So the store must end with exactly the facts that were
reported as added and not as removed, whatever the order in which the writes went.
"""

import asyncio
import json
import re
from collections import Counter
from itertools import count
from random import Random

import pytest

from gateway.coherence.write import lease
from tests.operations.review.kit import post, without_waiting
from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import entity, graph, lines, revert

__all__ = ["without_waiting"]

SEED, STEPS = 1, 8
NAMES = [f"item{n}" for n in range(5)]
SETTINGS = {
    "history": {},
    "merge": True,
    "shared": True,
    "preconditions": "remembered",
    "review": [{"who": ["agent0", "agent1"]}],
    "rate_limits": {"touched": "6/h"},
    "timeouts": {"lock": 600, "write": 600, "read": 600},
}
NOT_WRITTEN = {"conflict", "precondition_required", "invalid", "failed", "rate_limited"}


class Memory:
    def __init__(self, directory, facts):
        self.directory, self.store = directory, server_memory(directory, **SETTINGS)
        records = ({"type": "entity"} | entity(name, *own) for name, own in facts.items())
        (directory / "memory.jsonl").write_text("\n".join(map(json.dumps, records)))

    async def read(self, agent, name):
        reply = await agent.call("open_nodes", names=[name])
        return reply.data["entities"][0]["observations"], reply.revision

    def content(self, name, facts):
        return entity(name, *facts)

    def change(self, random, name, facts, old, new):
        if old:
            return "replace_observation", {"entityName": name, "old": old, "new": new}
        name = name if random.random() < 0.8 else "nobody"  # It spoils a combined call.
        return "add_observations", {"observations": [{"entityName": name, "contents": [new]}]}

    def facts(self):
        return [fact for _, own in graph(self.directory)[0].values() for fact in own]


class Files:
    def __init__(self, directory, facts):
        self.root = directory / "files"
        self.store = server_filesystem(self.root, **SETTINGS)
        for name, own in facts.items():
            (self.root / name).write_text(self.content(name, own))

    async def read(self, agent, name):
        reply = await agent.call("read_file", path=f"{self.root}/{name}")
        return reply.result["content"][0]["text"].split(), reply.revision

    def content(self, name, facts):
        return "".join(f"{fact}\n" for fact in facts)

    def change(self, random, name, facts, old, new):
        path = f"{self.root}/{name}"
        if old and random.random() < 0.5:
            return "edit_file", {"path": path, "edits": [{"oldText": old, "newText": new}]}
        at = facts.index(old) if old else random.randrange(len(facts))
        facts = [*facts[:at], new, *facts[at + bool(old) :]]
        return "write_file", {"path": path, "content": self.content(name, facts)}

    def facts(self):
        return [fact for name in NAMES for fact in (self.root / name).read_text().split()]


@pytest.mark.parametrize(
    ("kind", "any_ledger"), [(Memory, "redis"), (Files, "sqlite")], indirect=["any_ledger"]
)
async def test_callers_are_told_what_happened(serve, tmp_path, monkeypatch, kind, any_ledger):
    monkeypatch.setattr(lease, "_SLOW_SECONDS", 600)  # No read is torn, however busy the machine.
    numbers = count()

    def fact(name, sort="fact"):
        return f"{sort}-of-{name}-{next(numbers)}."

    first = {name: [fact(name) for _ in range(8)] for name in NAMES}
    server, expected = kind(tmp_path, first), Counter(f for own in first.values() for f in own)
    gateway = await serve(server.store, ledger=any_ledger)
    told = {}  # by entry

    async def approved(hold):
        """Two operators approve it at once."""
        both = [post(gateway, "review/approve", ids=[hold]) for _ in range(2)]
        results = [each["results"][0] for each in await asyncio.gather(*both)]
        [ended] = [each for each in results if each["outcome"] and not each["held"]]
        return ended

    async def write(random, agent, name):
        facts, revision = await server.read(agent, name)
        replaceable = [each for each in facts if each.startswith("fact")]
        old = random.choice(replaceable) if random.random() < 0.6 else None
        new = fact(name, "fact" if old else "junk")
        tool, arguments = server.change(random, name, facts, old, new)
        if random.random() < 0.5 and tool != "add_observations":
            arguments["if_match"] = revision
        headers = {"Idempotency-Key": new if (twice := random.random() < 0.3) else None}
        calls = (agent.call(tool, **arguments, _headers=headers) for _ in range(1 + twice))
        reports = []
        for reply in await asyncio.gather(*calls):
            assert set(re.findall(r"of-(item\d)", reply.raw.decode())) <= {name}, reply.text
            reports.append(reply.report)
        for hold in {each["id"] for each in reports if each["outcome"] == "held"}:
            reports.append(await approved(hold))
        told.update({each["entry"]: each["outcome"] for each in reports})
        assert {each["outcome"] for each in reports} <= {"applied", "held", *NOT_WRITTEN}, reports
        for entry in {each["entry"] for each in reports if each["outcome"] == "applied"}:
            expected.update({new: 1, old: -1} if old else [new])
            if not old and random.random() < 0.5:
                expected[new] -= (await revert(gateway, entry=entry))["restored"]

    async def work(number):
        random, agent = Random(f"{SEED} {number}"), gateway.agent(f"agent{number}")
        for _ in range(STEPS):
            await write(random, agent, random.choice(NAMES))

    async def imports():
        for name in NAMES:
            facts, new = (await server.read(gateway.carol, name))[0], fact(name)
            base, content = (server.content(name, each) for each in (facts, [*facts, new]))
            items = [{"key": name, "content": content, "base": base}]
            *_, end = [line async for line in lines(gateway, "import", items=items)]
            expected[new] += end["result"]["imported"]

    await asyncio.wait_for(asyncio.gather(imports(), *map(work, range(8))), 150)
    assert Counter(server.facts()) == expected
    writes = [e for e in await gateway.journal(store="team") if e["outcome"] != "approved"]
    agents = [(e["id"], e["outcome"]) for e in writes if e["principal"].startswith("agent")]
    assert sorted(agents) == sorted(told.items())
    last = {}  # Each write starts from what the one before it left.
    for entry in writes:
        for key, revision in entry.get("after", {}).items():
            assert last.get(key, entry["before"][key]) == entry["before"][key]
            last[key] = revision
