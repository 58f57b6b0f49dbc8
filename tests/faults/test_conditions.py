"""What docs/guarantees.md says an operator sees when a condition breaks."""

import asyncio

from tests.support.moves import until_free
from tests.support.processes import eventually


async def test_a_write_that_lands_after_settle_shows_as_drift(serve, backend, any_ledger):
    store = backend.store(timeouts={"write": 2, "settle": 0.1})
    gateway, land = await serve(store, ledger=any_ledger), asyncio.Event()
    backend.notes["n"] = "first"

    async def correct(agent, text):
        revision = (await agent.call("read_note", name="n")).revision
        reply = await until_free(agent, "write_note", name="n", text=text, if_match=revision)
        return reply.outcome

    async def late(_):
        await land.wait()

    backend.once("write_note", late)
    assert await correct(gateway.alice, "late") == "unknown"
    assert await correct(gateway.bob, "lost") == "applied"
    land.set()
    await eventually(lambda: backend.notes["n"] == "late")
    assert await correct(gateway.carol, "next") == "applied"
    outcomes = [each for each in await gateway.outcomes() if each != "busy"]
    assert outcomes == ["unknown", "applied", "drift", "applied"]
    assert await gateway.metric("coherence_drift_total") == 1
