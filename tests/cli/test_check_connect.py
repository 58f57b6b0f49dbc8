"""`check --connect` compares each pack with its live server."""

import sys

from tests.support.gateways import write_config
from tests.support.processes import cli


def check(tmp_path, **stores):
    return cli("check", "-c", write_config(tmp_path / "gateway.yaml", stores), "--connect")


async def test_a_pack_that_fits_passes_and_no_tool_is_called(backend, tmp_path):
    backend.tools.append({"name": "wipe", "inputSchema": {"type": "object"}})
    done = await check(tmp_path, team=backend.store())
    assert done.returncode == 0
    assert "team: 4 of the server's 5 tools are offered" in done.stdout
    assert "does not name, and so refuses: wipe" in done.stderr
    assert "tools/call" not in {each.message.get("method") for each in backend.seen}


async def test_every_misfit_and_every_dead_server_is_named_with_its_line(backend, tmp_path):
    lookup = {"tool": "get_note", "arguments": "{}", "absent": "error", "content": "text"}
    tools = {
        "list_note": {"kind": "read"},
        "delete_note": {"kind": "correct", "keys": "[args.nam]"},
    }
    backend.tools[2]["execution"] = {"taskSupport": "required"}
    dead = {"command": [sys.executable, "-c", "exit('no database')"], "policy": "none"}
    pack = {"extends": "demo", "lookup": lookup, "tools": tools}
    done = await check(tmp_path, team=backend.store(policy=pack), dead=dead)
    assert done.returncode == 1
    for told in (
        "team.pack.yaml:6: lookup.tool: the server has no tool `get_note`",
        "tools.list_note: the server has no tool `list_note`; did you mean `list_notes`?",
        "tools.delete_note.keys: the tool has no argument `nam`; did you mean `name`?",
        "tools.write_note: the tool cannot be guarded",
        "stores.dead: the store dead",
        "no database",
    ):
        assert told in done.stderr
    assert "is valid" not in done.stdout
