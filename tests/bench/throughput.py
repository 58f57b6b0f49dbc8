"""Agents that each work on an item of their own, on real servers with their shipped packs."""

import asyncio
import json
import time
from itertools import count, cycle
from statistics import median

from tests.bench.load import Case, alternate, table
from tests.bench.rig import APPLIED, FACT, HISTORY, read, write
from tests.policies.servers import directly, entity
from tests.support.gateways import server_filesystem, server_memory
from tests.support.release import LAST, checkout

ENTITIES = 2000


class Graph:
    """server-memory's file. Each round starts from the same one, and works on other entities."""

    def __init__(self, directory):
        directory.mkdir()
        self.store, self._file = server_memory(directory), directory / "memory.jsonl"
        self._first = cycle(range(0, ENTITIES - 64, 64))

    def refill(self):
        """Returns the number of the round's first entity."""
        records = ({"type": "entity", **entity(f"e{n}", FACT)} for n in range(ENTITIES))
        self._file.write_text("\n".join(map(json.dumps, records)))
        return next(self._first)

    def added(self):
        lines = self._file.read_text().splitlines()
        return sum(len(json.loads(line)["observations"]) - 1 for line in lines)


class Adding(Case):
    """Each agent adds facts to an entity of its own. The file must have all that were applied."""

    def __init__(self, gateway, graph, agents, reads=0):
        added = {"observations": [{"entityName": "e%", "contents": ["fact @"]}]}
        super().__init__("add", gateway, "add_observations", added, APPLIED, agents, agents)
        self._graph, self.reads = graph, (reads, "open_nodes", {"names": ["e%"]})

    def run(self, seconds):
        self.first = self._graph.refill()
        found = super().run(seconds)
        assert self._graph.added() >= found["writes"], "the gateway lost a write"
        return found


async def _directly(client, graph, agents, reads, seconds):
    """The calls that are acknowledged in a second, and the writes that are kept."""
    first, calls = graph.refill(), 0

    async def work(number):
        nonlocal calls
        name = f"e{first + number}"
        for turn in count(number):
            if time.perf_counter() > started + seconds:
                return
            if turn % (reads + 1) == 0:
                fact = {"entityName": name, "contents": [f"fact {started} {turn}"]}
                reply = await client.call("add_observations", {"observations": [fact]})
            else:
                reply = await client.call("open_nodes", {"names": [name]})
            assert not reply.get("isError"), reply
            calls += 1

    started = time.perf_counter()
    await asyncio.gather(*map(work, range(agents)))
    took = time.perf_counter() - started
    return calls / took, graph.added() / took


def memory(rig, options):
    """server-memory with 2,000 entities, directly and through the gateway."""
    plain, guarded = Graph(rig.directory / "plain"), Graph(rig.directory / "guarded")
    gateway = rig.gateway(store=guarded.store, **HISTORY)
    shapes = {"8 agents add": (8, 0), "64 agents add": (64, 0), "64 agents, 4 reads to 1": (64, 4)}

    async def one_round(client, agents, reads, seconds):
        calls, kept = await _directly(client, plain, agents, reads, seconds)
        found = Adding(gateway, guarded, agents, reads).run(seconds)
        return calls, kept, found["rate"], found["writes"] / found["seconds"], found["rate"] / calls

    async def rounds():
        async with directly(plain.store) as client:
            await one_round(client, 64, 1, 1)
            return [
                [await one_round(client, *shape, 3 * options.seconds) for shape in shapes.values()]
                for _ in range(options.rounds)
            ]

    rows = []
    for label, runs in zip(shapes, zip(*asyncio.run(rounds()), strict=True), strict=True):
        *rates, ratio = map(median, zip(*runs, strict=True))
        rows.append((label, *(f"{rate:.0f}" for rate in rates), f"{ratio:.2f}"))
    header = ["directly: calls/s", "writes kept/s", "through the gateway: calls/s", "writes kept/s"]
    table("server-memory", ["", *header, "ratio of calls"], rows)


def _on_real_servers(rig, name, agents, **code):
    graph, root = Graph(rig.directory / name), rig.directory / f"{name}-files"
    entities = rig.gateway(store=graph.store, **HISTORY, **code)
    files = rig.gateway(store=server_filesystem(root), **HISTORY, **code)
    note = {"path": f"{root}/~.md", "content": f"{FACT} @", "if_match": "^"}
    return {f"server-memory, {n}": Adding(entities, graph, n) for n in agents} | {
        f"server-filesystem, {n}": Case("files", files, "write_file", note, APPLIED, n, n)
        for n in agents
    }


def real(rig, options):
    """Writes to server-memory and server-filesystem, by one agent and by many."""
    cases = _on_real_servers(rig, "graph", (1, 16, 64))
    bare = read("bare", rig.server("bare", rig.backend.url), success=FACT)
    alternate([bare, *cases.values()], options)
    rows = [(k, f"{c['rate']:.0f}", f"{c['p50']:.1f}", c.times(bare)) for k, c in cases.items()]
    table("Real servers", ["server, agents", "writes/s", "p50 ms", "CPU / bare"], rows)


def release(rig, options):
    """The writes of 64 agents, and calls to the small backend, against the last release."""
    sides = []
    for name, code in (("now", {}), ("then", {"code": checkout(LAST)})):
        notes = rig.gateway(**HISTORY, **code)
        own = {"a read, 16": read("read", notes), "a write under `key`, 16": write("write", notes)}
        sides.append(_on_real_servers(rig, name, (64,), **code) | own)
    pairs = {label: [side[label] for side in sides] for label in sides[0]}
    alternate([case for pair in pairs.values() for case in pair], options, times=2)
    rows = [
        (label, *(now.times(then, figure) for figure in ("rate", "p50", "cpu")))
        for label, (now, then) in pairs.items()
    ]
    table(f"As a multiple of {LAST}", ["server, agents", "calls/s", "p50", "CPU"], rows)
