"""Every command in the manual is run, and each one that its prose names exists."""

import argparse
import re
import shlex
import shutil
from functools import cache
from importlib.util import find_spec

import pytest
import yaml

from gateway.cli import dispatch
from gateway.laptop import saved
from tests.hosts.cases import Tools
from tests.hosts.conftest import home, project, state, window
from tests.hosts.imitation import Imitation
from tests.support.gateways import server_memory
from tests.support.installed import UNKNOWN
from tests.support.operator import entity, graph
from tests.support.processes import NPM_BIN, ROOT, cli
from tests.test_docs import PAGES, blocks

__all__ = ["home", "project", "state", "window"]

PROGRAM = "coherence-gateway"
COMMANDS = list(dispatch.MODULES)
FOLLOWED_BY = {
    "README": "test_installed.py",
    "incident": "operations/test_incident.py",
    "scan": "operations/scan/test_manual.py",
    "export": "operations/scan/test_manual.py",
}
STORIES = ("files", "laptop", "history", "drafting")  # Each has a test of its own below.
# What a test adds to a command that takes it, so that it does not ask, or take long.
UNATTENDED = {"--yes": [], "--writes": ["8"]}
# Programs of others. docs/deployment.md says which of them no test can run.
OTHERS = {"docker", "helm", "systemctl", "python3", "npm", "install", "git", "make", "python"}
OTHERS |= {".venv/bin/python", "codex", "serena", "uv", "mypy"}
FLAGS_OF_OTHERS = {"--project", "--palace", "--data-dir", "--client-type", "--seconds", "--seed"}


@cache
def flags(command):
    def of(parser):
        for action in parser._actions:
            yield from action.option_strings
            if isinstance(action, argparse._SubParsersAction):
                for name, each in action.choices.items():
                    yield from of(each) if name == command or command in ("token", "review") else ()

    return set(of(dispatch._parser(command)))


def lines(page):
    text = "".join(blocks(page, "(?:sh|console|bash)")).replace("\\\n", "")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def ours(page):
    return [line for line in lines(page) if line.startswith(PROGRAM)]


async def follow(commands, directory, **words):
    """Type each line, with `words` for the page's made-up ids. Gives all that was printed."""
    printed = ""
    for line in commands:
        typed = shlex.split(re.sub(r" > \S+", "", line), comments=True)
        _, name, *arguments = (words.get(each, each) for each in typed)
        added = [word for f in flags(name) & UNATTENDED.keys() for word in (f, *UNATTENDED[f])]
        done = await cli(name, *added, *arguments, cwd=directory)
        assert done.returncode == int("exits 1" in line), (line, done.stdout, done.stderr)
        assert done.stdout or not done.returncode, done.stderr  # an answer, and no mere error
        printed += done.stdout
    assert commands
    return printed


@pytest.fixture
async def team(spawn, tmp_path):
    """A gateway that holds one entity. Its config is also called gateway.yaml."""
    store = server_memory(tmp_path, history={"scan": "1h"})
    gateway = await spawn(store | {"access": [{"who": ["*"], "may": ["read", "add"]}]})
    await cli("scan", "team", "-c", gateway.config)
    (tmp_path / "gateway.yaml").symlink_to(gateway.config)
    await gateway.alice.call("create_entities", entities=[entity("Ada", "likes tea")])
    return gateway


async def test_the_pages_about_a_team(team, tmp_path):
    config = yaml.safe_load(team.config.read_text())
    config["stores"]["team"]["pins"] = str(tmp_path / "team.pins.json")
    team.config.write_text(yaml.safe_dump(config))
    pages = [page for page in PAGES if page.stem not in (*FOLLOWED_BY, *STORIES)]
    commands = [line for page in pages for line in ours(page)]
    # tests/demo/ runs the demo.
    printed = await follow([line for line in commands if line.split()[1] != "demo"], tmp_path)
    assert "create_entities" in printed


async def test_history(team, tmp_path):
    async def wrote(agent, text, headers=None):
        added = [{"entityName": "Ada", "contents": [text]}]
        reply = await agent.call("add_observations", observations=added, _headers=headers)
        return reply.report["entry"]

    await wrote(team.bob, "has the password hunter2")
    await wrote(team.carol, "likes milk", {"Coherence-Chat": "1ee7e45b-0001"})
    entry = await wrote(team.carol, "likes sugar")
    *undoing, key, everything, forget = ours(ROOT / "docs/history.md")
    await follow(undoing, tmp_path, ID=entry)
    assert graph(tmp_path)[0]["Ada"][1] == ["likes tea"]
    [made] = await team.journal(tool="create_entities")
    await team.alice.call("create_entities", entities=[entity("Bo")])
    await follow([key, everything, forget], tmp_path, **{"1h": made["time"]})
    assert list(graph(tmp_path)[0]) == ["Ada"]
    assert "hunter2" not in (await cli("history", "team", "Ada", "--diff", cwd=tmp_path)).stdout


async def test_plain_files(home, project):
    watch, install, *rest = ours(ROOT / "docs/files.md")
    (file := project / "CLAUDE.md").write_text("# Notes\n")
    (home / ".claude/projects/my-app/memory").mkdir(parents=True)
    await follow([watch, install], project)
    host = Imitation("claude-code", home, project)
    await host.chat(Tools(host).write(file, "# Notes\nUse tabs.\n"))
    printed = await follow(rest, project, **{"1ee7e45b": host.who["session_id"][:8]})
    assert re.search(r"claude-code.*Use tabs\.", printed) and file.read_text() == "# Notes\n"


async def test_a_laptop(home, project, window):
    *looking, move, bring, stop = ours(ROOT / "docs/laptop.md")

    async def opened(data):
        server, env = NPM_BIN / "mcp-server-memory", {"MEMORY_FILE_PATH": data}
        return await window("--", server, env=env, host="claude-code")

    editor = await opened(project / "work.jsonl")
    await editor.call("create_entities", entities=[entity("Ada", "likes tea")])
    assert "likes tea" in await follow(looking, project)
    await editor.close()
    await follow([move], project)
    shutil.move(saved.named("work").folder, project / "copied-folder")
    shutil.move(home / "notes/work.jsonl", home / "work.jsonl")
    await follow([bring], project)
    await (await opened(home / "work.jsonl")).close()
    assert "likes tea" in await follow([looking[1], stop], project)


@pytest.mark.heavy
async def test_drafting_a_pack(project, tmp_path, monkeypatch):
    (npx := tmp_path / "npx").write_text(
        f"#!/bin/sh\nexec {UNKNOWN}/npm/node_modules/.bin/mcp-memory-keeper\n"
    )
    npx.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    data = {"DATA_DIR=/tmp/trial": f"DATA_DIR={tmp_path / 'trial'}"}
    printed = await follow(ours(ROOT / "docs/drafting.md"), project, **data)
    assert "memory passes" in printed and "No matching context found" in printed


def test_no_command_is_left_out():
    """Another program's command is not run, so a new kind of line must be looked at."""
    assert all((ROOT / "tests" / test).exists() for test in FOLLOWED_BY.values())
    assert {line.split()[0] for page in PAGES for line in lines(page)} <= {PROGRAM, *OTHERS}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_and_flag_that_is_named_exists(page):
    prose = re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())
    comments = re.findall(r"(?m)^coherence-gateway (\w+).*  # (.*)", page.read_text())
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    wrong = []
    for code in [*re.findall(r"`([^`]+)`", prose), *map(" ".join, comments), *lines(page)]:
        first, *rest = code.removeprefix(f"{PROGRAM} ").split(" -- ")[0].split()
        named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", " ".join([first, *rest])))
        if first in COMMANDS:
            exists = named <= flags(first)
        elif first.startswith("--"):
            exists = named <= FLAGS_OF_OTHERS.union(*map(flags, COMMANDS))
        elif first == "make":
            exists = rest[0] in targets
        elif first.endswith("python") and rest[:1] == ["-m"]:
            exists = find_spec(rest[1])
        else:
            exists = first in OTHERS or not (named or code.startswith(f"{PROGRAM} "))
        wrong += [] if exists else [code]
    assert wrong == []
