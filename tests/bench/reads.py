"""What `history.reads` costs in CPU and in space."""

import sqlite3
import time
from contextlib import closing

from tests.bench.load import Case, alternate, table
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
    """The ledger after a million reads through a gateway, and a read's CPU then."""
    rows = []
    for label, name in (("of 1,000 items", "any#"), ("each of another item", "any@")):
        file = rig.directory / f"{len(rows)}.db"
        gateway = rig.gateway(ledger=f"sqlite:///{file}", **KEPT)
        case, calls = read(label, gateway, name), 0
        for goal in (options.calls // 10, options.calls):
            while calls < goal:
                calls += case.run(5)["calls"]
            time.sleep(2)  # for the last batch
            rows.append((label, f"{calls:,}", *_kept(file), f"{gateway.resident_mib():.0f}"))
    table("A million reads", ["reads", "calls", "rows", "ledger, MiB", "gateway, MiB"], rows)
    _compare("After a million reads", _on_notes(rig, gateway), options)


def _on_notes(rig, keeping=None):
    """The benchmark's own server costs nothing, so the gateway's share shows the most."""
    both = rig.gateway(**NOT_KEPT), keeping or rig.gateway(**KEPT)
    kinds = {"notes, one of 1,000": "any#", "notes, each time one never read before": "any@"}
    return {label: [read(label, each, name) for each in both] for label, name in kinds.items()}


def _compare(title, pairs, options):
    alternate([case for pair in pairs.values() for case in pair], options)
    rows = [(k, f"{a['cpu']:.0f}", f"{b['cpu']:.0f}", b.times(a)) for k, (a, b) in pairs.items()]
    table(title, ["", "CPU µs", "with `history.reads`", "ratio"], rows)


def _kept(file):
    with closing(sqlite3.connect(file)) as db:
        [(rows,)] = db.execute("SELECT count(*) FROM reads")
        [(size,)] = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
    return f"{rows:,}", f"{size / 2**20:.1f}"
