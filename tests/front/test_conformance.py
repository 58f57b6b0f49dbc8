"""The official conformance suite, through the gateway, on a server built on the official SDK."""

import json
import re
import sys

import pytest

from tests.support.processes import NPM_BIN, Processes, free_port, run

NEED_A_SESSION = {
    "tools-call-sampling",
    "tools-call-elicitation",
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
}


@pytest.fixture(scope="module")
def everything():
    with Processes() as processes:
        port = free_port()
        processes.start(sys.executable, "-m", "tests.servers.everything", "--port", port, port=port)
        yield f"http://127.0.0.1:{port}/mcp"


async def scenarios(url, version, directory):
    """The checks of each scenario that did not succeed."""
    options = ("--url", url, "--suite", "all", "--spec-version", version, "-o", directory)
    await run(NPM_BIN / "conformance", "server", *options)
    return {
        re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]: [
            check
            for check in json.loads(path.read_text())
            if check["status"] in ("FAILURE", "WARNING")
        ]
        for path in directory.glob("*/checks.json")
    }


async def test_every_scenario_of_2026_07_28_passes(serve, everything, tmp_path):
    gateway = await serve({"url": everything, "policy": "none"}, auth=None)
    found = await scenarios(gateway.url + "/mcp", "2026-07-28", tmp_path / "results")
    assert {name: checks for name, checks in found.items() if checks} == {}
    assert len(found) == 40


async def test_2025_11_25_misses_only_what_needs_a_session(serve, everything, tmp_path):
    gateway = await serve({"url": everything, "policy": "none"}, auth=None)
    found = await scenarios(gateway.url + "/mcp", "2025-11-25", tmp_path / "results")
    failed = {name for name, checks in found.items() for c in checks if c["status"] == "FAILURE"}
    assert failed == NEED_A_SESSION, {name: checks for name, checks in found.items() if checks}
    assert len(found) == 33
