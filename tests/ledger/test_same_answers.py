"""One seeded sequence of lock operations gives the same answers on SQLite and on Redis."""

import asyncio
import random
from collections import Counter

import pytest

from gateway.ledger.base import Closing, Fence, Lock, Opening, Turn
from gateway.ledger.redis.link import Link
from gateway.ledger.rows import Binding, Intent
from tests.ledger.kit import entry, ids
from tests.support.processes import eventually


class Side:
    """One ledger, and how each request for a lock has ended there so far."""

    def __init__(self, ledger):
        self.ledger, self.requests = ledger, {}

    def turns(self):
        return {
            lock: "cancelled" if task.cancelled() else task.result() if task.done() else "waiting"
            for lock, task in self.requests.items()
        }

    async def state(self):
        view = await self.ledger.view("team", [], in_flight=True)
        status = await self.ledger.status("team", 600)
        return sorted(each.entry.id for each in view.in_flight), view.orphans, status[1:]

    async def acquire(self, lock):
        self.requests[lock] = asyncio.create_task(self.ledger.acquire(lock, 600))

    async def cancel(self, lock):
        self.requests[lock].cancel()

    async def release(self, lock):
        self.ledger.release(lock)

    async def mark(self, lock, state):
        self.ledger.mark(lock, state)

    async def begin(self, lock, openings):
        return tuple(await self.ledger.begin(lock, openings, 600))

    async def finish(self, lock, closings):
        return await self.ledger.finish(lock, closings)

    async def conclude(self, closing):
        return await self.ledger.conclude("team", closing)

    async def append(self, lock, closing):
        return await self.ledger.append("team", closing, lock)


class Script:
    """Chooses each step as a gateway might, also one that has lost its lock or is too late."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self._members, self._released = {}, set()

    def next(self, turns):
        chance, pick = self._chance, self._chance.choice
        waiting = [lock for lock, turn in turns.items() if turn == "waiting"]
        granted = [lock for lock, turn in turns.items() if turn is Turn.GRANTED]
        ours = [lock for lock in granted if lock not in self._released]
        if chance.random() < 0.3 or not granted:
            if len(waiting) > 3:
                return "cancel", pick(waiting)
            mode = pick(["read", "store", "keys", "keys", "keys"])
            keys = chance.sample("abcde", chance.randint(1, 2)) if mode == "keys" else ()
            return "acquire", Lock("team", mode, frozenset(keys))
        lock = pick(ours if ours and chance.random() < 0.8 else granted[-8:])
        step = pick(["release", "mark", "begin", "begin", "finish", "conclude", "append"])
        members = self._members.get(lock)
        if members and (step in ("begin", "finish") or lock in self._released):
            return "finish", lock, [*map(ending, chance.sample(members, pick([1, len(members)])))]
        if members and step == "conclude":
            return step, ending(pick(members))
        if lock.mode == "read" or step in ("release", "finish", "conclude"):
            self._released.add(lock)
            return "release", lock
        if step == "mark":
            return step, lock, pick(["slow", "doubt"] if members else ["slow"])
        if step == "append":
            return step, lock, Closing(entry(outcome="drift"))
        bindings = [pick([None, Binding(pick("jklm"), {})]) for _ in range(chance.randint(1, 3))]
        self._members[lock] = [Opening(Intent(entry(), "pack", 0, []), each) for each in bindings]
        return step, lock, self._members[lock]

    def open(self, in_flight):
        """Return an outcome for each intent that is in flight, as recovery would give it."""
        members = (each for members in self._members.values() for each in members)
        return [ending(each) for each in members if each.intent.entry.id in in_flight]


def ending(opening):
    return Closing(
        opening.intent.entry, binding=opening.binding and Binding(opening.binding.name, None)
    )


@pytest.fixture
def quiet(monkeypatch):
    """`await quiet()` returns once Redis has had every step that was started in the background."""
    under_way, call = Counter(), Link.call

    async def counted(*arguments):
        under_way["steps"] += 1
        try:
            return await call(*arguments)
        finally:
            under_way["steps"] -= 1

    async def wait():
        idle = 0
        while idle < 5:
            await asyncio.sleep(0.001 if under_way["steps"] else 0)
            idle = 0 if under_way["steps"] else idle + 1

    monkeypatch.setattr(Link, "call", counted)
    return wait


async def test_both_ledgers_give_the_same_answers(connect, tmp_path, shared_servers, quiet):
    urls = f"sqlite:///{tmp_path}/ledger.db", shared_servers("redis")[0].url
    sides = sqlite, redis = [Side(await connect(url)) for url in urls]
    script, seen = Script(seed=21), set()

    async def both(step, *arguments):
        answers = [await getattr(side, step)(*arguments) for side in sides]
        assert answers[0] == answers[1], (step, arguments)
        seen.update((step, each) for each in (answers[0] if step == "begin" else answers))
        await quiet()
        await eventually(lambda: sqlite.turns() == redis.turns())
        await quiet()
        assert await sqlite.state() == await redis.state(), (step, arguments)

    for number in range(400):
        await both(*script.next(sqlite.turns()))
        if number % 25 == 0:
            for closing in script.open((await sqlite.state())[0]):
                await both("conclude", closing)
    assert await ids(sqlite.ledger) == await ids(redis.ledger)
    assert set(sqlite.turns().values()) >= {*Turn, "cancelled"}
    assert seen >= {("begin", fence) for fence in (Fence.BEGUN, Fence.LOST, Fence.BOUND)}
    assert seen >= {
        (step, done) for step in ("finish", "conclude", "append") for done in (True, False)
    }
    for task in (task for side in sides for task in side.requests.values()):
        task.cancel()
