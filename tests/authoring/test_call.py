"""`call` shows the server's own reply, and asks before a write."""

import io
import json

import pytest

from gateway.cli.authoring import call
from gateway.failure import Failure
from tests.cli.commands import invoke
from tests.support.backend import failure
from tests.support.gateways import write_config

WRITE = ("write_note", '{"name": "a", "text": "1"}')
NO_RULES = {"policy": {"tools": {}}}


@pytest.fixture
def run(backend, tmp_path, monkeypatch):
    def run(*arguments, answer="", **settings):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        config = write_config(tmp_path / "gateway.yaml", {"team": backend.store(**settings)})
        return invoke(call, "-c", config, "team", *arguments)

    return run


@pytest.mark.parametrize("settings", [{}, NO_RULES, {"policy": "none"}], ids=str)
async def test_a_read_is_sent_at_once_and_shown_as_it_came(run, backend, settings, capsys):
    backend.notes["a"] = "\x1b[2J\u202e"
    status, shown = await run("read_note", '{"name": "a"}', **settings)
    assert (status, json.loads(shown)["structuredContent"]) == (0, {"text": backend.notes["a"]})
    assert shown.isascii() and "\x1b" not in shown and "revision" not in shown
    assert not capsys.readouterr().err


@pytest.mark.parametrize("settings", [{}, NO_RULES], ids=str)
async def test_a_write_is_sent_only_after_a_warning_and_a_yes(run, backend, settings, capsys):
    with pytest.raises(Failure, match="nothing was sent"):
        await run(*WRITE, answer="n\n", **settings)
    assert backend.notes == {} and "unguarded" in capsys.readouterr().err
    await run(*WRITE, "--yes", **settings)
    assert backend.notes == {"a": "1"} and "unguarded" in capsys.readouterr().err


async def test_the_pack_is_believed_before_a_tools_name(run):
    with pytest.raises(Failure, match="nothing was sent"):
        await run("list_notes", policy={"tools": {"list_notes": {"kind": "bulk"}}})


async def test_the_servers_error_is_shown_and_sets_the_status(run, backend):
    backend.once("list_notes", lambda _: failure("No index"))
    status, shown = await run("list_notes")
    assert (status, json.loads(shown)["content"][0]["text"]) == (1, "No index")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (("read_notes",), "has no tool `read_notes`.*read_note"),
        (("read_note", "{name: a}"), "one JSON object"),
        (("read_note", "[]"), "one JSON object"),
        ((*WRITE, "--yes"), "read-only"),
    ],
)
async def test_a_mistake_is_explained_and_nothing_is_called(run, backend, arguments, told):
    with pytest.raises(Failure, match=told):
        await run(*arguments, read_only=True)
    assert not [each for each in backend.seen if each.message["method"] == "tools/call"]


async def test_a_private_store_is_named_by_its_principal(backend, tmp_path):
    store = backend.store(per_principal=True, headers={"X-User": "{principal}"})
    config = write_config(tmp_path / "gateway.yaml", {"mine": store})
    await invoke(call, "-c", config, "mine/alice", "list_notes")
    assert backend.calls("list_notes")[0].headers["X-User"] == "alice"
