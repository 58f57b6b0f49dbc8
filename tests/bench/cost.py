"""What one call costs."""

import sqlite3
from contextlib import closing

from tests.bench.load import Case, alternate, table
from tests.bench.rig import APPLIED, FACT, HISTORY, read, rewrite, write
from tests.support.redis import Redis
from tests.support.release import LAST, checkout

REMEMBERED = {"preconditions": "remembered"}


def hop(rig, options):
    """Reads and writes, against a bare hop and the release."""
    redis = Redis(rig.processes, rig.directory).url

    def released_cases(database, **code):
        serial = rig.gateway("serial", **code)
        return [
            read("read", serial),
            write("write", rig.gateway(**code)),
            write("write, `serial`", serial),
            read("read on Redis", rig.gateway("serial", ledger=f"{redis}/{database}", **code)),
            write("write on Redis", rig.gateway(ledger=f"{redis}/{database + 1}", **code)),
        ]

    bare = read("bare aiohttp hop", rig.server("bare", rig.backend.url), success=FACT)
    pairs = list(zip(released_cases(0), released_cases(2, code=checkout(LAST)), strict=True))
    remembering = rig.gateway("serial", **REMEMBERED)
    new = [
        read("read, `remembered`", remembering),
        read("read, `remembered`, of another item each time", remembering, "any@"),
        write("write with history", rig.gateway(**HISTORY)),
        write("write with history, `serial`", rig.gateway("serial", **HISTORY)),
        write("write with history on Redis", rig.gateway(ledger=f"{redis}/4", **HISTORY)),
    ]
    alternate([bare, *(case for pair in pairs for case in pair), *new], options)
    rows = [
        (
            *(case.label, f"{case['cpu']:.0f}", case.times(bare)),
            *((old.times(bare), case.times(old)) if old else ("", "")),
            *_speed(case),
        )
        for case, old in [(bare, None), *pairs, *((case, None) for case in new)]
    ]
    header = ["", "CPU µs", "/ bare", f"{LAST} / bare", f"/ {LAST}", *_SPEED]
    table("One hop", header, rows)


_SPEED = ("calls/s", "p50 ms", "p99 ms", "MiB")


def _speed(case):
    return (
        *(f"{case['rate']:.0f}", f"{case['p50']:.1f}", f"{case['p99']:.1f}"),
        f"{case['resident']:.0f}",
    )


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
    alternate(cases, options)
    rows = [(case.label, f"{case['cpu']:.0f}", case.times(bare), *_speed(case)) for case in cases]
    table("Other proxies", ["", "CPU µs", "/ bare", *_SPEED], rows)


def history(rig, options):
    """The same calls without history and with it."""
    gateways = rig.gateway(), rig.gateway(**HISTORY)
    kinds = {"a read": read, "a write of a new item": write, "a write over an item": rewrite}
    pairs = {label: [kind(label, each) for each in gateways] for label, kind in kinds.items()}
    _ratios("History", "with history", pairs, options)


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


def million(rig, options):
    """Memory over many writes to distinct keys, and the cost of the journal that they leave."""
    file, smaller = rig.directory / "million.db", rig.directory / "tenth.db"
    case, calls, rows = write("", rig.gateway(ledger=f"sqlite:///{file}")), 0, []
    for goal in (options.calls // 10, options.calls // 2, options.calls):
        while calls < goal:
            calls += case.run(5)["calls"]
        rows.append((calls, f"{case.target.resident_mib():.1f}"))
        if not smaller.exists():
            with closing(sqlite3.connect(file)) as db, closing(sqlite3.connect(smaller)) as copy:
                db.backup(copy)
    table("Memory", ["writes to distinct keys", "MiB"], rows)
    tenth = write(f"{rows[0][0]} entries", rig.gateway(ledger=f"sqlite:///{smaller}"))
    pair = [tenth, write(f"{calls} entries", case.target)]
    _ratios("Ten times the journal", "at 10 times", {tenth.label: pair}, options)
