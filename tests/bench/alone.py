"""One agent alone, through this code and through the last release.

The two differ by less than the machine's speed does from one second to the next. So they take
turns every few writes, and each side has several gateways, as no two processes are equally fast.
"""

import json
import re
import time
from http.client import HTTPConnection
from itertools import count
from statistics import median
from urllib.parse import urlsplit

from gateway.wire import messages as mcp
from tests.bench.load import table
from tests.bench.rig import APPLIED, FACT, HISTORY
from tests.bench.throughput import Graph
from tests.support.gateways import server_filesystem, token
from tests.support.processes import ROOT
from tests.support.release import LAST, checkout

GATEWAYS, TURN = 3, 5  # for each side; writes


def alone(rig, options):
    """The time of a write that has no company, as a multiple of the last release's."""
    rows, last = [], checkout(LAST)
    for label, writer, turns in (("server-memory", _facts, 10), ("server-filesystem", _file, 30)):
        pairs = [
            [writer(rig, rig.directory / f"{label}{n}{code.name}", code) for code in (ROOT, last)]
            for n in range(GATEWAYS)
        ]
        times = [[*map(_turn, pair)] for _ in range(turns * (options.rounds + 1)) for pair in pairs]
        del times[: turns * GATEWAYS]  # to warm up
        now, then = map(median, zip(*times, strict=True))
        ratio = median(mine / theirs for mine, theirs in times)
        rows.append((label, f"{now * 1000:.1f}", f"{then * 1000:.1f}", f"{ratio:.2f}"))
    table("One agent alone", ["server", "a write, ms", f"on {LAST}", "ratio"], rows)


def _turn(writes):
    next(writes)  # It finds the processor's caches full of the others.
    return median(next(writes) for _ in range(TURN))


def _facts(rig, directory, code):
    (graph := Graph(directory)).refill()

    def arguments(number, _):
        return {"observations": [{"entityName": f"e{number}", "contents": [f"fact {number}"]}]}

    gateway = rig.gateway(store=graph.store, code=code, **HISTORY)
    return _writes(gateway, "add_observations", arguments)


def _file(rig, directory, code):
    def arguments(number, revision):
        return {"path": f"{directory}/a.md", "content": f"{FACT} {number}", "if_match": revision}

    gateway = rig.gateway(store=server_filesystem(directory), code=code, **HISTORY)
    return _writes(gateway, "write_file", arguments)


def _writes(gateway, tool, arguments):
    """Yields the seconds that each write takes."""
    connection, revision = HTTPConnection(urlsplit(gateway.url).netloc), ""
    headers = {
        "Content-Type": "application/json",
        "Authorization": f"Bearer {token('alice')}",
        "MCP-Protocol-Version": mcp.MODERN,
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }
    for number in count():
        params = {"name": tool, "arguments": arguments(number % 2000, revision)}
        params["_meta"] = {mcp.VERSION: mcp.MODERN, mcp.CAPABILITIES: {}}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        started = time.perf_counter()
        connection.request("POST", "/mcp", body.encode(), headers)
        reply = connection.getresponse().read().decode()
        seconds = time.perf_counter() - started
        assert APPLIED in reply, reply
        revision = "".join(re.findall(r'"revision":"(\w+)"', reply)[:1])
        yield seconds
