"""Whatever interrupts a write, it is sent once at most, and if sent has exactly one outcome."""

import asyncio
import random
from contextlib import suppress

import aiohttp
import pytest

from gateway.coherence.attempt import Attempt
from gateway.coherence.draft import Draft
from gateway.ledger.base import LedgerDown
from tests.support.processes import eventually

TIMEOUTS = {"write": "400ms", "settle": "100ms", "lock": 20}
LEDGER_STEPS = ["acquire", "view", "begin", "finish"]
STEPS = ["take_lock", "look_up", "decide", "begin", "send", "read_back", "finish"]


def interrupt(monkeypatch, owner, name, after, fault):
    """The next call of this method meets `fault`, before it has begun or after it has ended."""
    original = getattr(owner, name)

    async def faulty(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        value = await original(*arguments, **options) if after else None
        await fault(arguments[0])
        return value if after else await original(*arguments, **options)

    monkeypatch.setattr(owner, name, faulty)


async def check(gateway, backend, name, told):
    """A rival from the same read comes next; then all that was said must fit what happened."""
    sent = [
        each
        for each in backend.calls("write_note")
        if each.arguments == {"name": name, "text": "first"}
    ]
    rival = await gateway.bob.call("write_note", name=name, text="rival")
    assert len(sent) <= 1
    expected = ("first", "precondition_required") if sent else ("rival", "applied")
    assert (backend.notes[name], rival.outcome) == expected
    recorded = await gateway.outcomes(key=name, principal="alice")
    if sent:
        assert recorded in (["applied"], ["unverified"], ["unknown"])
        assert told in (None, "applied", "unverified", "unknown")
        assert told != "applied" or recorded == ["applied"]
    else:
        assert "applied" not in recorded
        assert told in (None, "unavailable", "unknown")


def cases(steps):
    shuffled = [(step, after) for step in steps for after in (False, True)]
    random.Random(4).shuffle(shuffled)
    return shuffled


async def attempt(agent, name):
    with suppress(aiohttp.ClientError):
        reply = await agent.call("write_note", name=name, text="first")
        return reply.outcome if "result" in reply.messages[-1] else None
    return None


async def test_a_ledger_error_at_each_step(serve, backend, any_ledger, monkeypatch):
    gateway = await serve(backend.store(timeouts=TIMEOUTS), ledger=any_ledger)
    ledger = gateway.service.runtime.ledger

    async def fail(first):
        if step == "acquire":  # as a ledger does whose reply is lost
            ledger.release(first)
        raise LedgerDown("is down")

    for step, after in cases(LEDGER_STEPS):
        name = f"{step} {after}"
        interrupt(monkeypatch, ledger, step, after, fail)
        told = await attempt(gateway.alice, name)
        assert told == ("unverified" if step == "finish" else "unavailable"), name
        await check(gateway, backend, name, told)


@pytest.mark.parametrize("fault", [asyncio.CancelledError, RuntimeError])
async def test_a_cancellation_or_a_bug_at_each_step(serve, backend, any_ledger, monkeypatch, fault):
    gateway = await serve(backend.store(timeouts=TIMEOUTS), ledger=any_ledger)

    async def fail(_):
        raise fault

    for step, after in cases(STEPS):
        name = f"{step} {after}"
        interrupt(monkeypatch, Draft if hasattr(Draft, step) else Attempt, step, after, fail)
        await check(gateway, backend, name, await attempt(gateway.alice, name))


async def test_a_client_that_hangs_up_at_each_step(serve, backend, any_ledger, monkeypatch):
    gateway = await serve(backend.store(timeouts={"write": 20}), ledger=any_ledger)

    async def hang_up(_):
        client.cancel()
        await asyncio.sleep(0.1)

    for step, after in cases(STEPS):
        name = f"{step} {after}"
        interrupt(monkeypatch, Draft if hasattr(Draft, step) else Attempt, step, after, hang_up)
        client = asyncio.create_task(attempt(gateway.alice, name))
        await asyncio.wait([client])
        await asyncio.sleep(0.05)
        await gateway.service.runtime.stores["team"].writes.wait(20)
        await check(gateway, backend, name, None)


CRASH = """
import os
from gateway.coherence.attempt import Attempt
from gateway.coherence.draft import Draft

def crash_at(step):
    owner = Draft if hasattr(Draft, step) else Attempt
    original = getattr(owner, step)
    async def crashing(self, *arguments, **options):
        draft = self if owner is Draft else self._draft
        value = await original(self, *arguments, **options)
        if (draft.call.principal.name, draft.arguments["name"]) == ("alice", f"{step} True"):
            os._exit(9)
        return value
    setattr(owner, step, crashing)

for step in os.environ["STEPS"].split():
    crash_at(step)
"""


async def test_a_crash_at_each_step(spawn, backend, any_ledger, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(CRASH)
    env = {"PYTHONPATH": str(tmp_path), "STEPS": " ".join(STEPS)}
    gateway = await spawn(backend.store(timeouts=TIMEOUTS), ledger=any_ledger, env=env)
    # The moment after one step is the moment before the next.
    names = [f"{step} True" for step, after in cases(STEPS) if after]
    for name in names:
        told = await attempt(gateway.alice, name)
        assert await gateway.exited() == 9
        await gateway.start()
        await check(gateway, backend, name, told)


async def test_after_kill_9_the_lock_lasts_its_time_and_the_intent_is_closed(spawn, backend):
    gateway = await spawn(backend.store(timeouts={"write": 1, "settle": 7, "lock": "100ms"}))
    go = asyncio.Event()

    async def wait(_):
        await go.wait()

    backend.once("write_note", wait)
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
