"""The pack memory-bank, on the real server."""

import asyncio

import pytest

from tests.policies.probing import SHORT_AND_WHOLE, assert_names_every_tool, probe
from tests.policies.servers import bank
from tests.support.operator import revert

FILE = {"projectName": "ops", "fileName": "count"}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "bank").mkdir()
    return tmp_path / "bank"


@pytest.fixture
def store(root):
    return bank(root)


async def test_eight_agents_count_exactly(serve, store, root):
    gateway = await serve(store)
    await gateway.alice.call("memory_bank_write", **FILE, content="0")

    async def count(agent):
        conflicts = done = 0
        while done < 3:
            read = await agent.call("memory_bank_read", **FILE)
            more = str(int(read.result["content"][0]["text"]) + 1)
            write = await agent.call(
                "memory_bank_update", **FILE, content=more, if_match=read.revision
            )
            assert write.outcome in ("applied", "conflict")
            conflicts += write.outcome == "conflict"
            done += write.outcome == "applied"
        return conflicts

    told = sum(await asyncio.gather(*(count(gateway.agent(f"agent{n}")) for n in range(8))))
    assert (root / "ops/count").read_text() == "24"
    assert await gateway.metric("coherence_conflicts_total") == told > 0


async def test_a_write_that_the_server_would_drop_is_a_conflict(serve, store, root):
    gateway = await serve(store)
    await assert_names_every_tool(gateway)
    write = gateway.alice.call
    # The project is missing, and then only the file: the server has two words for that.
    for file in (FILE, FILE | {"fileName": "other"}):
        assert (await write("memory_bank_write", **file, content="1")).outcome == "applied"
    assert (await write("memory_bank_write", **FILE, content="2")).report["reason"] == "exists"
    outside = await write("memory_bank_write", projectName="..", fileName="ENOENT", content="x")
    assert outside.outcome == "failed"
    assert (root / "ops/count").read_text() == "1"


@SHORT_AND_WHOLE
async def test_the_probe_passes_and_names_the_files_that_it_cannot_remove(
    store, root, tmp_path, writes
):
    direct, left = await probe(tmp_path, store, writes)
    assert (direct["a"]["winner"], direct["a"]["told"]) == ("second", False)
    assert direct["d"]["answer"] == "no: it acknowledged a dropped write"
    assert direct["e"]["kept"] < writes
    assert sorted(left) == sorted(file.name for file in root.glob("*/*"))


async def test_two_edits_of_one_file_merge_and_one_can_be_reverted(serve, store, root):
    gateway = await serve(store | {"history": {}, "merge": True})
    base = (await gateway.alice.call("memory_bank_write", **FILE, content="a\nb\nc\n")).revision
    for agent, text in ((gateway.bob, "B\nb\nc\n"), (gateway.alice, "a\nb\nA\n")):
        await agent.call("memory_bank_update", **FILE, content=text, if_match=base)
    assert (root / "ops/count").read_text() == "B\nb\nA\n"
    await gateway.bob.call("memory_bank_write", **FILE | {"fileName": "new"}, content="poison")
    assert (await revert(gateway))["left"] == 1
    assert (root / "ops/count").read_text() == "a\nb\nA\n"
    assert (root / "ops/new").read_text() == "\n"
