"""The few moves that every test of a ledger makes."""

import asyncio

from gateway.ledger.base import Closing, Lock, Record, new_id
from gateway.ledger.journal import Query, Reader
from gateway.ledger.retention import slot


def entry(entry_id=None, store="team", outcome="applied", keys=("a",), principal="alice"):
    fields = {"id": entry_id or new_id(), "store": store, "principal": principal}
    return fields | {"tool": "write_note", "outcome": outcome, "keys": list(keys)}


def closing(lock, outcome="applied", key="a", keep=False, **more):
    records = {slot(key): Record({"by": lock.id, "outcome": outcome}, keep)}
    return Closing(entry(lock.id, lock.store, outcome, [key]), records=records, **more)


def refusal(store="team", lane="refusals", **fields):
    outcome = "conflict" if lane == "conflicts" else "forbidden"
    return Closing(entry(None, store, outcome, **fields), lane)


async def held(ledger, mode="store", keys=(), store="team"):
    lock = Lock(store, mode, frozenset(keys))
    assert await ledger.acquire(lock, 20)
    return lock


async def begun(ledger, hold=30, binding=None, **shape):
    lock = await held(ledger, **shape)
    assert await ledger.begin(lock, {"of": lock.id}, hold, binding) == "begun"
    return lock


async def write(ledger, key="a", store="team", **more):
    lock = await begun(ledger, store=store)
    assert await ledger.finish(lock, closing(lock, key=key, **more))
    return lock.id


async def waiting(ledger, lock):
    """The task in which `lock` waits, by now in its place in the queue."""
    task = asyncio.create_task(ledger.acquire(lock, 20))
    await asyncio.sleep(0.05)
    await ledger.view(lock.store, [])
    assert not task.done()
    return task


async def entries(journal, **query):
    return [each async for each in Reader(journal, Query(**query)).entries()]


async def ids(journal, **query):
    return [each["id"] for each in await entries(journal, **query)]
