"""Each entry finds the history that the last release kept for it, though its name has changed."""

import json
import os
import sys

import pytest

from gateway.failure import Failure
from gateway.laptop import saved, saved_config, upgrade
from gateway.laptop.data_location import identify
from gateway.laptop.entry import Entry
from gateway.laptop.memory import Memory
from tests.support import release
from tests.support.processes import run

FILES = "npx @modelcontextprotocol/server-filesystem"
KEEP_AS_RELEASED = """
import json, pathlib, sys
from gateway.stdio import home, places
for number, (command, env, cwd) in enumerate(json.load(sys.stdin)):
    memory = places.identify(places.Entry(command, env, pathlib.Path(cwd)), None)
    home.of(memory).mkdir(parents=True)
    home.write_config(memory).with_name("history").write_text(str(number))
    print(memory.to_json().decode())
"""


async def test_each_entry_finds_its_history_and_no_other_takes_it(state, tmp_path, monkeypatch):
    for folder in ("bin", "a", "b", "c", "C", "d", "xdg/basic-memory", ".basic-memory"):
        (tmp_path / folder).mkdir(parents=True)
    for program in ("npx", "memory", "basic-memory"):
        (tmp_path / "bin" / program).touch(0o755)
    for project in "ab":
        (tmp_path / project / ".env").write_text("MCP_MEMORY_SQLITE_PATH=own.db\n")
    (tmp_path / "current").symlink_to("d")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    def entry(line, cwd="", **env):
        env |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        return line.replace("%", str(tmp_path)).split(), env, str(tmp_path / cwd)

    def today(command, env, cwd):
        return identify(Entry(command, env, tmp_path / cwd), None)

    def history_of(given):
        upgrade.adopt_history(memory := today(*given))
        file = saved.of(memory) / "history"
        return int(file.read_text()) if file.exists() else None

    entries = [
        entry("memory server", "a"),
        entry(f"{FILES} . %/drive", "b"),
        entry(f"{FILES} %/C"),
        entry("basic-memory mcp", XDG_CONFIG_HOME=f"{tmp_path}/xdg"),
        entry("basic-memory mcp --project a"),
        relinked := entry(f"{FILES} current"),
    ]
    old = release.checkout(release.LAST)
    done = await run(sys.executable, "-c", KEEP_AS_RELEASED, stdin=json.dumps(entries), cwd=old)
    assert done.returncode == 0, done.stderr
    old_window = Memory(**json.loads(done.stdout.splitlines()[0]))
    upgrade.require_same_name(old_window)
    assert today(*entries[0]).overlap({"policy": old_window.policy, "places": old_window.places})

    (tmp_path / "C").rmdir()  # From here on the disk ignores letter case.
    lstat = os.lstat
    monkeypatch.setattr(os, "lstat", lambda p, **k: lstat(os.fspath(p).replace("/C", "/c"), **k))
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("a")
    strangers = [entry("memory server", "b"), entry(f"{FILES} b a"), relinked]
    assert [*map(history_of, strangers)] == [None] * 3
    assert [*map(history_of, entries[:-1])] == [0, 1, 2, 3, 4]

    with pytest.raises(Failure, match="opened before an upgrade"):
        upgrade.require_same_name(old_window)
    saved_config.write_config(today(*entries[1]))
    assert history_of(entry(f"{FILES} b %/drive %/more")) is None
