"""What one call costs."""

from tests.bench.load import Case, alternate, table
from tests.bench.rig import APPLIED, FACT, HISTORY, read, write
from tests.support.redis import Redis

REMEMBERED = {"preconditions": "remembered"}


def hop(rig, options):
    """Reads and writes, against a bare hop."""
    redis = Redis(rig.processes, rig.directory).url
    by_key, serial = (rig.gateway(each, **HISTORY) for each in ("key", "serial"))
    shared = rig.gateway("serial", ledger=f"{redis}/0", **HISTORY)
    cases = [
        bare := read("bare aiohttp hop", rig.server("bare", rig.backend.url), success=FACT),
        read("read", serial),
        read("read, `remembered`", rig.gateway("serial", **HISTORY, **REMEMBERED), "any@"),
        read("read on Redis", shared),
        write("write, `serial`", serial),
        write("write, `key`", by_key),
        write("write, `key`, without history", rig.gateway()),
        write("write on Redis, `serial`", shared),
        write("write on Redis, `key`", rig.gateway(ledger=f"{redis}/1", **HISTORY)),
    ]
    _costs("One hop", cases, bare, options, times=3)


def _costs(title, cases, bare, options, times=1):
    alternate(cases, options, times)
    rows = [
        (
            *(case.label, f"{case['cpu']:.0f}", case.times(bare), f"{case['rate']:.0f}"),
            *(f"{case['p50']:.1f}", f"{case['p99']:.1f}", f"{case['resident']:.0f}"),
        )
        for case in cases
    ]
    table(title, ["", "CPU µs", "/ bare", "calls/s", "p50 ms", "p99 ms", "MiB"], rows)


def proxies(rig, options):
    """Other proxies, and tracing."""
    url, traced = rig.backend.url, rig.gateway(traces=True)
    cases = [
        read("the backend alone", rig.backend, success=FACT),
        read("nginx", rig.nginx(), success=FACT),
        bare := read("bare aiohttp hop", rig.server("bare", url), success=FACT),
        read("FastMCP's proxy", rig.server("fastmcp", url), success=FACT),
        read("read, every call traced", traced),
        write("write, every call traced", traced),
    ]
    _costs("Other proxies", cases, bare, options)


def _ratios(title, second, pairs, options):
    alternate([case for pair in pairs.values() for case in pair], options)
    rows = [
        (label, f"{a['cpu']:.0f}", f"{b['cpu']:.0f}", b.times(a)) for label, (a, b) in pairs.items()
    ]
    table(title, ["", "CPU µs", second, "ratio"], rows)


def scale(rig, options):
    """Ten times the payload, the items and the stores."""
    gateway = rig.gateway()
    for size in (10, 100):
        rig.put(f"{size}k", "x" * size * 1000)

    def search(count):
        return Case(f"{count} items", gateway, "search", {"count": count}, '"revision"')

    def set_note(size):
        arguments = {"name": "big", "text": "@" + "x" * size * 1000}
        return Case(f"write {size} kB", gateway, "set_note", arguments, APPLIED)

    pairs = {
        "a read of 10 kB": [read(f"read {size} kB", gateway, f"{size}k") for size in (10, 100)],
        "a write of 10 kB": [set_note(10), set_note(100)],
        "10 items in a result": [search(10), search(100)],
        "100 items in a result": [search(100), search(1000)],
        "5 stores": [read(f"{count} stores", rig.gateway(stores=count)) for count in (5, 50)],
    }
    _ratios("Ten times as much", "at 10 times", pairs, options)
