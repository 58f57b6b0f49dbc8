"""The official stdio clients, which start the relay with next to no environment."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest

from gateway.service import presence
from tests.support.gateways import server_filesystem, token
from tests.support.processes import GATEWAY, NPM_BIN, PYTHON_WITH_MCP_1, run

HOSTS = {
    "python1": (PYTHON_WITH_MCP_1, "host.py"),
    "python2": (sys.executable, "host.py"),
    "typescript1": ("node", "host.mjs", 1),
    "typescript2": ("node", "host.mjs", 2),
}


@pytest.mark.parametrize("form", ["command", "url"])
async def test_the_second_of_two_windows_is_told_of_the_first(form, state, serve, tmp_path):
    store = server_filesystem(tmp_path / "notes", preconditions="remembered")
    env = {"COHERENCE_STATE_DIR": str(state), "COHERENCE_TOKEN": token("alice")}
    words = ["--", *store["command"]] if form == "command" else ["--url", (await serve(store)).url]
    entry = {"command": GATEWAY[0], "args": [*GATEWAY[1:], "stdio", *map(str, words)], "env": env}
    for script in Path(__file__).parent.glob("host.*"):  # Node looks for packages beside it.
        shutil.copy(script, tmp_path)
    (tmp_path / "node_modules").symlink_to(NPM_BIN.parent)

    async def story(name):
        (note := tmp_path / "notes" / name).write_text("original")
        done = await run(*HOSTS[name], note, json.dumps(entry), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return name, json.loads(done.stdout)

    told = dict(await asyncio.gather(*map(story, HOSTS)))
    assert told == {name: ["read", "read", "applied", "conflict"] for name in HOSTS}
    assert len(presence.everyone()) == 1  # No host took the gateway with it.
