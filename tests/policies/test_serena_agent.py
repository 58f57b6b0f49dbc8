"""The pack serena-agent, on the real server."""

import pytest

from gateway.cli.team import init
from gateway.config.load import load
from gateway.failure import Failure
from tests.cli.commands import invoke
from tests.policies.probing import KEPT, assert_names_every_tool, probe, ready
from tests.policies.servers import serena
from tests.support.operator import revert

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(900)]


async def test_the_probe_passes_and_leaves_no_memory(tmp_path):
    direct, left = await probe(tmp_path, serena(tmp_path))
    assert (direct["a"]["winner"], direct["a"]["told"]) == ("second", False)
    assert left == list(tmp_path.glob("project/.serena/memories/*")) == []


async def test_memories_are_guarded_and_the_tools_for_code_still_work(serve, tmp_path):
    access = [
        {"who": ["*"], "may": ["read", "add", "correct"]},
        {"who": ["alice"], "may": ["unguarded"]},
    ]
    gateway = await ready(serve, serena(tmp_path) | KEPT | {"access": access})
    await assert_names_every_tool(gateway)
    alice, bob, folder = gateway.alice, gateway.bob, tmp_path / "project/.serena/memories"

    def held():
        return {str(f.relative_to(folder)): f.read_text() for f in folder.rglob("*.md")}

    await alice.call("create_text_file", relative_path="notes.txt", content="code")
    assert (await alice.call("read_file", relative_path="notes.txt")).data == {"result": "code"}
    assert (await bob.call("read_file", relative_path="notes.txt")).outcome == "forbidden"
    behind = {"relative_path": "./.serena//memories/plan.md", "content": "lost"}
    assert "with write_memory" in (await alice.call("create_text_file", **behind)).text
    assert (await alice.call("activate_project", project=".")).outcome == "forbidden"

    text = "one\r\ntwo\r\nthree\r\nfour\r\nfive\r\n"
    base = (await alice.call("write_memory", memory_name="ops/plan", content=text)).revision
    for name in ("ops/plan.md", "mem:ops/plan", "mem:ops/plan.md"):
        assert (await bob.call("read_memory", memory_name=name)).revision == base
        unread = await bob.call("write_memory", memory_name=name, content="lost")
        assert unread.outcome == "precondition_required"
    for name in ("ops/plan.md.md", "mem:mem:ops/plan", "./ops/plan", "ops/./plan"):
        assert (await bob.call("write_memory", memory_name=name, content="x")).outcome == "invalid"

    plan = {"memory_name": "ops/plan", "if_match": base}
    edit = await bob.call("edit_memory", **plan, needle="one", repl=r"$!1 \1", mode="literal")
    whole = await alice.call("write_memory", **plan, content="one\ntwo\nthree\nfour\n5\n")
    assert (edit.outcome, whole.outcome, whole.report["merged"]) == ("applied", "applied", True)
    pattern = await bob.call("edit_memory", **plan, needle="t.o", repl="2", mode="regex")
    assert pattern.report["reason"] == "stale"
    gone = await alice.call("write_memory", memory_name="gone", content="see `mem:ops/plan`")
    await bob.call("delete_memory", memory_name="gone", if_match=gone.revision)
    await bob.call("write_memory", memory_name="poison", content="x")
    assert (await revert(gateway))["left"] == 0
    assert held() == {"ops/plan.md": "one\ntwo\nthree\nfour\n5\n", "gone.md": "see `mem:ops/plan`"}

    names = {"old_name": "ops/plan", "new_name": "new"}
    assert (await bob.call("rename_memory", **names)).outcome == "precondition_required"
    revision = (await bob.call("read_memory", memory_name="ops/plan")).revision
    assert (await bob.call("rename_memory", **names, if_match=revision)).outcome == "applied"
    assert held()["gone.md"] == "see `mem:new`"


async def test_no_other_tool_changes_a_memory_that_it_names(serve, tmp_path):
    access = [{"who": ["*"], "may": ["read", "add", "correct", "unguarded"]}]
    gateway = await ready(serve, serena(tmp_path) | KEPT | {"access": access})
    bob, folder = gateway.bob, tmp_path / "project/.serena/memories"
    assert [(await bob.call("onboarding")).outcome for _ in range(2)] == ["applied", "unchanged"]
    assert (await revert(gateway))["left"] == 0
    assert list(folder.iterdir()) == []
    await bob.call("write_memory", memory_name="global/memory_maintenance", content="x")
    assert (await bob.call("onboarding")).outcome == "unchanged"

    change = {"needle": "a", "repl": "b", "mode": "literal"}
    for path in (".serena/memories", " .serena/memories/plan.md"):
        refused = await bob.call("replace_in_files", **change, relative_path=path)
        assert "with write_memory" in refused.text
    symbol = {"name_path": "Plan", "relative_path": ".serena/memories/plan.md", "body": "x"}
    assert "with write_memory" in (await bob.call("replace_symbol_body", **symbol)).text
    assert "coherence-gateway" not in (await bob.call("replace_in_files", **change)).text


async def test_init_grants_the_tools_for_code_and_refuses_the_interface_of_one_tool(tmp_path):
    def initialise(store):
        env = [f"--env={name}={value}" for name, value in store["env"].items()]
        return invoke(init, "-c", tmp_path / "gateway.yaml", *env, "--", *store["command"])

    with pytest.raises(Failure, match="start it with `--agent-interface tools`"):
        await initialise(serena(tmp_path, "repl"))
    assert "the pack serena-agent fits" in (await initialise(serena(tmp_path)))[1]
    assert "unguarded" in load(tmp_path / "gateway.yaml").settings.stores["memory"].access[0].may
