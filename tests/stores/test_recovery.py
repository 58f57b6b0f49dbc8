"""Whatever interrupts a write, it is sent once at most, and if sent has exactly one outcome.

A fault strikes at a moment: as the write asks the ledger or the backend for something, or just as
the ledger has answered.
"""

import asyncio
import inspect
import resource
from contextlib import suppress

import aiohttp
import pytest

from gateway.ledger.base import Ledger, LedgerDown
from tests.support.processes import eventually
from tests.support.wire import Wire

TIMEOUTS = {"write": "400ms", "settle": "100ms", "lock": 20}
AT_THE_LEDGER = [
    *("before acquire", "before view", "after view"),
    *("before begin", "after begin", "before finish", "after finish"),
]
AT_THE_BACKEND = ["lookup", "write", "read-back"]
LEDGER_STEPS = [
    name
    for name in Ledger.__abstractmethods__ - {"close"}
    if inspect.iscoroutinefunction(getattr(Ledger, name))
]


def at_the_ledger(monkeypatch, gateway, moment, fault):
    """The next write awaits `fault()` at this moment."""
    when, step = moment.split()
    ledger = gateway.service.runtime.ledger
    original = getattr(ledger, step)

    async def faulty(*arguments, **options):
        monkeypatch.setattr(ledger, step, original)
        if when == "before":
            await fault()
        value = await original(*arguments, **options)
        if when == "after":
            await fault()
        return value

    monkeypatch.setattr(ledger, step, faulty)


def at_the_backend(backend, moment, fault):
    async def handler(_):
        await fault()

    if moment == "read-back":
        backend.once("write_note", lambda _: backend.once("read_note", handler))
    else:
        backend.once("read_note" if moment == "lookup" else "write_note", handler)


async def attempt(agent, name, text="first"):
    with suppress(aiohttp.ClientError):
        reply = await agent.call("write_note", name=name, text=text)
        return reply.outcome if "result" in reply.messages[-1] else None
    return None


async def check(gateway, backend, name, told):
    """A rival from the same read gets its turn unaided; then all that was said must be true."""

    async def rival():
        outcome = await attempt(gateway.bob, name, "rival")
        return outcome not in ("busy", "unavailable") and outcome

    async def closed():
        return await gateway.outcomes(key=name, principal="alice")

    second = await eventually(rival)
    arguments = [each.arguments for each in backend.calls("write_note")]
    sent = arguments.count({"name": name, "text": "first"})
    if sent:
        assert (sent, backend.notes[name], second) == (1, "first", "precondition_required"), name
        recorded = await eventually(closed)
        assert recorded in (["applied"], ["unverified"], ["unknown"]), name
        assert told in (None, "applied", "unverified", "unknown"), name
        assert told != "applied" or recorded == ["applied"], name
    else:
        assert backend.notes[name] == "rival", name
        assert "applied" not in await closed(), name
        assert told in (None, "unavailable", "unknown"), name


async def test_a_ledger_that_goes_down_at_any_moment_and_stays_down(
    serve, backend, any_ledger, monkeypatch
):
    gateway = await serve(backend.store(timeouts={"write": 2, "settle": 0}), ledger=any_ledger)
    ledger, down = gateway.service.runtime.ledger, asyncio.Event()

    def unless_down(step):
        async def guarded(*arguments, **options):
            if down.is_set():
                raise LedgerDown("is down")
            return await step(*arguments, **options)

        return guarded

    async def fail():
        down.set()
        raise LedgerDown("is down")

    for step in LEDGER_STEPS:
        monkeypatch.setattr(ledger, step, unless_down(getattr(ledger, step)))
    for moment in AT_THE_LEDGER:
        at_the_ledger(monkeypatch, gateway, moment, fail)
        told = await attempt(gateway.alice, moment)
        assert told == ("unverified" if "finish" in moment else "unavailable"), moment
        assert await attempt(gateway.carol, "meanwhile") == "unavailable"
        await asyncio.sleep(0.1)  # The first try to put things right fails too.
        down.clear()
        await check(gateway, backend, moment, told)
    assert "meanwhile" not in backend.notes


@pytest.mark.parametrize(
    ("moment", "cut", "expected"),
    [
        ("before acquire", Wire.cut_replies, "unavailable"),
        ("before begin", Wire.cut, "unavailable"),
        ("before finish", Wire.cut_replies, "unverified"),
    ],
)
async def test_a_step_that_redis_takes_unheard_or_late_does_no_harm(
    serve, backend, redis_server, monkeypatch, moment, cut, expected
):
    async with Wire(redis_server.port) as wire:

        async def partition():
            cut(wire)

        store = backend.store(timeouts={"write": 2, "settle": 0})
        gateway = await serve(store, ledger={"url": f"redis://127.0.0.1:{wire.port}"})
        at_the_ledger(monkeypatch, gateway, moment, partition)
        assert await attempt(gateway.alice, "a") == expected
        wire.mend()
        await check(gateway, backend, "a", expected)


async def test_a_disk_that_fills_at_any_moment_and_stays_full(spawn, backend, tmp_path):
    gateway = await spawn(backend.store(timeouts={"write": 2, "settle": 0}))
    pid, limit = gateway.process.pid, resource.RLIMIT_FSIZE
    room = resource.prlimit(pid, limit)

    async def fill():
        resource.prlimit(pid, limit, ((tmp_path / "ledger.db-wal").stat().st_size, room[1]))

    async def reported():
        return await gateway.metric("coherence_ledger_up") == 0

    for moment, expected in (("lookup", "unavailable"), ("write", "unverified")):
        at_the_backend(backend, moment, fill)
        assert await attempt(gateway.alice, moment) == expected
        await eventually(reported)
        assert await attempt(gateway.carol, "meanwhile") == "unavailable"
        resource.prlimit(pid, limit, room)
        await check(gateway, backend, moment, expected)
    assert "meanwhile" not in backend.notes


@pytest.mark.parametrize("error", [asyncio.CancelledError, RuntimeError])
async def test_a_cancellation_or_a_bug_at_any_moment(
    serve, backend, any_ledger, monkeypatch, error
):
    gateway = await serve(backend.store(timeouts=TIMEOUTS), ledger=any_ledger)
    struck = []

    async def fail():
        struck.append(moment)
        raise error

    for moment in AT_THE_LEDGER:
        at_the_ledger(monkeypatch, gateway, moment, fail)
        await check(gateway, backend, moment, await attempt(gateway.alice, moment))
    assert struck == AT_THE_LEDGER


async def test_a_client_that_hangs_up_at_any_moment(serve, backend, any_ledger, monkeypatch):
    gateway = await serve(backend.store(timeouts={"write": 20}), ledger=any_ledger)
    gone = asyncio.Event()

    async def hang_up():
        client.cancel()
        try:
            await asyncio.sleep(0.1)
        finally:
            gone.set()

    for moment in (*AT_THE_LEDGER, *AT_THE_BACKEND):
        if moment in AT_THE_LEDGER:
            at_the_ledger(monkeypatch, gateway, moment, hang_up)
        else:
            at_the_backend(backend, moment, hang_up)
        gone.clear()
        client = asyncio.create_task(attempt(gateway.alice, moment))
        await gone.wait()
        await check(gateway, backend, moment, None)


# Nothing outside the process can see the instant after Begin.
CRASH_AFTER_BEGIN = """
import os
from gateway.ledger import opening

async def open_ledger(*arguments, open_ledger=opening.open_ledger):
    ledger = await open_ledger(*arguments)

    async def begin(*arguments, begin=ledger.begin, **options):
        await begin(*arguments, **options)
        os.remove(__file__)
        os._exit(9)

    ledger.begin = begin
    return ledger

opening.open_ledger = open_ledger
"""


async def test_a_crash_at_any_moment(spawn, backend, any_ledger, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CRASH_AFTER_BEGIN)
    store, env = backend.store(timeouts=TIMEOUTS), {"PYTHONPATH": str(tmp_path)}
    gateway = await spawn(store, ledger=any_ledger, env=env)

    async def kill():
        gateway.process.kill()

    for moment in ("after begin", *AT_THE_BACKEND):
        if moment in AT_THE_BACKEND:
            at_the_backend(backend, moment, kill)
        told = await attempt(gateway.alice, moment)
        assert abs(await gateway.exited()) == 9
        env.clear()  # Without it, a gateway starts faster.
        await gateway.start()
        await check(gateway, backend, moment, told)


async def test_after_kill_9_the_lock_lasts_its_time_and_the_intent_is_closed(spawn, backend):
    gateway = await spawn(backend.store(timeouts={"write": 1, "settle": 7, "lock": "100ms"}))
    go = asyncio.Event()

    at_the_backend(backend, "write", go.wait)
    write = asyncio.create_task(attempt(gateway.alice, "a"))
    await eventually(lambda: backend.calls("write_note"))
    gateway.process.kill()
    await asyncio.gather(gateway.exited(), write)
    await gateway.start()

    assert (await gateway.bob.call("write_note", name="a", text="rival")).outcome == "busy"
    assert await gateway.metric("coherence_writes_in_doubt") == 1
    go.set()
    (entry,) = await eventually(lambda: gateway.journal(principal="alice"))
    revision = (await gateway.bob.call("read_note", name="a")).revision
    assert (entry["outcome"], entry["before"], entry["after"]) == (
        "unknown",
        {"a": None},
        {"a": revision},
    )
