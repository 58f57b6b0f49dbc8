"""A batch on the reference memory server, directly and through the gateway."""

import asyncio
import json
import time
from collections import defaultdict
from statistics import median

from gateway.authoring.client import connect, report_of
from gateway.config.settings import Backend
from tests.bench.load import table
from tests.bench.rig import HISTORY
from tests.policies.servers import directly, entity, graph, relation
from tests.support.gateways import token

SIZES = (1, 100, 1000)
GRAPHS = (2000, 20_000)  # entities


def batches(rig, options):
    """The graph has as many relations as entities. Each round leaves it as it was."""
    rows = []
    for entities in GRAPHS:
        stores = [_filled(rig.directory / f"{side}{entities}", entities) for side in "ab"]
        headers = {"Authorization": f"Bearer {token('alice')}"}
        guarded = Backend(url=rig.gateway(store=stores[1], **HISTORY).url, headers=headers)
        times = asyncio.run(
            _rounds(directly(stores[0]), connect("bench", guarded), 3 * options.rounds)
        )
        for tool, *_ in _calls(1):
            cells = []
            for size in SIZES:
                direct, through = map(median, zip(*times[tool, size], strict=True))
                cells.append(f"{through * 1000:.0f} ms, {through / direct:.1f}")
            rows.append((f"{entities:,}", f"`{tool}`", *cells))
    table("Batches", ["entities", "tool", *(f"{size:,} at once" for size in SIZES)], rows)


def _filled(directory, count):
    directory.mkdir()
    fact = "Deploys go out on Tuesday."
    records = [{"type": "entity", **entity(f"e{n}", fact)} for n in range(count)]
    links = (relation(f"e{n}", "knows", f"e{(n + 1) % count}") for n in range(count))
    records += [{"type": "relation", **each} for each in links]
    (directory / "memory.jsonl").write_text("\n".join(map(json.dumps, records)))
    return graph(directory)


def _calls(size):
    """Each call, with the earlier one whose revisions it presents."""
    names = [f"new{n}" for n in range(size)]
    links = [relation(name, "follows", f"e{n}") for n, name in enumerate(names)]
    added = [{"entityName": name, "contents": ["two"]} for name in names]
    return [
        ("create_entities", {"entities": [entity(name, "one") for name in names]}, None),
        ("add_observations", {"observations": added}, "create_entities"),
        ("create_relations", {"relations": links}, None),
        ("delete_relations", {"relations": links}, "create_relations"),
        ("delete_entities", {"entityNames": names}, "add_observations"),
    ]


async def _rounds(direct, guarded, rounds):
    times, revisions = defaultdict(list), {}
    async with direct as direct, guarded as guarded:
        await direct.tools(), await guarded.tools()
        for size in SIZES * rounds:
            for tool, arguments, earlier in _calls(size):
                presented = {"if_match": revisions[earlier]} if earlier else {}
                started = time.perf_counter()
                assert not (await direct.call(tool, arguments)).get("isError")
                between = time.perf_counter()
                report = report_of(reply := await guarded.call(tool, arguments | presented))
                times[tool, size].append((between - started, time.perf_counter() - between))
                assert report["outcome"] == "applied", (tool, size, reply["content"][-1])
                revisions[tool] = ",".join(each.get("revision", "") for each in report["items"])
    return times
