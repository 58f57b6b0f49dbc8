"""Scans, and the commands that rest on them, on the reference memory server."""

import json
import os
import re
import subprocess
import time
from pathlib import Path
from statistics import median
from urllib.request import Request, urlopen

from playwright.sync_api import sync_playwright

from gateway.admin.rights import sign_in_link
from gateway.ledger.journal import timestamp
from gateway.service import presence
from tests.admin.console.browser import start_chromium
from tests.bench.load import table
from tests.stores.scan.scanning import save_graph
from tests.support.gateways import server_memory, write_config
from tests.support.operator import entity, graph
from tests.support.processes import GATEWAY, Processes

FACTS = ("Deploys go out on Tuesday, after the stand-up.", "Owns the billing service.")


def whole(rig, options):
    """A graph of 20,000 entities is scanned, searched, exported, deleted and brought back."""
    _report("The whole memory", _measured(rig, 20_000, options.rounds))


def whole_tenfold(rig, options):
    """As `whole` on 200,000, with no export or restore. The server restores in quadratic time."""
    _report("Ten times the memory", _measured(rig, 200_000, options.rounds, restore=False))


def _report(title, figures):
    table(title, ["Step", "Takes"], figures.items())


def _measured(rig, size, rounds, restore=True):
    (home := rig.directory / f"graph{size}").mkdir()
    entities = [entity(f"e{n}", *FACTS, f"Has desk {n}.") for n in range(size)]
    save_graph(home, entities)
    store = server_memory(home, history={}, timeouts={"read": 120})
    own = median(_read_graph(store, rounds))
    limits = {"limits": {"reply": "256MiB"}}
    config, pid = _started(rig, home, store, limits)
    gateway = presence.find(config)

    def command(name, *more):
        began = time.perf_counter()
        done = subprocess.run([*GATEWAY, name, "team", *more, "-c", config], capture_output=True)
        assert done.returncode == 0, done.stderr
        return time.perf_counter() - began

    def api(path, body=None):
        headers = {"Authorization": f"Bearer {gateway.key}"}
        data = body and json.dumps(body).encode()
        began = time.perf_counter()
        with urlopen(Request(f"{gateway.admin_url}/api/v1/{path}", data, headers)) as response:
            api.answer = json.load(response)
        return time.perf_counter() - began

    def scan():
        return api("scan", {"store": "team"})

    def often(work, *arguments):
        return median(work(*arguments) for _ in range(rounds))

    times = {"The server's own `read_graph`": own, "The first scan": scan()}
    assert api.answer["baseline"] == size
    times["A scan that finds no change"] = idle = often(scan)
    start = timestamp(time.time() * 1000)
    for each in entities[::100]:
        each["observations"].append("Edited by hand.")
    save_graph(home, entities)
    times["A scan that finds 1% changed"] = scan()
    assert api.answer["changed"] == size // 100
    held = graph(home)
    times["`diff` of those"] = often(command, "diff", "--since", start)
    times["`grep`"] = often(command, "grep", "desk 77")
    times["`grep --all-versions`"] = often(command, "grep", "desk 77", "--all-versions")
    times["A page of `/api/v1/items`, searched"] = often(api, f"items?store=team&text=7&at={start}")
    times["The console's Memory page opens"] = median(_opened(rig, gateway, size, rounds))
    if restore:
        times["`export --git`"] = command("export", home / "export", "--git")
    (home / "memory.jsonl").unlink()
    times["A scan that finds all deleted"] = scan()
    loss = api.answer["loss"]
    times["`diff` of all"] = often(command, "diff", "--since", loss["at"])
    if restore:
        times["`revert --all`"] = command("revert", "--all", "--at", loss["at"], "--yes")
        assert graph(home) == held
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return {name: f"{seconds:.2f} s" for name, seconds in times.items()} | {
        "No change, against `read_graph`": f"{idle / own:.1f} times",
        "The gateway's peak memory": f"{int(peak) / 1024:.0f} MiB",
    }


def _started(rig, home, store, settings):
    config = write_config(home / "gateway.yaml", {"team": store}, **settings)
    process = rig.processes.start(*GATEWAY, "serve", "-c", config, log=home / "log")
    for _ in range(600):
        if presence.find(config):
            return config, process.pid
        time.sleep(0.05)
    raise SystemExit(f"the gateway is not ready:\n{(home / 'log').read_text()}")


def _opened(rig, gateway, size, rounds):
    """The seconds until a new tab of Chromium shows the list."""
    link = f"{sign_in_link(gateway.admin_url, gateway.key)}&page=memory"
    with Processes() as processes, sync_playwright() as playwright:
        address = start_chromium(processes, rig.directory / "chromium")
        browser = playwright.chromium.connect_over_cdp(address)
        for _ in range(rounds):
            with browser.new_page() as page:
                began = time.perf_counter()
                page.goto(link)
                page.wait_for_function(f"() => document.body.innerText.includes('{size:,} items')")
                yield time.perf_counter() - began


def _read_graph(store, rounds):
    """The seconds until the whole reply has come, unparsed, from a server that is warm."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(store["command"], env=os.environ | store["env"], **pipes) as server:
        for number in range(rounds + 1):
            call = {"jsonrpc": "2.0", "id": number, "method": "tools/call"}
            call["params"] = {"name": "read_graph", "arguments": {}}
            began = time.perf_counter()
            server.stdin.write(json.dumps(call).encode() + b"\n")
            server.stdin.flush()
            assert b"Has desk" in server.stdout.readline()
            if number:
                yield time.perf_counter() - began
