"""What every ledger does: SQLite, one Redis server, and a Cluster of three."""

import asyncio
import sqlite3

import pytest
import redis

from gateway.config import settings
from gateway.ledger import redis as redis_ledger
from gateway.ledger.base import Binding, Closing, LedgerUnusable, Lock, Record
from gateway.ledger.opening import open_journal
from gateway.ledger.retention import BATCH, slot
from tests.ledger.kit import begun, closing, entries, entry, held, ids, refusal, waiting, write
from tests.support.processes import eventually

SHAPES = {
    "read": ("read", ()),
    "store": ("store", ()),
    "a": ("keys", "a"),
    "ab": ("keys", "ab"),
    "c": ("keys", "c"),
}
TOGETHER = [{"read"}, {"a", "c"}, {"ab", "c"}]


def shaped(name):
    mode, keys = SHAPES[name]
    return Lock("team", mode, frozenset(keys))


async def orphaned(ledger, **more):
    lock = await begun(ledger, 0.05, **more)
    ledger.release(lock)

    async def found():
        return (await ledger.status("team", 1)).orphans

    await eventually(found)
    return lock


async def test_only_reads_or_locks_on_different_keys_are_held_together(ledger):
    for first in SHAPES:
        lock = await held(ledger, *SHAPES[first])
        for second in SHAPES:
            other = shaped(second)
            together = {first, second} in TOGETHER
            assert await ledger.acquire(other, 10 if together else 0.01) == together
            ledger.release(other)
        ledger.release(lock)


async def test_stores_do_not_share_locks(ledger):
    await held(ledger)
    assert await ledger.acquire(Lock("other", "store"), 0.01)


async def test_waiters_are_woken_in_the_order_of_asking(monkeypatch, connect, url):
    monkeypatch.setattr(redis_ledger, "_RENEW_SECONDS", 3600)  # Nothing is left that could poll.
    ledger = await connect(url, stores=("other", "team"))
    holder = await held(ledger)
    locks = [shaped(name) for name in ("store", "read", "a", "ab", "read", "store")]
    turns = [await waiting(ledger, lock) for lock in locks]
    for place, lock in enumerate(locks):
        ledger.release(holder)
        assert await turns[place]
        await ledger.view("team", [])
        assert not any(turn.done() for turn in turns[place + 1 :])
        holder = lock


async def test_a_stream_of_reads_cannot_starve_a_write(ledger):
    await held(ledger, "read")
    turn = await waiting(ledger, shaped("store"))
    assert not await ledger.acquire(shaped("read"), 0.05)
    turn.cancel()


async def test_a_cancelled_waiter_gives_up_its_place(ledger):
    await held(ledger, "read")
    writer = await waiting(ledger, shaped("store"))
    reader = await waiting(ledger, shaped("read"))
    writer.cancel()
    assert await asyncio.wait_for(reader, 2)


async def test_a_write_in_doubt_keeps_writers_out_until_its_time_is_up(ledger):
    started = asyncio.get_running_loop().time()
    lock = await begun(ledger, 1.5)
    reader = await waiting(ledger, shaped("read"))
    ledger.release(lock)
    assert await asyncio.wait_for(reader, 5) is False
    assert (await ledger.status("team", 1))[1:3] == (1, 0)
    assert (await ledger.view("team", [])).orphans == []

    await held(ledger)
    assert asyncio.get_running_loop().time() - started >= 1.49
    assert (await ledger.status("team", 1))[1:3] == (0, 1)
    assert (await ledger.view("team", [])).orphans == [{"of": lock.id}]


async def test_a_late_answer_ends_the_doubt(ledger):
    lock = await begun(ledger)
    ledger.release(lock)
    turn = await waiting(ledger, shaped("store"))
    assert await ledger.finish(lock, closing(lock, "unknown"))
    assert await turn
    assert (await ledger.status("team", 1))[1:3] == (0, 0)


async def test_a_holder_keeps_its_lock_past_the_hold_while_it_reads_back(ledger):
    lock = await begun(ledger, 0.01)
    assert not await ledger.acquire(shaped("store"), 0.1)
    assert await ledger.finish(lock, closing(lock))


async def test_whoever_lost_the_lock_can_neither_begin_nor_record_drift(ledger):
    lock = await held(ledger)
    ledger.release(lock)
    await held(ledger)
    assert await ledger.begin(lock, {}, 30, Binding("k", {"n": 1})) == "lost"
    assert not await ledger.append("team", closing(lock, "drift"), lock)
    view = await ledger.view("team", [slot("a")], "k", in_flight=True)
    assert (view.records, view.in_flight, view.orphans, view.binding) == ({}, [], [], None)
    assert await entries(ledger) == []


async def test_whoever_lost_the_lock_cannot_finish(ledger):
    lock = await orphaned(ledger)
    assert not await ledger.finish(lock, closing(lock))
    assert await entries(ledger) == []


async def test_the_first_outcome_stands(ledger):
    lock = await orphaned(ledger)
    outcomes = ["unknown", "unverified", "failed"]
    won = await asyncio.gather(*(ledger.settle("team", closing(lock, each)) for each in outcomes))
    assert sum(won) == 1
    first = outcomes[won.index(True)]
    assert [each["outcome"] for each in await entries(ledger)] == [first]
    view = await ledger.view("team", [slot("a")])
    assert (view.records[slot("a")].facts["outcome"], view.orphans) == (first, [])


async def test_an_intent_shows_as_in_flight_and_then_as_its_records(ledger):
    lock = await begun(ledger)
    before = await ledger.view("team", [slot("a")], in_flight=True)
    assert (before.in_flight, before.records) == ([{"of": lock.id}], {})
    await ledger.finish(lock, closing(lock, generation="next"))
    after = await ledger.view("team", [slot("a"), slot("b")], in_flight=True)
    assert after.records == {slot("a"): ({"by": lock.id, "outcome": "applied"}, False, after.tick)}
    assert (after.in_flight, after.generation) == ([], "next")
    assert after.tick > before.tick
    other = await ledger.view("other", [slot("a")])
    assert other.records == {} and other.generation != "next"


async def test_any_text_and_number_comes_back_as_it_went_in(ledger):
    odd = {"text": 'é 😀 \0 \ud800 " \\ /', "number": 2**62 + 1, "list": [], "none": None}
    lock = await held(ledger)
    await ledger.begin(lock, odd, 30, Binding("k", odd))
    assert (await ledger.view("team", [], in_flight=True)).in_flight == [odd]
    await ledger.finish(lock, Closing(entry(lock.id) | odd, records={"r": Record(odd)}))
    view = await ledger.view("team", ["r"], "k")
    assert (view.records["r"].facts, view.binding) == (odd, odd)
    assert odd.items() <= (await entries(ledger))[0].items()


async def test_a_write_may_name_as_many_keys_as_the_limits_allow(ledger):
    keys = [slot(str(n)) for n in range(4000)]
    lock = await begun(ledger, mode="keys", keys=keys)
    assert await ledger.finish(
        lock, Closing(entry(lock.id), records=dict.fromkeys(keys, Record({})))
    )
    assert len((await ledger.view("team", keys)).records) == 4000


async def test_a_binding_is_taken_at_begin_once_and_can_be_freed(ledger):
    first = await begun(ledger, binding=Binding("k", {"n": 1}), mode="keys", keys="a")
    second = await held(ledger, "keys", "b")
    assert await ledger.begin(second, {}, 30, Binding("k", {"n": 2})) == "bound"
    view = await ledger.view("team", [], "k", in_flight=True)
    assert (view.binding, view.in_flight) == ({"n": 1}, [{"of": first.id}])
    assert (await ledger.view("other", [], "k")).binding is None

    await ledger.finish(first, closing(first, binding=Binding("k", None)))
    assert await ledger.begin(second, {}, 30, Binding("k", {"n": 2})) == "begun"
    await ledger.finish(second, closing(second, binding=Binding("k", {"n": 3})))
    assert (await ledger.view("team", [], "k")).binding == {"n": 3}


async def test_a_binding_expires(connect, url):
    ledger = await connect(url, idempotency=0.1)
    await write(ledger, binding=Binding("k", {"n": 1}))
    await asyncio.sleep(0.15)
    assert (await ledger.view("team", [], "k")).binding is None


async def test_old_entries_go_with_their_records_unless_those_are_kept(connect, url):
    ledger = await connect(url, age=1)
    await write(ledger, "old")
    await write(ledger, "kept", keep=True)
    await write(ledger, "rewritten")
    await ledger.append("team", refusal())
    await asyncio.sleep(1.05)
    recent = await write(ledger, "rewritten")
    assert 0 <= (await ledger.prune())["team"] < 1.05
    assert await ids(ledger) == [recent]
    view = await ledger.view("team", [*map(slot, ("old", "kept", "rewritten"))])
    assert set(view.records) == {slot("kept"), slot("rewritten")}


async def test_prune_tells_the_age_of_the_oldest_entry(ledger):
    await ledger.append("team", refusal())
    await asyncio.sleep(0.2)
    await write(ledger)
    ages = await ledger.prune()
    assert 0.19 <= ages["team"] < 60 and not ages.get("other")


async def test_only_the_newest_writes_are_kept_however_many_prune_at_once(connect, url):
    ledger = await connect(url, writes=BATCH)
    locks = [Lock("team", "store") for _ in range(2 * BATCH + 20)]
    for start in range(0, len(locks), 60):
        some = (closing(lock, "drift", lock.id) for lock in locks[start : start + 60])
        await asyncio.gather(*(ledger.append("team", each) for each in some))
    newest = (await ids(ledger))[-BATCH:]

    async def prune(delay):
        await asyncio.sleep(delay)
        await ledger.prune()

    await asyncio.gather(*(prune(n / 500) for n in range(8)))
    assert await ids(ledger) == newest
    view = await ledger.view("team", [slot(lock.id) for lock in locks])
    assert set(view.records) == set(map(slot, newest))


async def test_a_flood_of_refusals_is_bounded_at_once_and_pushes_out_nothing_else(connect, url):
    ledger = await connect(url, writes=10, refusals=10)
    written, conflict = await write(ledger), refusal(lane="conflicts")
    await ledger.append("team", conflict)
    flood = [refusal() for _ in range(60)]
    for each in flood:
        await ledger.append("team", each)
    kept = [written, *(each.entry["id"] for each in (conflict, *flood[-10:]))]
    assert await ids(ledger) == kept
    await ledger.prune()
    assert await ids(ledger) == kept


async def test_a_bucket_allows_its_burst_and_then_says_how_long_to_wait(ledger):
    waits = [await ledger.take("team", "alice", 3, 3600) for _ in range(5)]
    assert waits[:3] == [0, 0, 0]
    assert all(1100 < wait <= 1200.01 for wait in waits[3:])
    assert await ledger.take("team", "bob", 3, 3600) == 0
    assert await ledger.take("other", "alice", 3, 3600) == 0


async def test_a_bucket_refills(ledger):
    while not (wait := await ledger.take("team", "alice", 1, 0.2)):
        pass
    await asyncio.sleep(wait + 0.005)
    assert await ledger.take("team", "alice", 1, 0.2) == 0


async def test_notes_are_kept_for_their_time(ledger):
    await ledger.remember("team", {"long": "é", "empty": ""}, 60)
    await ledger.remember("team", {"short": "2"}, 0.05)
    await asyncio.sleep(0.1)
    assert await ledger.recall("team", ["long", "short", "never", "empty"]) == ["é", None, None, ""]
    assert await ledger.recall("other", ["long"]) == [None]


async def test_a_store_keeps_its_secret_generation_and_entries_when_reopened(connect, url):
    first = await connect(url)
    written = await write(first)
    status, view = await first.status("team", 1), await first.view("team", [slot("a")])
    await first.close()
    second = await connect(url)
    assert len(status.secret) >= 32
    assert await second.status("team", 1) == (status.secret, 0, 0, 0)
    assert await second.view("team", [slot("a")]) == view
    assert await ids(second) == [written]


async def test_a_restart_does_not_shorten_the_hold_of_an_intent(connect, url):
    first = await connect(url)
    await begun(first, 60, mode="keys", keys="a")
    await first.close()
    second = await connect(url)
    assert await second.acquire(shaped("c"), 0.05)
    assert not await second.acquire(shaped("ab"), 0.05)


async def test_a_newer_format_is_refused(connect, url):
    await (await connect(url)).close()
    ledger = settings.Ledger(url=url)
    if ledger.file:
        sqlite3.connect(ledger.file).execute("PRAGMA user_version = 2").connection.close()
    else:
        clustered = redis.Redis.from_url(url).info()["cluster_enabled"]
        with (redis.RedisCluster if clustered else redis.Redis).from_url(url) as client:
            client.hset("coherence:{team}:meta", "format", 2)
    with pytest.raises(LedgerUnusable, match=r"format 2.*upgrade the gateway"):
        await connect(url)
    with pytest.raises(LedgerUnusable, match="format 2"):
        journal = open_journal(ledger)
        try:
            await entries(journal)
        finally:
            await journal.close()
