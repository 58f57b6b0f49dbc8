"""`watch`: the history of plain files, with no host and no window."""

import json
import plistlib
import re
import shlex
import shutil

import pytest

from gateway.laptop.files import server
from tests.support.processes import ROOT, cli, eventually, run

ODD = b"\xef\xbb\xbfcaf\xe9\r\nno end\x00"


def commands_of_the_documented_services():
    page = (ROOT / "docs/files.md").read_text()
    start, stop = (each.split()[1:] for each in re.findall(r"^Exec\w+=(.*)", page, re.MULTILINE))
    agent = plistlib.loads(re.search(r"(?s)<plist.*</plist>", page)[0].encode())
    assert agent["ProgramArguments"][1:] == start and agent["RunAtLoad"]
    return start, stop


async def test_every_way_of_changing_a_file_is_followed_and_can_be_undone(home, project):
    async def command(*words):
        return await cli(*words, cwd=project)

    async def followed(key, text):
        async def shown():
            return f"+{text}" in (await command("history", "files", key, "--diff")).stdout

        await eventually(shown)

    folder = home / ".claude/projects/-my-app/memory"
    (folder / ".hidden").mkdir(parents=True)
    notes = {folder / "odd.md": ODD, folder / "b.md": b"b\n", folder / "c.md": b""}
    for file, content in (notes | {folder / ".hidden/x.md": b"", folder / "x.bin": b""}).items():
        file.write_bytes(content)
    (rules := project / "AGENTS.md").write_text("committed\n")
    (project / "CLAUDE.md").symlink_to(rules)
    assert "pass --yes" in (await command("watch")).stderr
    assert "Watching 4 files" in (await command("watch", "--yes")).stdout
    listed = (await command("watch", "--list")).stdout.split()
    assert listed == [str(folder), str(rules), str(project / "CLAUDE.md")]

    await run("sh", "-c", "git init -q && git add AGENTS.md", cwd=project)
    (project / "draft").write_text("saved by rename\n")
    (project / "draft").replace(rules)
    await followed("CLAUDE.md", "saved by rename")
    await run("git", "checkout", "AGENTS.md", cwd=project)

    async def checked_out():
        return "-saved by rename" in (await command("history", "files", rules, "--diff")).stdout

    await eventually(checked_out)
    shutil.rmtree(folder)

    async def losses():
        return json.loads((await command("status", "--json")).stdout)[0].get("losses")

    (loss,) = await eventually(losses)
    start, stop = commands_of_the_documented_services()
    await command(*stop)
    assert "LOST     The store files has lost 3 of its 4" in (await command("status")).stdout
    rules.write_text("while it was off\n")
    await command(*start)
    await followed(rules, "while it was off")
    assert (await command(*shlex.split(loss["command"])[1:], "--yes")).returncode == 0
    assert {file: file.read_bytes() for file in notes} == notes
    (folder / "b.md").write_text("in the new folder\n")
    await followed(folder / "b.md", "in the new folder")

    assert "not among" in (await command("unwatch", folder / "b.md")).stderr
    assert "Watching 1 file," in (await command("unwatch", folder)).stdout and not await losses()
    assert "there is no folder" in (await command("watch", "no/such.md")).stderr
    assert "Nothing is watched" in (await command("unwatch", "CLAUDE.md")).stdout
    assert "No gateway of yours is running" in (await command("status")).stdout


def test_the_server_touches_only_watched_files(project, tmp_path):
    (outside := tmp_path / "outside.md").write_text("private")
    (project / "link.md").symlink_to(outside)
    (project / "folder").symlink_to(tmp_path)
    names = ("../outside.md", ".git/x.md", "run.sh", "link.md", "folder/outside.md")
    for path in (str(outside), *(f"{project}/{name}" for name in names)):
        for tool in ("write_memory_file", "delete_memory_file"):
            with pytest.raises(ValueError, match=r"not watched|through a link"):
                server.call([str(project)], tool, path)
    assert server.call([str(project)], "read_memory_file", f"{project}/link.md") == {"text": None}
    assert server.call([str(project)], "list_memory_files") == {"paths": []}
    assert outside.read_text() == "private"
