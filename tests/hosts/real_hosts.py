"""The real Claude Code, Gemini CLI and Codex. Only `make test-hosts` collects this file."""

import json

import pytest

from tests.hosts import cases
from tests.hosts.cases import START, THEIRS, Tools, append
from tests.hosts.model import Use
from tests.hosts.programs import ClaudeCode, Codex, Gemini
from tests.support.gateways import server_filesystem, token
from tests.support.processes import NPM_BIN, cli, eventually

FILES = str(NPM_BIN / "mcp-server-filesystem")


@pytest.fixture
def host(request, home, project, state):
    return request.param(home, project, state)


def with_hosts(*kinds):
    return pytest.mark.parametrize("host", kinds, indirect=True)


def relay(host, *words, **env):
    env["COHERENCE_STATE_DIR"] = str(host.env["COHERENCE_STATE_DIR"])
    return {"command": "coherence-gateway", "args": ["stdio", *words], "env": env}


def use(host, tool, file, **more):
    return Use(host.mcp_tool.format("notes", tool), {"path": str(file), **more})


async def chats():
    entries = map(json.loads, (await cli("journal", "--format", "jsonl")).stdout.splitlines())
    return {each["chat"] for each in entries if each["principal"]}


@with_hosts(ClaudeCode, Gemini, Codex)
@pytest.mark.parametrize("way", ["stdio", "team"])
async def test_the_model_is_given_a_merge_and_a_conflict(host, way, serve, tmp_path):
    store = server_filesystem(
        tmp_path / "notes", preconditions="remembered", merge=True, history={"scan": "5m"}
    )
    (file := tmp_path / "notes/plan.md").write_text(START)
    if way == "team":
        gateway = await serve(store)
        await eventually(gateway.journal)  # The baseline is what the merge starts from.
        host.servers["notes"] = {"url": f"{gateway.url}/mcp", "token": token("alice")}
    else:
        host.servers["notes"] = relay(host, "--", FILES, str(file.parent))

    both = START.replace("first", "1st") + THEIRS
    merged = use(host, "write_file", file, content=START.replace("first", "1st"))
    refused = use(host, "write_file", file, content=both.replace("second", "mine"))
    await host.chat(
        *(use(host, "read_text_file", file), append(file), merged),
        use(host, "read_text_file", file),
        *(lambda: file.write_text(file.read_text().replace("second", "theirs")), refused),
    )
    assert "applied (merged)" in merged.told and f"+{THEIRS.strip()}" in merged.told, merged.told
    assert "conflict (stale)" in refused.told and "+theirs" in refused.told, refused.told
    assert file.read_text() == both.replace("second", "theirs")
    if way == "stdio":  # Codex names its chat by a UUID. For the others, the window stands in.
        assert [len(each) for each in await chats()] == [36 if host.name == "codex" else 12]


@with_hosts(ClaudeCode)
@pytest.mark.parametrize("hooked", [False, True])
async def test_a_chat_keeps_its_sub_agents_line_in_the_hosts_roots(host, hooked, project):
    (file := project / "plan.md").write_text(START)
    host.servers["notes"] = relay(host, "--", FILES)
    if hooked:
        await cli("hook", "install", host.name, "--yes")
    late = use(host, "write_file", file, content=START.replace("first", "1st"))
    await host.chat(
        use(host, "read_text_file", file),
        *Tools(host).in_sub_agent(
            use(host, "read_text_file", file), use(host, "write_file", file, content=START + THEIRS)
        ),
        late,
    )
    assert ("applied (merged)" if hooked else "conflict (stale)") in late.told, late.told
    assert THEIRS in file.read_text()
    assert [len(each) for each in await chats()] == [36 if hooked else 12]


@with_hosts(ClaudeCode, Gemini)
async def test_without_the_hooks_lines_are_lost(host):
    lost = await cases.no_stale_write_loses_a_line(host, guarded=False)
    assert {Tools(host).loaded, "partial.md", "edited.md"} <= {*lost}


@with_hosts(ClaudeCode, Gemini)
async def test_no_stale_write_loses_a_line(host):
    assert await cases.no_stale_write_loses_a_line(host) == []


@with_hosts(ClaudeCode, Gemini)
async def test_one_revert_undoes_one_chat(host):
    await cases.one_revert_undoes_one_chat(host)
