"""`init` writes a config that works, or a draft that refuses everything."""

import json
import sys
from contextlib import asynccontextmanager

import pytest
import yaml

from gateway.authoring.drafting.guesses import guessed_draft
from gateway.config.load import load
from gateway.service.running import running, until_ready
from tests.support.agent import Agent
from tests.support.backend import failure
from tests.support.processes import NPM_BIN, cli


def init(directory, *arguments, **options):
    return cli("init", "-c", directory / "gateway.yaml", *arguments, **options)


@asynccontextmanager
async def pasted(done, directory, http):
    """A client with the settings that `init` printed, of a gateway with the config it wrote."""
    assert done.returncode == 0, done.stderr
    (client,) = json.loads(done.stdout[done.stdout.index("\n{") :])["mcpServers"].values()
    assert client["url"] == "http://127.0.0.1:8080/mcp"
    text = (directory / "gateway.yaml").read_text()
    (copy := directory / "any-port.yaml").write_text(
        text.replace(":8080\n", ":0\n").replace(':9464"', ':0"')
    )
    async with running(load(copy)) as service:
        await until_ready(service, 30)
        token = client["headers"]["Authorization"].removeprefix("Bearer ")
        yield Agent(http, service.front.url + "/mcp", token)


async def test_a_known_server_gets_a_config_that_guards_it(tmp_path, http):
    (root := tmp_path / "my files: #1").mkdir()
    done = await init(tmp_path, "--", NPM_BIN / "mcp-server-filesystem", root.name)
    assert "the pack server-filesystem fits" in done.stdout
    async with pasted(done, tmp_path, http) as agent:
        made = await agent.call("write_file", path=f"{root}/a", content="1")
        assert (made.outcome, made.report["items"][0]["key"]) == ("applied", "a")
        again = await agent.call("write_file", path="a", content="2")
        assert again.outcome == "precondition_required"
        secret = await agent.call("write_file", path="b", content="sk_" + "live_" + "a1B2c3D4" * 3)
        assert (secret.outcome, "`api_key`" in secret.text) == ("forbidden", True)


async def test_the_config_keeps_history_listens_where_asked_and_takes_a_new_token(tmp_path):
    command = ("--", NPM_BIN / "mcp-server-filesystem", tmp_path)
    done = await init(tmp_path, "--listen", "[::1]:9000", "--admin", "[::1]:9001", *command)
    assert '"url": "http://[::1]:9000/mcp"' in done.stdout
    printed = (await cli("token", "new", "bob")).stdout.splitlines(keepends=True)
    line = next(each for each in printed if "principal: bob" in each)
    config = tmp_path / "gateway.yaml"
    config.write_text(config.read_text().replace("\n\nstores:", f"\n{line}\nstores:"))
    settings = load(config).settings
    assert [each.principal for each in settings.auth.tokens] == ["agent", "bob"]
    store = settings.stores["memory"]
    assert (str(settings.listen), store.merge, store.contained) == ("[::1]:9000", True, True)
    assert (store.history.keep, store.history.scan) == (30 * 86400, 300)
    assert str(settings.admin.listen) == "[::1]:9001"


async def test_a_command_that_hides_what_it_runs_is_not_contained(tmp_path):
    (script := tmp_path / "start").write_text(f"#!/bin/sh\nexec {NPM_BIN}/mcp-server-filesystem .")
    script.chmod(0o755)
    done = await init(tmp_path, "--var", f"root={tmp_path}", "--", "./start")
    assert "\n    contained: false\n" in (tmp_path / "gateway.yaml").read_text(), done.stderr


async def test_a_value_that_cannot_be_inferred_is_asked_for(tmp_path):
    command = ("--", NPM_BIN / "mcp-server-filesystem", tmp_path, tmp_path.parent)
    assert "add --var root=VALUE" in (await init(tmp_path, *command)).stderr
    assert list(tmp_path.iterdir()) == []
    assert (await init(tmp_path, "--var", f"root={tmp_path}", *command)).returncode == 0
    assert load(tmp_path / "gateway.yaml").settings.stores["memory"].vars == {"root": str(tmp_path)}


async def test_a_secret_from_the_environment_is_sent_and_not_written(backend, tmp_path):
    header = ("--header", "Authorization: Bearer ${KEY}")
    done = await init(tmp_path, "--url", backend.url, *header, env={"KEY": "open-sesame"})
    assert backend.seen[0].headers["Authorization"] == "Bearer open-sesame"
    assert "open-sesame" not in (tmp_path / "gateway.yaml").read_text() + done.stdout


async def test_a_draft_refuses_every_tool_until_its_guesses_are_confirmed(backend, tmp_path, http):
    del backend.tools[1]  # so that the pack `demo` is a near miss

    def read(seen):
        if (text := backend.notes.get(seen.arguments["name"])) is None:
            return failure("Not found")
        return {"resultType": "complete", "content": [{"type": "text", "text": text}]}

    backend.always["read_note"] = read
    done = await init(tmp_path, "--url", backend.url)
    async with pasted(done, tmp_path, http) as agent:
        assert await agent.tools() == {}
        await agent.call("write_note", name="a", text="1")
    assert "tools/call" not in {each.message.get("method") for each in backend.seen}

    pack = tmp_path / "memory.pack.yaml"
    pack.write_text(pack.read_text().replace("#? ", ""))
    probed = await cli("probe", "-c", tmp_path / "gateway.yaml", "memory", "--yes", "--writes", 8)
    assert probed.returncode == 0, probed.stderr


@pytest.mark.parametrize("odd", ["x\ntools: {y: {kind: read}}", "a\u2028  kind: read", "\x1b\0'\""])
def test_nothing_that_a_server_says_becomes_a_rule(odd):
    schema = {"properties": {odd: {"type": odd}, "id": True}, "required": odd}
    tools = {
        name: {"name": name, "description": odd, "inputSchema": schema} for name in (odd, "null")
    }
    assert yaml.safe_load(guessed_draft(tools)) == {
        "isolation": "serial",
        "tools": dict.fromkeys(tools),
    }


@pytest.mark.parametrize("mine", ["gateway.yaml", "memory.pack.yaml"])
async def test_nothing_is_overwritten(backend, tmp_path, mine):
    del backend.tools[0]
    (tmp_path / mine).write_text("mine")
    done = await init(tmp_path, "--url", backend.url)
    assert (done.returncode, "overwrites nothing" in done.stderr) == (1, True)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {mine: "mine"}


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ((), "give either"),
        (("--url", "memory.test"), "stores.memory.url: must be a URL"),
        (("--", sys.executable, "-c", "exit('set DATA_DIR')"), "says: set DATA_DIR"),
        (("--", "node", "-e", "require('better-sqlite9')"), "Error: Cannot find module"),
        (("--admin", "9464:", "--url", "http://127.0.0.1/"), "admin.listen: "),
        (("--listen", "8o8o", "--url", "http://127.0.0.1/"), "listen: "),
    ],
)
async def test_a_mistake_is_explained_and_leaves_no_file(tmp_path, arguments, told):
    done = await init(tmp_path, *arguments)
    assert (done.returncode, told in done.stderr) == (1, True), done.stderr
    assert list(tmp_path.iterdir()) == []
