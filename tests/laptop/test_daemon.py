"""`stdio -- COMMAND`: one gateway for each memory, whatever happens to windows and gateways."""

import asyncio
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from gateway.service import presence
from tests.support.agent import MODERN
from tests.support.processes import NPM_BIN, PYTHON_WITH_MCP_1, ROOT, cli, eventually

GRAPH, FILES = NPM_BIN / "mcp-server-memory", NPM_BIN / "mcp-server-filesystem"


@pytest.fixture
def graph(tmp_path):
    return {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}


def entity(name, *observations):
    return {"entities": [{"name": name, "entityType": "t", "observations": observations}]}


def pids():
    return [each.pid for each in presence.everyone()]


async def test_ten_windows_start_one_gateway_and_lose_no_write(
    window, graph, state, tmp_path, http
):
    (tmp_path / "link").symlink_to(tmp_path)
    spellings = [
        (["--", GRAPH], graph),
        (["--", "node", GRAPH.resolve()], {"MEMORY_FILE_PATH": tmp_path / "link/memory.jsonl"}),
    ]
    windows = await asyncio.gather(
        *(
            window(*command, env=env | {"API_KEY": "s3cret-key"}, host=f"host {n % 3}")
            for n, (command, env) in enumerate(spellings * 5)
        )
    )
    writes = (each.call("create_entities", **entity(f"e{n}")) for n, each in enumerate(windows))
    assert [each.outcome for each in await asyncio.gather(*writes)] == ["applied"] * 10
    assert len((tmp_path / "memory.jsonl").read_text().splitlines()) == 10

    (listed,) = json.loads((await cli("status", "--json")).stdout)
    assert ([listed["pid"]], listed["data"]) == (pids(), [graph["MEMORY_FILE_PATH"]])
    journal = await cli("journal", "-c", listed["config"], "--format", "jsonl")
    writers = {json.loads(line)["principal"] for line in journal.stdout.splitlines()}
    assert writers == {"host 0", "host 1", "host 2"}

    address, _, key = listed["console"].partition("#token=")
    for headers, status in (({}, 401), ({"Authorization": f"Bearer {key}"}, 200)):
        async with http.get(address + "api/v1/journal", headers=headers) as response:
            assert response.status == status
    files = [each for each in state.rglob("*") if each.is_file()]
    assert [each for each in files if b"s3cret-key" in each.read_bytes()] == []
    assert Path(listed["config"]).parent.stat().st_mode & 0o77 == 0


async def test_two_windows_of_one_host_are_merged_or_told(window, tmp_path):
    # Far longer than a socket's path may be, and with what a config would take for a reference.
    (notes := tmp_path / ("${X} é" * 20) / "notes").mkdir(parents=True)
    (file := notes / "plan.md").write_text("a\n\nb\n\nc\n")
    first = await window("--", FILES, "notes", cwd=notes.parent)
    second = await window("--", FILES, notes, version=MODERN)

    async def write(each, content):
        return (await each.call("write_file", path=str(file), content=content)).report

    await first.call("read_text_file", path=str(file))
    assert (await write(second, "unread"))["outcome"] == "precondition_required"
    await second.call("read_text_file", path=str(file))
    assert (await write(first, "A\n\nb\n\nc\n"))["outcome"] == "applied"
    assert (await write(second, "a\n\nb\n\nC\n"))["merged"]
    refused = await write(first, "A\n\nb\n\nmine\n")
    assert (refused["outcome"], refused["items"][0]["lastWriter"]) == ("conflict", "editor")
    assert file.read_text() == "A\n\nb\n\nC\n"


async def test_overlapping_directories_never_have_two_gateways(window, tmp_path):
    for folder in ("notes/inner", "other"):
        (tmp_path / folder).mkdir(parents=True)
    outer, _ = await asyncio.gather(window("--", FILES, "notes"), window("--", FILES, "other"))
    before = set(pids())
    refused = await cli("stdio", "--", FILES, tmp_path / "notes/inner")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert f"guards {tmp_path / 'notes'}, which overlaps" in refused.stderr
    await outer.close()
    await window("--", FILES, "notes/inner")
    assert (len(before), len(pids()), len(before & set(pids()))) == (2, 2, 1)


async def test_after_a_kill_the_next_call_starts_it_and_no_write_is_repeated(
    window, graph, tmp_path
):
    log = tmp_path / "stalled"
    editor = await window(
        "--", sys.executable, Path(__file__).with_name("stalling.py"), log, GRAPH, env=graph
    )
    assert (await editor.call("create_entities", **entity("kept"))).outcome == "applied"
    write = asyncio.create_task(editor.call("create_entities", **entity("e", "STALL")))
    await eventually(lambda: "STALL" in (tmp_path / "memory.jsonl").read_text())
    os.kill(first := pids()[0], signal.SIGKILL)
    assert (await write).outcome == "unknown"
    assert len((await editor.call("read_graph")).data["entities"]) == 2

    os.kill(second := pids()[0], signal.SIGKILL)
    assert (await editor.call("delete_entities", entityNames=["kept"])).outcome == "applied"
    assert len({first, second, *pids()}) == 3
    assert len(log.read_text().splitlines()) == 1


async def test_it_stays_while_a_window_is_open_and_keeps_the_users_settings(window, graph):
    editor = await window("--linger", "0", "--", GRAPH, env=graph)
    (found,) = presence.everyone()
    config = Path(found.config)
    config.write_text(config.read_text().replace("merge: true", "read_only: true"))

    async def read_only():  # The reload comes after several checks for windows.
        return "create_entities" not in await editor.tools()

    await eventually(read_only)
    assert pids() == [found.pid]
    assert await editor.close() == 0
    await eventually(lambda: not pids())
    assert f"not running\nconfig   {config}" in (await cli("status", "--all")).stdout
    assert "create_entities" not in await (await window("--", GRAPH, env=graph)).tools()


async def test_an_upgrade_replaces_the_gateway_under_an_open_window(window, graph, tmp_path):
    for part in ("gateway", "policies"):
        shutil.copytree(ROOT / part, tmp_path / "installed" / part)
    env = graph | {"PYTHONPATH": tmp_path / "installed"}
    old = await window("--", GRAPH, env=env)
    before, written = pids(), []
    (tmp_path / "installed/gateway/failure.py").touch()
    opening = asyncio.create_task(window("--", GRAPH, env=env))
    while not opening.done():
        written.append((await old.call("create_entities", **entity(f"e{len(written)}"))).outcome)
        assert len(pids()) <= 1
    assert set(written) == {"applied"}
    assert len((await (await opening).call("read_graph")).data["entities"]) == len(written)
    assert len(pids()) == 1 and pids() != before


async def test_a_server_gets_its_windows_environment_and_its_crash_is_shown(state, graph):
    script = "import os, sys; sys.exit(os.environ['GREETING'] + ' from ' + os.getcwd())"
    entry = ("--policy", "server-memory", "--", sys.executable, "-c", script)
    done = await cli("stdio", *entry, env=graph | {"GREETING": "hello"})
    assert (done.returncode, done.stdout, pids()) == (1, "", [])
    assert f"hello from {ROOT}" in done.stderr
    assert (await cli("status", "--all", "--json")).stdout == "[]\n"


async def test_a_pack_that_is_for_another_server_is_refused(state, graph):
    done = await cli("stdio", "--policy", "demo", "--", GRAPH, env=graph)
    assert (done.returncode, "names none of this server's tools" in done.stderr) == (1, True)


async def test_a_server_with_no_pack_is_refused_with_the_next_command(state):
    server = (str(PYTHON_WITH_MCP_1), "tests/servers/legacy.py", "--transport", "stdio")
    done = await cli("stdio", "--", *server)
    assert (done.returncode, done.stdout, pids()) == (1, "", [])
    assert "no shipped pack fits" in done.stderr
    assert f"coherence-gateway init --try -- {' '.join(server)}" in done.stderr
