"""The README's three ways in, word for word: in this checkout, and installed outside it."""

import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import pytest

from tests.hosts.cases import Tools
from tests.hosts.conftest import home, project, state, window
from tests.hosts.imitation import Imitation
from tests.support.agent import Agent
from tests.support.operator import entity, graph
from tests.support.processes import NPM_BIN, ROOT, eventually, free_port, run

__all__ = ["home", "project", "state", "window"]

BLOCKS = re.findall(r"^```(?:sh|json)\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
_, FILES, LAPTOP, TEAM, REPAIR = BLOCKS
ELSEWHERE = [pytest.param(each, marks=pytest.mark.heavy) for each in ("wheel", "git")]


@pytest.fixture(params=["checkout", *ELSEWHERE])
async def program(request, tmp_path, monkeypatch):
    """The command, first on PATH; and an `npx` that starts the server without a download."""
    programs, uv = Path(sys.executable).parent, ROOT / ".venv/bin/uv"
    if request.param != "checkout":
        programs, source = tmp_path / "env/bin", f"git+{ROOT.as_uri()}"
        if request.param == "wheel":
            await run(uv, "build", "--out-dir", tmp_path, ROOT)
            (source,) = tmp_path.glob("*.whl")
        await run(uv, "venv", "--python", sys.executable, tmp_path / "env")
        done = await run(uv, "pip", "install", "--python", programs / "python", source)
        assert done.returncode == 0, done.stderr
    (npx := tmp_path / "bin/npx").parent.mkdir()
    npx.write_text(f"#!/bin/sh\nexec {NPM_BIN / 'mcp-server-memory'}\n")
    npx.chmod(0o755)
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(npx.parent), str(programs), os.environ["PATH"]])
    )
    return programs / "coherence-gateway"


async def typed(line, project):
    """As a user who agrees to what is asked."""
    command = line.partition("  #")[0]
    asks = re.search(r" (hook install|revert) ", command)
    done = await run("sh", "-c", command + " --yes" * bool(asks), cwd=project)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_plain_files(program, home, project):
    watch, install, blame = FILES.splitlines()
    (file := project / "CLAUDE.md").write_text("# Notes\n")
    for line in (watch, install):
        await typed(line, project)
    host = Imitation("claude-code", home, project)
    host.by_command = True
    await host.chat(Tools(host).write(file, "# Notes\nUse tabs.\n"))
    assert re.search(r"claude-code.*Use tabs\.", await typed(blame, project))


async def test_a_laptop(program, window, project):
    entry = json.loads("{" + LAPTOP + "}")["memory"]
    env = dict.fromkeys(entry["env"], project / "memory.jsonl")
    one, other = [await window(*entry["args"][1:], env=env, program=[program]) for _ in range(2)]
    made = [
        await each.call("create_entities", entities=[entity("Ada", text)])
        for each, text in ((one, "1"), (other, "2"))
    ]
    assert [each.outcome for each in made] == ["applied", "conflict"]
    assert "Ada" in await typed(REPAIR.splitlines()[0], project)


async def test_a_team(program, project, processes, http):
    init, token, serve = TEAM.splitlines()
    await typed(init, project)
    secret = re.search(r"cg_\S+", await typed(token, project))[0]
    config, front, admin = project / "gateway.yaml", free_port(), free_port()
    config.write_text(
        config.read_text().replace(":8080", f":{front}").replace(":9464", f":{admin}")
    )
    processes.start("sh", "-c", serve, cwd=project, log=project / "log")

    async def ready():
        with suppress(aiohttp.ClientError):
            async with http.get(f"http://127.0.0.1:{admin}/readyz") as response:
                return response.ok

    await eventually(ready, 60)
    planner = Agent(http, f"http://127.0.0.1:{front}/mcp", secret)
    assert (
        await planner.call("create_entities", entities=[entity("Ada", "x")])
    ).outcome == "applied"
    printed = [await typed(line, project) for line in REPAIR.splitlines()]
    assert "planner" in printed[0] and graph(project) == ({}, [])
    assert "planner" in await typed("git -C backup log --format=%an", project)
