import asyncio
from contextlib import suppress

import aiohttp

from tests.support.gateways import write_config
from tests.support.processes import eventually


async def test_a_write_under_a_name_that_is_no_longer_served_gets_its_outcome(spawn, backend):
    store = backend.store(timeouts={"write": 1, "settle": 0})
    gateway = await spawn({"old": dict(store)})

    def crash(_):
        gateway.process.kill()

    backend.once("write_note", crash)
    with suppress(aiohttp.ClientError):
        await gateway.alice.call("write_note", name="a", text="1")
    await asyncio.gather(gateway.exited(), asyncio.sleep(1))
    write_config(gateway.config, {"new": store}, **gateway.settings)
    await gateway.start()
    (entry,) = await eventually(lambda: gateway.journal(principal="alice"))
    assert (entry["store"], entry["outcome"], entry["keys"]) == ("old", "unknown", ["a"])


async def test_closing_an_orphan_holds_up_no_write_to_another_key(spawn, backend):
    gateway = await spawn(backend.store(timeouts={"write": 3, "settle": 0, "lock": 600}))
    sweeping, go = asyncio.Event(), asyncio.Event()

    async def slow(seen):
        if seen.arguments["name"] == "a":
            sweeping.set()
            await go.wait()

    def crash(_):
        gateway.process.kill()
        backend.always["read_note"] = slow

    backend.once("write_note", crash)
    with suppress(aiohttp.ClientError):
        await gateway.alice.call("write_note", name="a", text="1")
    await gateway.exited()
    await gateway.start()
    await sweeping.wait()
    assert (await gateway.bob.call("write_note", name="b", text="2")).outcome == "applied"
    assert await gateway.outcomes(principal="alice") == []
    go.set()
    assert await eventually(lambda: gateway.outcomes(principal="alice")) == ["unknown"]
