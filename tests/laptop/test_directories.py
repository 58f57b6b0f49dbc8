"""A file server's directories: from the host, in another order, absent or deleted."""

import json
import shutil

import pytest

from gateway.failure import Failure
from gateway.laptop import autostart, saved
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.memory import working_directory
from tests.support.processes import NPM_BIN, cli, eventually

FILES = NPM_BIN / "mcp-server-filesystem"


@pytest.fixture
def folders(tmp_path):
    for each in (made := [tmp_path / "a é", tmp_path / "b"]):
        each.mkdir()
    return made


async def keys_written():
    journal = (await cli("journal", "--format", "jsonl")).stdout.splitlines()
    return [each["keys"][0] for each in map(json.loads, journal) if each["outcome"] == "applied"]


async def test_an_entry_without_a_directory_uses_the_hosts_roots(window, folders):
    editor = await window("--", FILES, greet=False)
    await editor.greet(roots={})
    early = editor.begin("tools/list")
    asked = await editor.hear(method="roots/list")
    editor.send(id=asked["id"], result={"roots": [{"uri": folders[0].as_uri()}, {"uri": 3}]})
    assert "write_file" in str((await editor.reply(early)).result)
    assert (await editor.call("write_file", path="n.md", content="1")).outcome == "applied"
    assert (folders[0] / "n.md").read_text() == "1"
    assert '"editor"' in (await cli("journal", "--format", "jsonl")).stdout

    hello = {"id": 1, "method": "initialize", "params": {"capabilities": {}}}
    refused = await cli("stdio", "--", FILES, stdin=json.dumps(hello))
    assert refused.returncode == 1 and f"stdio -- {FILES} DIRECTORY" in refused.stderr


async def test_the_order_of_directories_moves_neither_a_relative_path_nor_a_key(window, folders):
    first, second = await window("--", FILES, *folders), await window("--", FILES, *folders[::-1])
    await first.call("write_file", path="one.md", content="1")
    await second.call("write_file", path="two.md", content="2")
    assert "Stopped a-é.\nA window is still open" in (await cli("stop")).stdout
    await second.call("write_file", path="two.md", content="22")
    assert [[*(f.read_text() for f in each.iterdir())] for each in folders] == [["1"], ["22"]]
    assert sorted(await keys_written()) == [*[str(folders[1] / "two.md")] * 2, "one.md"]


async def test_a_drive_that_comes_later_and_a_deleted_worktree_change_nothing(
    window, folders, tmp_path
):
    (notes, worktree), drive = folders, tmp_path / "drive"
    editor = await window("--", FILES, f"../{notes.name}", drive, cwd=worktree)
    files = DaemonFiles(saved.every_memory()[0].name)
    await editor.call("write_file", path="n.md", content="1")
    drive.mkdir()
    await eventually(lambda: not files.holder())
    later = await window("--", FILES, notes, drive, cwd=worktree)
    assert (await later.call("write_file", path=f"{drive}/d.md", content="1")).outcome == "applied"
    shutil.rmtree(worktree)
    await eventually(lambda: not files.holder())
    assert (await editor.call("write_file", path="n.md", content="2")).outcome == "applied"
    assert (notes / "n.md").read_text() == "2" and len(await keys_written()) == 3
    assert await autostart.stop(files)


def test_a_deleted_directory_is_not_left_if_the_data_would_then_be_other_data(tmp_path):
    gone, data = str(tmp_path / "a/gone"), str(tmp_path / "data")
    assert working_directory(gone, [data], ["server", data]) == str(tmp_path)
    for places, words in (([f"{gone}/m.db"], []), ([data], ["--dir=../../data"])):
        with pytest.raises(Failure, match="has been deleted"):
            working_directory(gone, places, words)
