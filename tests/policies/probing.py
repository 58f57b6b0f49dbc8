"""What the tests of every pack ask of it."""

import asyncio
import json
import subprocess

from tests.support.gateways import write_config
from tests.support.processes import GATEWAY, ROOT


async def probe(directory, store, seconds=150):
    """The direct column, and the items left. The gateway's column must pass."""
    config = write_config(directory / "probed.yaml", {"team": store})
    command = [*GATEWAY, "probe", "-c", config, "team", "--yes", "--json"]
    done = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, cwd=ROOT, timeout=seconds
    )
    assert done.returncode == 0, done.stderr
    print(done.stdout)  # With `pytest -s`, the figures for docs/servers.md.
    found = json.loads(done.stdout)
    guarded = {letter: each["gateway"] for letter, each in found["questions"].items()}
    assert (guarded["a"]["winner"], guarded["a"]["told"], guarded["b"]["told"]) == (
        "first",
        True,
        True,
    )
    assert guarded["e"]["kept"] == 200
    return {letter: each["direct"] for letter, each in found["questions"].items()}, found["left"]


async def assert_names_every_tool(gateway):
    await gateway.alice.tools()
    store = gateway.service.runtime.stores["team"]
    assert store.pack.tools.keys() == store.toolbox.definitions.keys()
    assert not store.toolbox.withheld
