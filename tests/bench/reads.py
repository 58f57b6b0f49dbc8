"""What `history.reads` costs in CPU and in space."""

import asyncio
import sqlite3
import time
from contextlib import closing

from gateway.config.settings import Retention
from gateway.ledger.sqlite.ledger import SqliteLedger
from gateway.policy.revision import revision
from gateway.stores.reads import FLUSH_SECONDS, ReadLog
from tests.bench.load import Case, table
from tests.bench.rig import read
from tests.bench.throughput import Graph

KEPT = {"history": {"reads": "7d"}}
NOT_KEPT = {"history": {}}


def reads(rig, options):
    """The gateway's CPU for a read, without `history.reads` and with it."""
    graphs = [Graph(rig.directory / name) for name in ("without", "with")]
    for graph in graphs:
        graph.refill()
    real = [
        rig.gateway(store=graph.store, **settings)
        for graph, settings in zip(graphs, (NOT_KEPT, KEPT), strict=True)
    ]

    def on_graph(tool, arguments):
        return [Case(tool, each, tool, arguments, '"revision"', connections=4) for each in real]

    pairs = {
        "server-memory, one of 1,000 entities": on_graph("open_nodes", {"names": ["e#"]}),
        "server-memory, a search that finds 111": on_graph("search_nodes", {"query": "e19"}),
        "server-memory, all 2,000 entities": on_graph("read_graph", {}),
    }
    _compare("Reads that are kept", pairs | _on_notes(rig), options)


def million_reads(rig, options):
    """The ledger after a million reads by 10 readers, and what a read then costs."""
    rows = []
    for items in (1000, options.calls // 10):
        file = rig.directory / f"{items}.db"
        asyncio.run(_record(file, options.calls, items))
        rows.append((f"{options.calls:,}", f"{items:,}", *_kept(file)))
    table("A million reads", ["reads", "items", "rows", "ledger, MiB"], rows)
    full = rig.gateway(ledger=f"sqlite:///{file}", **KEPT)
    _compare("After a million reads", _on_notes(rig, full), options)


async def _record(file, calls, items):
    """By the gateway's own record, as a million requests would take a quarter of an hour."""
    ledger = await SqliteLedger.open(file, Retention())
    await ledger.status("s0", 0)
    log = ReadLog(ledger)
    for call in range(calls):
        key = f"item {call // 10 % items}"
        log.add("s0", f"agent{call % 10}", "", [(key, revision("s0", key, "a fact"))])
        if call % 5000 == 0:
            await log.flush()
    await log.flush()
    await ledger.close()


def _on_notes(rig, keeping=None):
    """The benchmark's own server costs nothing, so the gateway's share shows the most."""
    both = rig.gateway(**NOT_KEPT), keeping or rig.gateway(**KEPT)
    kinds = {"notes, one of 1,000": "any#", "notes, each time one never read before": "any@"}
    return {label: [read(label, each, name) for each in both] for label, name in kinds.items()}


def _compare(title, pairs, options):
    """The two of a pair run at once, so that whatever else the machine does falls on both."""
    for pair in pairs.values():
        for _ in range(1 + options.rounds):
            for case in pair:
                case.start(options.seconds)
            time.sleep(options.seconds + FLUSH_SECONDS + 0.1)  # The last batch counts too.
            for case in pair:
                case.finish()
        for case in pair:
            del case.rounds[0]
    rows = [(k, f"{a['cpu']:.0f}", f"{b['cpu']:.0f}", b.times(a)) for k, (a, b) in pairs.items()]
    table(title, ["", "CPU µs", "with `history.reads`", "ratio"], rows)


def _kept(file):
    with closing(sqlite3.connect(file)) as db:
        [(rows,)] = db.execute("SELECT count(*) FROM reads")
        [(size,)] = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    return f"{rows:,}", f"{size / 2**20:.1f}"
