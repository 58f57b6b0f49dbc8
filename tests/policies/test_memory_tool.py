"""The pack memory-tool, on the `anthropic` package's own implementation of that tool."""

from functools import partial

import pytest

from tests.policies.probing import assert_names_every_tool, probe
from tests.policies.servers import memory_tool
from tests.support.operator import revert

pytestmark = pytest.mark.heavy

PLAN = "/memories/ops/plan.md"


@pytest.fixture
def store(tmp_path):
    return memory_tool(tmp_path)


@pytest.fixture
async def memory(serve, store):
    gateway = await serve(store)
    await assert_names_every_tool(gateway)
    return partial(gateway.alice.call, "memory")


async def test_the_probe_passes_and_leaves_no_file(store, tmp_path):
    _, left = await probe(tmp_path, store)
    assert left == list((tmp_path / "memories").iterdir()) == []


async def test_every_command_that_changes_a_file_needs_its_latest_revision(memory, tmp_path):
    made = await memory(command="create", path=PLAN, file_text="one\n\n\ttwo\n")
    assert (await memory(command="view", path="/memories/ops//plan.md")).revision == made.revision
    edits = [
        {"command": "str_replace", "path": PLAN, "old_str": "one", "new_str": "1"},
        {"command": "insert", "path": PLAN, "insert_line": 0, "insert_text": "zero\n"},
        {"command": "rename", "old_path": PLAN, "new_path": "/memories/b.md"},
    ]
    inserted = await memory(**edits[1], if_match=made.revision)
    for edit in (*edits, {"command": "delete", "path": PLAN}, {"command": "create", "path": PLAN}):
        assert (await memory(**edit)).outcome == "precondition_required"
        assert (await memory(**edit, if_match=made.revision)).report["reason"] == "stale"

    replaced = await memory(**edits[0], if_match=inserted.revision)
    assert (await memory(**edits[0], if_match=replaced.revision)).outcome == "failed"
    assert (await memory(**edits[2], if_match=replaced.revision)).outcome == "applied"
    assert (tmp_path / "memories/b.md").read_text() == "zero\n1\n\n\ttwo\n"
    revision = (await memory(command="view", path="/memories/b.md")).revision
    deleted = await memory(command="delete", path="/memories/b.md", if_match=revision)
    assert deleted.outcome == "applied"


async def test_a_directory_or_part_of_a_file_earns_no_revision(memory, tmp_path):
    await memory(command="create", path=PLAN, file_text="one\ntwo\n")
    for part in ({"path": "/memories/ops"}, {"path": PLAN, "view_range": [1, 1]}):
        assert (await memory(command="view", **part)).report == {"outcome": "read", "items": []}
    whole = await memory(command="delete", path="/memories/ops")
    assert whole.outcome == "precondition_required"
    assert (tmp_path / PLAN[1:]).exists()


async def test_patches_merge_and_a_revert_undoes_every_command(serve, store, tmp_path):
    gateway = await serve(store | {"history": {}, "merge": True})
    alice, bob = (partial(each.call, "memory") for each in (gateway.alice, gateway.bob))
    base = (await alice(command="create", path=PLAN, file_text="one\ntwo\nthree\n")).revision
    other = (await alice(command="create", path="/memories/b", file_text="b")).revision
    for agent, word in ((bob, "one"), (alice, "three")):
        patch = {"old_str": word, "new_str": word.upper(), "if_match": base}
        assert (await agent(command="str_replace", path=PLAN, **patch)).outcome == "applied"
    await bob(command="rename", old_path="/memories/b", new_path="/memories/c", if_match=other)
    assert (await revert(gateway))["left"] == 0
    held = {
        file.name: file.read_text() for file in tmp_path.glob("memories/**/*") if file.is_file()
    }
    assert held == {"plan.md": "one\ntwo\nTHREE\n", "b": "b"}


async def test_a_path_without_the_slash_after_its_root_is_no_second_key(memory, tmp_path):
    made = await memory(command="create", path="/memories/x.md", file_text="kept")
    odd = {"path": "/memoriesx.md", "if_match": made.revision}
    for call in (
        {"command": "view", "path": odd["path"]},
        {"command": "create", "file_text": "lost"} | odd,
        {"command": "str_replace", "old_str": "kept", "new_str": "lost"} | odd,
        {"command": "insert", "insert_text": "lost"} | odd,
        {"command": "delete"} | odd,
        {"command": "rename", "old_path": "/memories/x.md", "new_path": "/memoriesy.md"},
    ):
        refused = await memory(**call)
        assert (refused.outcome, "slash after `/memories`" in refused.text) == ("invalid", True)
    assert {file.name: file.read_text() for file in tmp_path.glob("memories/*")} == {"x.md": "kept"}
