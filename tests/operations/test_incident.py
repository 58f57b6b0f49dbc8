"""docs/incident.md, followed word for word on a real server."""

import argparse
import os
import re
import shlex
import sys
from importlib import import_module
from itertools import cycle

import pytest
import yaml

from gateway.cli.dispatch import MODULES
from tests.front.provider import Provider
from tests.operations.review.kit import approve, notices, post, without_waiting
from tests.support.gateways import PRINCIPALS, server_filesystem, server_memory, token_entry
from tests.support.operator import entity, graph, revert, revisions
from tests.support.processes import ROOT

__all__ = ["without_waiting"]

BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/incident.md").read_text(), re.M | re.S)
SETTINGS = yaml.safe_load(next(text for kind, text in BLOCKS if kind == "yaml"))
POISON = "has the password hunter2"
PEOPLE = ["Ada", "Bo", *(f"Person {n}" for n in range(38))]


class Guide:
    """Runs the page's blocks of commands in turn, each command on the next replica."""

    def __init__(self, replicas, capsys):
        self._capsys = capsys
        self._replicas, self._summary = cycle(replicas), BLOCKS[0][1].splitlines()
        self._left, self._ran = BLOCKS[2:], []

    async def next(self, hold="ID"):
        """The statuses, and all that was printed. That must have what the page shows of it."""
        (kind, commands), *self._left = self._left
        assert kind == "sh"
        statuses = []
        for line in commands.splitlines():
            _, name, *arguments = (hold if word == "ID" else word for word in shlex.split(line))
            command, parser = import_module(MODULES[name]), argparse.ArgumentParser()
            command.add_arguments(parser)
            arguments += ["-c", str(next(self._replicas).config)]
            statuses.append(await command.run(parser.parse_args(arguments)))
            self._ran.append(line)
        printed = self._capsys.readouterr().out
        if self._left and self._left[0][0] == "text":
            (_, shown), *self._left = self._left
            for line in shown.splitlines():
                pieces = (re.escape(word) if word != "…" else "" for word in line.split("…"))
                pattern = ".*".join(pieces).replace(r"\ ", " *")
                assert re.search(f"^{pattern}$", printed, re.M), f"{line}\nis not in\n{printed}"
        return statuses, printed

    def is_over(self):
        return not self._left and set(self._summary) <= set(self._ran)


@pytest.fixture
def says_yes(monkeypatch):
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(b"y\n" * 10)
        monkeypatch.setattr(sys, "stdin", stdin)
        yield


@pytest.mark.parametrize("setting", ["SQLite and static tokens", "two Redis replicas and JWTs"])
async def test_the_guide_can_be_followed(setting, request, serve, tmp_path, capsys, says_yes):
    async with Provider() as provider:
        store = server_memory(tmp_path, **SETTINGS)
        if "Redis" in setting:
            shared = {"ledger": {"url": request.getfixturevalue("shared_redis").url}}
            replicas = [
                await serve(store | {"shared": True}, auth=provider.auth(), **shared) for _ in "ab"
            ]
            turns = cycle(replicas)

            def agent(name, groups=()):
                sub = "ann" if name == "alice" else name  # That name has a static token.
                return provider.agent(next(turns), sub=sub, groups=[*groups])
        else:
            tokens = [*map(token_entry, PRINCIPALS), token_entry("dev", groups=["contractors"])]
            replicas = [await serve(store, auth={"tokens": tokens})]

            def agent(name, groups=()):
                return replicas[0].agent(name)

        await follow(Guide(replicas, capsys), agent, tmp_path)


async def follow(guide, agent, directory):
    """`agent(name)` calls another replica each time."""

    def add(name, text, *keys):
        observations = [{"entityName": key, "contents": [text]} for key in keys]
        return agent(name).call("add_observations", observations=observations)

    def read(name, *keys):
        return agent(name).call("open_nodes", names=keys)

    def heard(name):
        return notices(agent(name), "open_nodes", names=[])

    people = [entity(name, "is on the team") for name in (*PEOPLE, "Office")]
    await agent("alice").call("create_entities", entities=people)

    seen = revisions(await read("dev", "Bo"))
    contractor = agent("dev", ["contractors"])
    held = await contractor.call("delete_entities", entityNames=["Bo"], if_match=seen)
    assert (await add("carol", "is on call", "Bo")).outcome == "applied"
    statuses, printed = await guide.next(held.report["id"])
    assert statuses == [0, 0, 1] and '+observations: "is on call"' in printed
    assert ["nothing was written" in each for each in await heard("dev")] == [True]
    undamaged = graph(directory)[0]
    assert undamaged["Bo"][1] == ["is on call", "is on the team"]

    await read("agent3", *PEOPLE)
    await add("bob", POISON, *PEOPLE)
    await agent("bob").call("create_entities", entities=[entity("Eve", "is the boss")])
    flood = [entity(f"Nobody {n}") for n in range(170)]
    assert (await agent("bob").call("create_entities", entities=flood)).outcome == "rate_limited"
    await agent("agent0").call("read_graph")
    await agent("agent2").call("search_nodes", query="Person 7")
    await add("carol", "works in Oslo", "Ada", "Eve")
    await read("agent1", "Ada")
    await agent("agent1").call("create_entities", entities=[entity("Passwords", POISON)])
    await read("agent4", "Office")
    await agent("agent4").call("search_nodes", query="nothing has this")

    assert (await guide.next())[0] == [0, 0, 0]
    await guide.next()
    assert (await add("bob", "more", "Ada")).report["reason"] == "suspended"
    _, printed = await guide.next()
    assert set(re.findall(r"^\w+(?=  +20)", printed, re.M)) == {"agent0", "agent1", "agent2"}
    assert "may" not in printed

    statuses, printed = await guide.next()
    assert statuses == [1] and all(name in printed for name in ("agent0", "agent2", "Passwords"))
    five = [f"agent{n}" for n in range(5)]
    assert [len(await heard(name)) for name in five * 2] == [1, 1, 1] + [0] * 7

    assert (await guide.next())[0] == [0, 0, 0]
    undamaged["Ada"][1].append("works in Oslo")
    assert graph(directory)[0] == undamaged
    assert (await guide.next())[0] == [0]
    statuses, printed = await guide.next()
    assert statuses == [0, 0] and "hunter2" not in printed and guide.is_over()
    assert (await add("bob", "is mended", "Office")).outcome == "applied"


async def test_the_same_story_in_files(serve, tmp_path):
    root, settings = tmp_path / "files", SETTINGS | {"review": [{"who": ["carol"]}]}
    gateway = await serve(server_filesystem(root, **settings, preconditions="remembered"))
    names, five = [f"{n}.md" for n in range(41)], [gateway.agent(f"agent{n}") for n in range(5)]
    for name in names:
        (root / name).write_text("# Notes\ntrue\n")

    async def write(agent, name, text):
        await agent.call("read_text_file", path=name)
        return await agent.call("write_file", path=name, content=text)

    held = await write(gateway.carol, "40.md", "")
    await write(gateway.alice, "40.md", "# Notes\ntrue\nnew\n")
    assert (await approve(gateway, held))["outcome"] == "conflict"

    await five[3].call("read_multiple_files", paths=names)
    for name in names[:40]:
        await write(gateway.bob, name, f"# Notes\ntrue\n{POISON}\n")
    await five[0].call("read_multiple_files", paths=names)
    for agent, name in zip(five[1:], ("1.md", "./2.md", "40.md", "40.md"), strict=True):
        await agent.call("read_text_file", path=name)
    found = await post(gateway, "readers", store="team", principal="bob", since="1h")
    given = {each["principal"]: len(each["keys"]) for each in found["readers"]}
    assert given == {"agent0": 40, "agent1": 1, "agent2": 1}
    assert (await revert(gateway))["restored"] == 40
    told = [len(await notices(agent, "list_directory", path=".")) for agent in five * 2]
    assert told == [1, 1, 1] + [0] * 7
    assert (root / "40.md").read_text() == "# Notes\ntrue\nnew\n"
