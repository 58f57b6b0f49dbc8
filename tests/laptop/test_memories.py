"""A laptop's memories over time: choosing one, moving it, upgrading, and a server left behind."""

import asyncio
import json
import os
import shlex
import shutil
import signal
import sys

from gateway.laptop import local_link, saved
from gateway.laptop.data_location import identify
from gateway.laptop.entry import Entry
from gateway.laptop.relay.relay import Relay
from gateway.service import presence
from gateway.upstream import children
from tests.hosts.cases import KEY
from tests.support import release
from tests.support.processes import NPM_BIN, cli, eventually

GRAPH, FILES = NPM_BIN / "mcp-server-memory", NPM_BIN / "mcp-server-filesystem"
STUBBORN = ("sh", "-c", f"{GRAPH}; sleep 300")  # It outlives its stdin.
SLOW = (
    "import os, time\n"
    "open('starts', 'a').write('x')\n"
    "for _ in range(2000): os.path.exists('downloaded') or time.sleep(0.05)\n"
    f"os.execv('{GRAPH}', ['server'])"
)
ADA = {"entities": [{"name": "Ada", "entityType": "t", "observations": ["likes tea"]}]}


async def test_a_memory_is_chosen_by_name_and_moves_with_its_history(window, state, tmp_path):
    async def run(*arguments):
        return await cli(*arguments, cwd=tmp_path)

    async def opened(path):
        return await window("--", GRAPH, env={"MEMORY_FILE_PATH": tmp_path / path})

    editor = await opened("work.jsonl")
    await editor.call("create_entities", **ADA)
    assert "likes tea" in (await run("history", "memory", "Ada", "--diff")).stdout
    other = await opened("home.jsonl")
    assert "name     home\n" in (status := (await run("status")).stdout)
    assert "`coherence-gateway move` brings that here" in status
    assert "choose a memory with `-c NAME`" in (await run("history", "memory", "Ada")).stderr
    assert "there is no memory `wrok`" in (await run("journal", "-c", "wrok")).stderr
    assert "pass --all" in (await run("stop")).stderr

    assert "a window is open" in (await run("move", "work", "new/job.jsonl", "--yes")).stderr
    await editor.close()
    assert (await run("move", "work", "new/job.jsonl", "--yes")).returncode == 0
    assert "Ada" in (tmp_path / "new/job.jsonl").read_text()
    assert "likes tea" in (await run("history", "-c", "job", "memory", "Ada", "--diff")).stdout

    # As on another machine: the data has been copied, and a window has begun an empty history.
    shutil.move(saved.named("job").folder, tmp_path / "copied")
    shutil.move(tmp_path / "new/job.jsonl", tmp_path / "home.jsonl")
    moved = await run("move", "copied", "home.jsonl", "--yes")
    assert f"The history that was there is in {state}/replaced/" in moved.stdout
    await other.call("open_nodes", names=["Ada"])
    leak = {"entityName": "Ada", "contents": [KEY]}
    assert (await other.call("add_observations", observations=[leak])).outcome == "forbidden"
    assert (await other.call("delete_entities", entityNames=["Ada"])).outcome == "applied"
    assert (await run("history", "memory", "Ada")).stdout.count("editor") == 2

    async def losses():
        return json.loads((await run("status", "--json")).stdout)[0].get("losses")

    await other.call("create_entities", **ADA)
    (tmp_path / "home.jsonl").unlink()
    (loss,) = await eventually(losses)
    assert (await run(*shlex.split(loss["command"])[1:], "--yes")).returncode == 0
    assert "likes tea" in (tmp_path / "home.jsonl").read_text()
    assert "Stopped home." in (await run("stop", "--all")).stdout and not presence.everyone()


async def test_the_last_releases_gateway_is_taken_over_under_its_open_window(window, tmp_path):
    installed = tmp_path / "installed"
    for part in ("gateway", "policies"):
        shutil.copytree(release.checkout(release.LAST) / part, installed / part)
    (about := installed / "coherence_gateway-0.1.0.dist-info").mkdir()
    (about / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: coherence-gateway\nVersion: 0.1.0"
    )
    (notes := tmp_path / "notes").mkdir()
    entry, env = ("--", FILES, notes), {"PYTHONPATH": installed}
    old = await window(*entry, env=env, host="old")
    assert (await old.call("write_file", path="n.md", content="1")).outcome == "applied"
    (before,) = presence.everyone()

    new = await window(*entry, host="new")
    (after,) = presence.everyone()
    assert after.pid != before.pid and after.config == before.config
    assert (await old.call("write_file", path="n.md", content="2")).outcome == "applied"
    await new.close()

    # An upgrade in place: the old window starts the new release's gateway, with its own input.
    shutil.rmtree(installed)
    await cli("stop")
    assert (await old.call("write_file", path="n.md", content="3")).outcome == "applied"
    assert (await cli("history", "memory", "n.md")).stdout.count(" old ") == 3


def only_server(state):
    (file,) = state.glob("servers/*/*")
    return file.read_text()


async def test_serve_too_ends_the_server_of_its_killed_forerunner(spawn, state, tmp_path):
    env = {"MEMORY_FILE_PATH": str(tmp_path / "m.jsonl")}
    gateway = await spawn({"policy": "server-memory", "command": [*STUBBORN], "env": env})
    server = only_server(state)
    gateway.process.kill()
    await gateway.exited()
    assert children.state(server) is children.Life.ABANDONED
    await gateway.start()
    assert children.state(server) is children.Life.GONE and only_server(state) != server
    gateway.process.terminate()
    assert await gateway.exited() == 0 and not [*state.glob("servers/*")]


async def test_a_server_that_outlives_its_killed_gateway_is_ended_by_the_next(
    window, state, tmp_path
):
    env = {"MEMORY_FILE_PATH": tmp_path / "m.jsonl"}
    editor = await window("--policy", "server-memory", "--", *STUBBORN, env=env)
    server = only_server(state)
    os.kill(presence.everyone()[0].pid, signal.SIGKILL)
    await eventually(lambda: children.state(server) is children.Life.ABANDONED)
    assert (await editor.call("create_entities", **ADA)).outcome == "applied"
    assert children.state(server) is children.Life.GONE
    await cli("stop")


async def test_a_download_goes_on_if_the_host_gives_up_before_the_pack_is_known(window, tmp_path):
    entry, env = ("--", sys.executable, "-c", SLOW), {"MEMORY_FILE_PATH": tmp_path / "m.jsonl"}
    first = await window(*entry, env=env, greet=False)
    await eventually((tmp_path / "starts").exists, 60)
    os.killpg(first.process.pid, signal.SIGKILL)
    second = await window(*entry, env=env, greet=False)
    (tmp_path / "downloaded").touch()
    await second.greet()
    assert "create_entities" in await second.tools()
    assert (tmp_path / "starts").read_text() == "xx"  # to list its tools, and to serve


async def test_a_slow_download_is_waited_for_behind_the_handshake(state, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORY_FILE_PATH", str(tmp_path / "m.jsonl"))
    monkeypatch.setattr(local_link, "_WAIT_SECONDS", 0)
    entry = Entry([sys.executable, "-c", SLOW], os.environ, tmp_path, "server-memory")
    link, heard = local_link.LocalLink(identify(entry, None), 300), []
    await link.open()

    async def host():
        yield json.dumps({"id": 1, "method": "initialize", "params": {}}).encode()
        await eventually(lambda: heard and (tmp_path / "starts").exists(), 60)
        yield json.dumps({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}).encode()
        await eventually(lambda: b"is still starting" in heard[-1])
        (tmp_path / "downloaded").touch()
        await eventually(lambda: b"notifications/tools/list_changed" in heard[-1], 60)

    await asyncio.wait_for(Relay(link, heard.append).run(host()), 150)
    assert (tmp_path / "starts").read_text() == "x"
