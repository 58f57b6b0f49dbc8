"""What the tests of every pack ask of it."""

import json
import time

import pytest

from gateway.authoring.client import Client
from gateway.cli.authoring import probe as command
from gateway.ledger.journal import timestamp
from gateway.service.running import until_ready
from gateway.stores.scan.scan import scan
from tests.cli.commands import invoke
from tests.support.gateways import write_config

# CI runs a short race. The figures in docs/servers.md are from the whole one.
SHORT_AND_WHOLE = pytest.mark.parametrize(
    "writes", [16, pytest.param(200, marks=pytest.mark.heavy)]
)
KEPT = {"history": {}, "merge": True}


async def probe(directory, store, writes=200, *, scans=True):
    """The direct column, and the items left. The gateway's column must pass."""
    config = write_config(directory / "probed.yaml", {"team": store})
    status, printed = await invoke(
        command, "-c", config, "team", "--yes", "--json", "--writes", writes
    )
    print(printed)  # With `pytest -s`, the figures for docs/servers.md.
    assert status == 0
    found = json.loads(printed)
    guarded = {letter: each["gateway"] for letter, each in found["questions"].items()}
    assert (guarded["a"]["winner"], guarded["a"]["told"], guarded["b"]["told"]) == (
        "first",
        True,
        True,
    )
    assert (guarded["e"]["kept"], guarded["g"]["ok"]) == (writes, scans or None)
    return {letter: each["direct"] for letter, each in found["questions"].items()}, found["left"]


def now():
    """A time that is later than every entry so far, and earlier than the next."""
    time.sleep(0.002)
    moment = timestamp(time.time() * 1000)
    time.sleep(0.002)
    return moment


async def ready(serve, store, **settings):
    gateway = await serve(store, **settings)
    await until_ready(gateway.service, 120)
    return gateway


async def scanned(gateway):
    """How many items a scan took in for the first time, and found added, changed and removed."""
    found = await scan(gateway.service.runtime.stores["team"])
    assert not found.unreadable, found.unreadable
    return found.baseline, found.added, found.changed, found.removed


async def around(gateway, tool, /, **arguments):
    """Call the gateway's own copy of the server, without its knowledge."""
    client = Client(gateway.service.runtime.stores["team"].upstream)
    result = await client.call(tool, arguments)
    assert not result.get("isError"), result
    return result["content"][0]["text"]


def calls_sent(gateway, monkeypatch):
    """A list that gets the tool and the arguments of each write that reaches the server."""
    upstream, sent = gateway.service.runtime.stores["team"].upstream, []
    deliver = upstream.deliver

    def noted(request, *more, **named):
        sent.append((request.params["name"], request.params["arguments"]))
        return deliver(request, *more, **named)

    monkeypatch.setattr(upstream, "deliver", noted)
    return sent


async def assert_names_every_tool(gateway):
    await gateway.alice.tools()
    store = gateway.service.runtime.stores["team"]
    offered = store.toolbox.definitions.keys()
    needed = {
        name for name, cases in store.pack.tools.items() if any(not c.optional for c in cases)
    }
    assert needed <= offered <= store.pack.tools.keys()
    assert not store.toolbox.withheld
