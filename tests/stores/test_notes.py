"""When the note of what a caller last read moves, and when it does not."""

import random

import pytest

from gateway.wire.messages import RpcError
from tests.support.gateways import server_memory


@pytest.fixture
async def gateway(serve, backend, any_ledger):
    backend.notes["a"] = "old"
    return await serve(backend.store(preconditions="remembered"), ledger=any_ledger)


async def write(agent, text="x", **more):
    reply = await agent.call("write_note", name="a", text=text, **more)
    return reply.report.get("reason", reply.outcome)


async def test_a_read_and_ones_own_write_move_it_and_a_conflict_does_not(gateway):
    alice, bob = gateway.alice, gateway.bob
    assert await write(alice) == "precondition_required"
    assert await gateway.metric("coherence_unread_writes_total", mode="enforce") == 1
    for agent in (alice, bob):
        await agent.call("read_note", name="a")
    assert [await write(alice, text) for text in "12"] == ["applied"] * 2
    assert [await write(bob, text) for text in "34"] == ["stale"] * 2
    await bob.call("read_note", name="a")
    assert [await write(bob), await write(alice)] == ["applied", "stale"]


async def test_an_if_match_that_is_sent_wins(gateway):
    old = (await gateway.alice.call("read_note", name="a")).revision
    assert await write(gateway.bob, if_match=old) == "applied"
    await gateway.alice.call("read_note", name="a")
    assert await write(gateway.alice, "y", if_match=old) == "stale"


@pytest.mark.parametrize("read", [("read_note", {"name": "a"}), ("list_notes", {})])
async def test_a_deleted_item_comes_back_only_after_a_read(gateway, read):
    for agent in (gateway.alice, gateway.bob):
        await agent.call("read_note", name="a")
    await gateway.alice.call("delete_note", name="a")
    await gateway.bob.call("list_notes")
    assert [await write(gateway.bob) for _ in range(2)] == ["deleted"] * 2
    await gateway.bob.call(read[0], **read[1])
    assert await write(gateway.bob) == "applied"


async def test_a_caller_who_found_the_item_gone_may_make_it(gateway):
    for agent in (gateway.alice, gateway.bob):
        await agent.call("read_note", name="a")
    await gateway.alice.call("delete_note", name="a")
    await gateway.bob.call("read_note", name="a")
    assert await write(gateway.bob) == "applied"


async def test_notes_outlast_a_kill(spawn, backend):
    backend.notes["a"] = "old"
    gateway = await spawn(backend.store(preconditions="remembered"))
    for agent in (gateway.alice, gateway.bob):
        await agent.call("read_note", name="a")
    gateway.process.kill()
    await gateway.exited()
    await gateway.start()
    assert [await write(gateway.alice), await write(gateway.bob)] == ["applied", "stale"]


@pytest.mark.parametrize("merge", [False, True])
async def test_observe_mode_flags_the_very_writes_that_enforcement_refuses(serve, tmp_path, merge):
    async def flagged(name, **mode):
        (tmp_path / name).mkdir()
        store = server_memory(tmp_path / name, history={}, merge=merge, **mode)
        gateway = await serve(store, ledger={"url": f"sqlite:///{name}.db"})
        agents, chance = [gateway.alice, gateway.bob, gateway.carol], random.Random(7)
        facts = [f"fact {n}" for n in range(60)]
        entity = {"name": "a", "entityType": "t", "observations": facts}
        await gateway.alice.call("create_entities", entities=[entity])
        for fact in facts:
            tool, arguments = chance.choice(
                [
                    ("open_nodes", {"names": ["a"]}),
                    (
                        "add_observations",
                        {"observations": [{"entityName": "a", "contents": [fact + "!"]}]},
                    ),
                    ("create_entities", {"entities": [entity | {"observations": []}]}),
                    *[
                        (
                            "delete_observations",
                            {"deletions": [{"entityName": "a", "observations": [fact]}]},
                        )
                    ]
                    * 2,
                ]
            )
            await chance.choice(agents).call(tool, **arguments)
        assert await gateway.metric("coherence_writes_total", outcome="not_applied") == 0
        counts = [
            await gateway.metric(f"coherence_{each}_total")
            for each in ("conflicts", "unread_writes")
        ]
        unread = "precondition_required"
        return counts, [
            e.get("reason", e["outcome"] == unread and unread) for e in await gateway.journal()
        ]

    counts, reasons = await flagged("observed", mode="observe")
    assert (counts, reasons) == await flagged("enforced", preconditions="remembered")
    assert {"exists", "precondition_required", False} <= {*reasons}
    assert merge or "stale" in reasons


async def test_ones_own_append_leaves_ones_note_fresh(serve, tmp_path):
    alice = (gateway := await serve(server_memory(tmp_path, mode="observe"))).alice
    await alice.call(
        "create_entities", entities=[{"name": "a", "entityType": "t", "observations": []}]
    )
    await alice.call("add_observations", observations=[{"entityName": "a", "contents": ["x"]}])
    await alice.call("delete_observations", deletions=[{"entityName": "a", "observations": ["x"]}])
    assert [entry.get("reason") for entry in await gateway.journal()] == [None] * 3


async def test_a_read_that_ends_in_a_protocol_error_counts_as_one(gateway, backend):
    """That is how older servers say that an item is not there."""
    for agent in (gateway.alice, gateway.bob):
        await agent.call("read_note", name="a")
    await gateway.alice.call("delete_note", name="a")
    assert await write(gateway.bob) == "deleted"
    backend.once("read_note", lambda _: RpcError(-32603, "no such note"))
    assert (await gateway.bob.call("read_note", name="a")).error["code"] == -32603
    assert await write(gateway.bob) == "applied"
