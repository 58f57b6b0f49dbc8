"""A memory that was there before the gateway, from its first scan to its loss and return."""

import json
import shlex
import shutil

import pytest

from tests.stores.scan.scanning import save_graph
from tests.support.gateways import server_filesystem, server_memory
from tests.support.operator import entity, graph, relation
from tests.support.processes import ROOT, cli, eventually, run
from tests.test_docs import blocks


class Graph:
    def __init__(self, data):
        self.data, self.store = data, server_memory(data, history={"scan": "1h"})
        people = [entity("ann", "Deploys on Tuesday"), entity("bo", "b"), entity("cy", "c")]
        save_graph(data, people, [relation("ann", "bo")])

    async def edit(self, agent):
        await agent.call("add_observations", observations=[{"entityName": "bo", "contents": ["x"]}])
        with (self.data / "memory.jsonl").open("a") as file:
            file.write("\n" + json.dumps({"type": "entity"} | entity("di", "typed by hand")))

    def held(self):
        return graph(self.data)


class Files:
    def __init__(self, data):
        self.data, self.store = data, server_filesystem(data, history={"scan": "1h"})
        (data / "a/b").mkdir(parents=True)
        for name in ("plan.md", "a/b/deep.md", "a/notes.txt"):
            (data / name).write_text(f"{name}: deploys on Tuesday\n")

    async def edit(self, agent):
        await agent.call("write_file", path=str(self.data / "new.json"), content="{}")
        with (self.data / "a/b/deep.md").open("a") as file:
            file.write("typed by hand\n")

    def held(self):
        return {path: path.read_text() for path in self.data.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", [Graph, Files])
async def test_a_deleted_memory_comes_back_by_the_command_that_status_gives(spawn, tmp_path, kind):
    (data := tmp_path / "data").mkdir()
    memory = kind(data)
    gateway = await spawn(memory.store)
    await eventually(gateway.journal)
    await memory.edit(gateway.alice)
    await eventually(lambda: gateway.journal(outcome="drift"))
    held = memory.held()

    shutil.rmtree(data)

    async def lost():
        [state] = (await gateway.api("scans"))["stores"]
        return state["loss"] and state["loss"]["lost"] == state["loss"]["had"]

    await eventually(lost)
    [line] = [each for each in (await cli("status")).stdout.splitlines() if "LOST" in each]
    done = await cli(*shlex.split(line.partition("with: ")[2])[1:], "--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert memory.held() == held
    assert "LOST" not in (await cli("status")).stdout


async def test_the_commands_in_the_manual(spawn, tmp_path):
    gateway = await spawn(Graph(tmp_path).store)
    scan, export = (blocks(ROOT / f"docs/{page}.md", "sh") for page in ("scan", "export"))
    remote = [
        "git init --quiet --bare shared",
        "git -C backup remote add origin ../shared",
        "git -C backup push --set-upstream origin main",
    ]
    for line in "\n".join([*scan, export[0], *remote, export[1]]).split("\n"):
        program, *arguments = shlex.split(line, comments=True) or [None]
        if program == "git":
            done = await run("git", *arguments, cwd=tmp_path)
        elif program:
            done = await cli(*arguments, "-c", gateway.config, cwd=tmp_path)
        assert done.returncode == 0, (line, done.stderr)
