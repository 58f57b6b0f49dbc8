import pytest

from tests.support.backend import failure
from tests.support.processes import eventually


async def test_a_stale_write_goes_through_and_is_counted_across_replicas(
    serve, backend, any_ledger
):
    store = backend.store(mode="observe")
    one = await serve(store, ledger=any_ledger)
    two = await serve(store, ledger=any_ledger) if any_ledger else one
    backend.notes["a"] = "old"
    for agent in (one.alice, one.bob):
        await agent.call("read_note", name="a")
    for text in ("first", "second"):
        await two.alice.call("write_note", name="a", text=text)
    assert await two.metric("coherence_conflicts_total") == 0

    await two.bob.call("write_note", name="a", text="stale")
    assert backend.notes["a"] == "stale"
    assert await two.metric("coherence_conflicts_total") == 1
    assert await two.metric("coherence_conflicts_total", reason="stale", mode="observe") == 1
    (entry,) = await one.journal(principal="bob")
    assert (entry["outcome"], entry["mode"], entry["rivals"]) == ("applied", "observe", ["alice"])


async def test_a_model_sees_exactly_what_the_backend_gave(serve, backend):
    gateway = await serve(backend.store(mode="observe"))
    assert list((await gateway.alice.tools()).values()) == backend.tools
    assert "instructions" not in (await gateway.alice.request("server/discover")).result
    backend.once("delete_note", lambda _: failure("no"))
    assert (await gateway.alice.call("delete_note", name="a")).result == failure("no")
    for tool, arguments in [
        ("write_note", {"name": "a", "text": "x"}),
        ("read_note", {"name": "a"}),
    ]:
        reply = await gateway.alice.call(tool, **arguments)
        assert reply.result == backend.serve(backend.calls(tool)[-1])


async def test_making_an_item_again_after_deleting_it_is_no_conflict(serve, backend):
    alice = (gateway := await serve(backend.store(mode="observe"))).alice
    await alice.call("write_note", name="a", text="1")
    await alice.call("delete_note", name="a")
    await alice.call("write_note", name="a", text="2")
    assert [entry.get("reason") for entry in await gateway.journal()] == [None] * 3


@pytest.mark.parametrize("lookup_works", [True, False])
async def test_access_is_still_enforced(serve, backend, lookup_works):
    access = [{"who": ["alice"], "may": ["add", "correct"]}, {"who": ["bob"], "may": ["add"]}]
    gateway = await serve(backend.store(mode="observe", access=access))
    backend.notes["a"] = "old"
    if not lookup_works:
        backend.always["read_note"] = lambda _: failure("broken")
    for agent in (gateway.bob, gateway.carol):
        assert (await agent.call("write_note", name="a", text="x")).result["isError"]
    assert not backend.calls("write_note")
    reply = await gateway.alice.call("write_note", name="a", text="x")  # She may not read.
    assert reply.outcome == ("applied" if lookup_works else "unverified")
    assert backend.notes["a"] == "x" and b"saved" not in reply.raw


async def test_a_ledger_that_is_down_refuses_no_write(serve, backend, redis_server):
    gateway = await serve(backend.store(mode="observe"), ledger={"url": redis_server.url})
    redis_server.kill()
    await eventually(lambda: gateway.service.runtime.stores["team"].ledger_problem)
    assert (await gateway.alice.call("write_note", name="a", text="x")).data == {"saved": True}
