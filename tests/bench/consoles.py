"""What open consoles cost the writers, on a long journal."""

import json
import random
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import yaml

from gateway.ledger.keys import filed
from gateway.ledger.rows import Entry
from gateway.ledger.sqlite import database
from gateway.ledger.sqlite.tables import mentions
from tests.bench.load import Target, table
from tests.bench.rig import write

ROUNDS, SECONDS = 15, 4  # A console asks each of its questions at least once a minute.
SPAN = 6 * 86400
# Two of the four filter the journal, and one of those finds nothing however far it looks.
VIEWS = (("15m", ""), ("1h", "&principal=agent1"), ("24h", "&outcome=unknown"), ("7d", ""))


def fill(file, entries):
    """Six days of 20 agents. Each write has a key of its own; one in 20 is a conflict instead."""
    chance, start = random.Random(1), (time.time() - SPAN) * 1e6
    with closing(database.connect(file, writable=True)) as db:
        db.execute("BEGIN")
        for n in range(entries):
            who, key = f"agent{chance.randrange(20)}", f"notes/{n}"
            if n % 20:
                lane, outcome = "writes", "applied"
                more = {"sent": "then", "before": {key: None}, "after": {key: f"{n:016x}"}}
            else:
                lane, outcome, key = "conflicts", "conflict", f"notes/{chance.randrange(1000)}"
                more = {"reason": "stale", "rivals": [f"agent{chance.randrange(20)}"]}
            entry = filed(Entry(f"{n:024x}", "s0", who, "write_note", outcome, [key], **more), lane)
            at = round(start + n * SPAN * 1e6 / entries)
            db.execute("INSERT INTO journal VALUES (?, 's0', ?, ?)", (at, lane, entry.body))
            db.executemany(
                "REPLACE INTO mentions VALUES (?, ?)", mentions(at, "s0", lane, entry.terms)
            )
        db.execute("COMMIT")


def ask(admin, route):
    with urllib.request.urlopen(f"{admin}/api/v1/{route}") as response:
        return json.load(response)


class FourConsoles:
    """Ask and rest as console/feeds.js does. Browsers here would take the gateway's core to draw.

    Their time passes only in `watching`, so that short rounds add up to one long look.
    """

    def __init__(self, admin):
        self._admin = admin
        self._feeds = [
            SimpleNamespace(route=route, took=0, rest=0)
            for since, wanted in VIEWS
            for route in (
                *("stores", "suspended", f"turned-away?since={since}", f"summary?since={since}"),
                f"journal?order=newest&limit=25{wanted}",
            )
        ]

    def _follow(self, feed, over):
        while True:
            started = time.monotonic()
            if over.wait(feed.rest):
                feed.rest = max(feed.rest - (time.monotonic() - started), 0)
                return
            started = time.monotonic()
            ask(self._admin, feed.route)
            took = time.monotonic() - started
            times = 100 if "outcome" in feed.route else 20 if "summary" in feed.route else 0
            feed.took, feed.rest = took, min(max(min(took, feed.took) * times, 2), 60)

    @contextmanager
    def watching(self):
        over = threading.Event()
        with ThreadPoolExecutor(len(self._feeds)) as pool:
            following = [pool.submit(self._follow, feed, over) for feed in self._feeds]
            try:
                yield
            finally:
                over.set()
        for each in following:
            each.result()


def consoles(rig, options):
    """Whole figures from a million entries, and writes beside four open consoles."""
    fill(file := rig.directory / "ledger.db", options.calls)
    gateway = rig.gateway(ledger=f"sqlite:///{file}")
    [config] = rig.directory.glob("*/gateway.yaml")
    admin = f"http://{yaml.safe_load(config.read_text())['admin']['listen']}"

    started, serving = time.monotonic(), gateway.cpu_seconds()
    summary, recent = ask(admin, "summary?since=7d"), time.monotonic() - started
    while summary["truncated"]:
        summary = ask(admin, "summary?since=7d")
    first, serving = time.monotonic() - started, gateway.cpu_seconds() - serving
    if summary["writes"] != options.calls:
        raise SystemExit(f"the summary counts {summary['writes']} of {options.calls} writes")
    [child] = Path(f"/proc/{gateway.pid}/task/{gateway.pid}/children").read_text().split()
    counting = Target("", int(child))
    counted, started = counting.cpu_seconds(), time.monotonic()
    ask(admin, "summary?since=7d")
    row = (
        *(summary["writes"], f"{recent:.1f}", f"{first:.1f}", f"{counted:.1f}", f"{serving:.2f}"),
        *(f"{(time.monotonic() - started) * 1000:.0f}", f"{counting.resident_mib():.0f}"),
    )
    header = ["entries", "the newest, s", "all, s", "counting CPU s", "gateway CPU s"]
    header += ["again ms", "counting MiB"]
    table("A summary of seven days", header, [row])

    alone, watched = write("no console", gateway), write("four consoles", gateway)
    four = FourConsoles(admin)
    with four.watching():  # They have been open for a while.
        watched.run(5)
    watched.rounds.clear()
    for _ in range(ROUNDS):
        alone.run(SECONDS)
        ask(admin, "summary?since=7d")  # What was written meanwhile is not the next round's cost.
        with four.watching():
            watched.run(SECONDS)

    def mean(case, figure):  # A median would leave out the rounds that have a slow question.
        return fmean(each[figure] for each in case.rounds)

    rows = [
        (
            *(case.label, f"{mean(case, 'rate'):.0f}"),
            f"{mean(case, 'rate') / mean(alone, 'rate'):.2f}",
            *(f"{mean(case, 'cpu'):.0f}", f"{mean(case, 'p99'):.1f}"),
        )
        for case in (alone, watched)
    ]
    table("Writes beside open consoles", ["", "writes/s", "ratio", "CPU µs", "p99 ms"], rows)
