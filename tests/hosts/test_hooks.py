"""The hooks, on inputs of the real hosts' shape. real_hosts.py runs the same cases with those."""

import json
import sys

import pytest

from gateway.laptop import saved
from gateway.laptop.hooks import tool_calls
from tests.hosts import cases
from tests.hosts.cases import START, THEIRS, Tools
from tests.hosts.imitation import Imitation
from tests.support.processes import cli, run


@pytest.fixture
def claude(home, project):
    return Imitation("claude-code", home, project)


@pytest.mark.parametrize("name", ["claude-code", "gemini"])
async def test_no_stale_write_loses_a_line(name, home, project):
    host = Imitation(name, home, project)
    assert len(await cases.no_stale_write_loses_a_line(host, guarded=False)) == 6
    assert await cases.no_stale_write_loses_a_line(host) == []


async def test_one_revert_undoes_one_chat(claude):
    await cases.one_revert_undoes_one_chat(claude)


async def test_a_watched_file_fails_closed_and_what_slips_in_is_kept(claude, project):
    (file := project / "CLAUDE.md").write_text(START)
    await cases.watch(claude, file)
    tools = Tools(claude)

    async def hand_edit():
        cases.append(file)()

    claude.while_asking = hand_edit
    await claude.chat(write := tools.write(file, START + "mine\n"))
    assert "Your write replaced that change" in write.told and f"+{THEIRS.strip()}" in write.told
    assert (
        f"+{THEIRS}" in (await cli("history", "files", "CLAUDE.md", "--diff", cwd=project)).stdout
    )
    blame = (await cli("blame", "files", "CLAUDE.md", cwd=project)).stdout.splitlines()
    assert [line for line in blame if line.endswith("mine") and "claude-code" in line]

    file.unlink()
    assert "was deleted" in await claude.use(tools.write(file, "anew\n"))
    assert await claude.use(tools.write(file, "anew\n")) == ""

    await cli("suspend", "claude-code")
    await cli("stop")  # The next hook starts it again.
    claude.by_command = True
    assert "has suspended" in await claude.use(tools.edit(file, "anew", "again"))
    await cli("stop")
    saved.named("files").config.write_text("[")
    denied = await claude.use(tools.write(file, "unchecked\n"))
    assert "is damaged" in denied and f"`coherence-gateway unwatch {file}`" in denied
    assert await claude.use(tools.write(project / "other.md", "free\n")) == ""
    assert file.read_text() == "anew\n" and (project / "other.md").exists()


async def test_any_other_input_passes_and_imports_next_to_nothing(state, project):
    event = {"session_id": "s", "hook_event_name": "PreToolUse", "cwd": str(project)}
    write = event | {"tool_name": "Write", "tool_input": {"file_path": "a.md"}}
    mcp = event | {"tool_name": "mcp__memory__read_graph", "tool_use_id": "toolu_1"}
    odd = [write | {"tool_input": {"file_path": each}} for each in (None, "\0", "\ud800")]
    for given in ("", "[" * 10**5, "[]", *map(json.dumps, (*odd, mcp | {"agent_id": "a"}, write))):
        command = sys.executable, "-X", "importtime", "-m", "gateway", "hook", "claude-code"
        done = await run(*command, stdin=given)
        assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "", False)
    imported = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "gateway.laptop.hooks.entry" in imported
    assert not imported & {"argparse", "asyncio", "dataclasses", "pathlib", "socket", "typing"}
    assert tool_calls.caller("toolu_1") == ("s", "a")


THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}
SETTINGS = {"model": "m", "hooks": {"PreToolUse": [THEIR_HOOK], "Stop": []}, "z": [1.5]}


@pytest.mark.parametrize(
    "raw",
    [
        json.dumps(SETTINGS, indent=2, ensure_ascii=False) + "\n",
        "\ufeff" + json.dumps({"model": "m"}, indent="\t").replace("\n", "\r\n"),
    ],
)
async def test_installing_and_removing_changes_only_our_entries(raw, claude, tmp_path):
    (real := tmp_path / "dotfiles.json").write_bytes(raw.encode())
    real.chmod(0o640)
    claude.settings.parent.mkdir()
    claude.settings.symlink_to(real)
    assert "pass --yes" in (await cli("hook", "install", "claude-code")).stderr
    assert real.read_bytes() == raw.encode()
    shown = (await cli("hook", "install", "claude-code", "--yes")).stdout
    assert shown.count("hook claude-code") == 3 == real.read_text().count("hook claude-code")
    assert "already" in (await cli("hook", "install", "claude-code")).stdout
    await cli("hook", "uninstall", "claude-code", "--yes")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (raw.encode(), 0o640)


async def test_settings_that_cannot_be_parsed_are_left_alone(claude):
    claude.settings.parent.mkdir()
    for raw in (b"// mine\n{}", b'{"a": 1, "a": 2}', b'{"hooks": {"PreToolUse": 1}}', b"\xff\xfe{"):
        claude.settings.write_bytes(raw)
        done = await cli("hook", "install", "claude-code", "--yes")
        assert done.returncode == 1 and "is left alone" in done.stderr
        assert "hook claude-code" in done.stderr and claude.settings.read_bytes() == raw
