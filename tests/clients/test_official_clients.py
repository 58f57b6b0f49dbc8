"""Each official client corrects a file, loses a conflict and recovers, on server-filesystem."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.gateways import server_filesystem, token
from tests.support.processes import NPM_BIN, PYTHON_WITH_MCP_1, run

CLIENTS = {
    "python_v1.py": PYTHON_WITH_MCP_1,
    "python_v2.py": sys.executable,
    "fastmcp_client.py": sys.executable,
    "typescript_v1.mjs": "node",
    "typescript_v2.mjs": "node",
}


@pytest.mark.parametrize("script", CLIENTS)
async def test_a_client_corrects_is_told_of_a_conflict_and_carries_on(serve, tmp_path, script):
    gateway = await serve(server_filesystem(tmp_path / "root"))
    note = tmp_path / "root/note.md"
    note.write_text("original")
    # Node looks for packages beside the script.
    scripts = shutil.copytree(Path(__file__).parent, tmp_path / "scripts")
    (scripts / "node_modules").symlink_to(NPM_BIN.parent)

    done = await run(CLIENTS[script], scripts / script, gateway.url + "/mcp", token("alice"), note)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == ["read", "applied", "conflict", "read", "applied"]
    assert note.read_text() == "third"
