"""The few moves that every test of a ledger makes."""

import asyncio
import json
from pathlib import Path

import pytest

from gateway.ledger.base import Closing, Fence, Lock, Opening, Turn, new_id
from gateway.ledger.journal import Query, Reader
from gateway.ledger.rows import Entry, Intent, Record, Version, slot
from gateway.policy.revision import revision

SAMPLES = Path(__file__).parent / "formats"

# For a test that waits for time to pass, and whose steps other tests take to a Cluster.
# Seconds. A test of retention tries the next if the machine was too slow for one.
AGES = (0.1, 1, 10)

without_a_cluster = pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)


def stored(name):
    return [json.loads(line) for line in (SAMPLES / name).read_text().splitlines()]


def load_redis(client, number):
    """Fill an empty Redis with the sample of this format."""
    for command in stored(f"{number}.redis.jsonl"):
        client.execute_command(
            *(bytes.fromhex(c["hex"]) if type(c) is dict else c for c in command)
        )


def entry(entry_id=None, store="team", outcome="applied", keys=("a",), principal="alice", **more):
    fields = {"id": entry_id or new_id(), "store": store, "principal": principal}
    fields |= {"tool": "write_note", "outcome": outcome, "keys": list(keys)}
    return Entry.from_json(fields | more)


def intent(lock, key="a", before=None, **more):
    begun = entry(lock.id, lock.store, "unknown", [key], before=before or {})
    return Intent(begun, "pack", 0, [{"key": key}], lock=lock.id, **more)


def closing(lock, outcome="applied", key="a", keep=False, **more):
    records = {slot(key): Record("basis", outcome, lock.id, keep=keep)}
    return Closing(entry(lock.id, lock.store, outcome, [key]), records=records, **more)


def refusal(store="team", lane="refusals", **fields):
    outcome = "conflict" if lane == "conflicts" else "forbidden"
    return Closing(entry(None, store, outcome, **fields), lane)


def version(key, content):
    return Version(key, revision("team", key, content), content, "note", {"key": key})


async def held(ledger, mode="store", keys=(), store="team"):
    lock = Lock(store, mode, frozenset(keys))
    assert await ledger.acquire(lock, 20) is Turn.GRANTED
    return lock


async def begin(ledger, lock, begins, hold, *more, **named):
    """Begin for a lone write."""
    [fence] = await ledger.begin(lock, [Opening(begins, *more, **named)], hold)
    return fence


async def finish(ledger, lock, ends):
    return await ledger.finish(lock, [ends])


async def begun(ledger, hold=30, binding=None, **shape):
    lock = await held(ledger, **shape)
    assert await begin(ledger, lock, intent(lock), hold, binding) is Fence.BEGUN
    return lock


async def write(ledger, key="a", store="team", **more):
    lock = await begun(ledger, store=store)
    assert await finish(ledger, lock, closing(lock, key=key, **more))
    return lock.id


async def change(ledger, key, old, new, **more):
    """A write with history, from one content to another. None is an absent item."""
    before, after = ([] if each is None else [version(key, each)] for each in (old, new))
    was, now = (each[0].revision if each else None for each in (before, after))
    lock = await held(ledger)
    fence = await begin(ledger, lock, intent(lock, key, {key: was}), 30, versions=before)
    assert fence is Fence.BEGUN
    written = entry(lock.id, keys=[key], before={key: was}, after={key: now})
    records = {slot(key): Record("basis", now or "", "alice")}
    assert await finish(ledger, lock, Closing(written, records=records, versions=after, **more))
    return lock.id


async def kept(journal, key, *contents):
    """Those of these contents that the ledger has for the key."""
    wanted = [(key, version(key, each).revision) for each in contents]
    return [each.content for each in await journal.versions("team", wanted) if each]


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
