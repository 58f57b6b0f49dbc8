"""What every ledger does: SQLite, one Redis server, and a Cluster of three."""

import asyncio
import sqlite3
import time

import pytest
import redis

from gateway.config import settings
from gateway.ledger import retention
from gateway.ledger.base import FORMAT, Closing, Fence, LedgerUnusable, Lock, Turn
from gateway.ledger.journal import parse_time
from gateway.ledger.opening import open_journal
from gateway.ledger.redis import locks as redis_locks
from gateway.ledger.redis import renaming
from gateway.ledger.retention import BATCH
from gateway.ledger.rows import NO_STORE, Binding, Intent, Notes, Record, slot
from tests.ledger.kit import (
    AGES,
    begin,
    begun,
    closing,
    entries,
    entry,
    finish,
    held,
    ids,
    intent,
    refusal,
    waiting,
    without_a_cluster,
    write,
)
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


@without_a_cluster
async def test_only_reads_or_locks_on_different_keys_are_held_together(ledger):
    for first in SHAPES:
        lock = await held(ledger, *SHAPES[first])
        for second in SHAPES:
            other = shaped(second)
            together = {first, second} in TOGETHER
            turn = await ledger.acquire(other, 10 if together else 0.01)
            assert turn is (Turn.GRANTED if together else Turn.LATE)
            ledger.release(other)
        ledger.release(lock)


async def test_stores_do_not_share_locks(ledger):
    await held(ledger)
    assert await ledger.acquire(Lock("other", "store"), 0.01) is Turn.GRANTED


async def test_waiters_are_woken_in_the_order_of_asking(monkeypatch, connect, url):
    monkeypatch.setattr(redis_locks, "RENEW_SECONDS", 3600)  # Nothing is left that could poll.
    ledger = await connect(url, stores=("other", "team"))
    holder = await held(ledger)
    locks = [shaped(name) for name in ("store", "read", "a", "ab", "read", "store")]
    turns = [await waiting(ledger, lock) for lock in locks]
    for place, lock in enumerate(locks):
        ledger.release(holder)
        assert await turns[place] is Turn.GRANTED
        await ledger.view("team", [])
        assert not any(turn.done() for turn in turns[place + 1 :])
        holder = lock


async def test_a_stream_of_reads_cannot_starve_a_write(ledger):
    await held(ledger, "read")
    turn = await waiting(ledger, shaped("store"))
    assert await ledger.acquire(shaped("read"), 0.05) is Turn.LATE
    turn.cancel()


async def test_a_cancelled_waiter_gives_up_its_place(ledger):
    await held(ledger, "read")
    writer = await waiting(ledger, shaped("store"))
    reader = await waiting(ledger, shaped("read"))
    writer.cancel()
    assert await asyncio.wait_for(reader, 10) is Turn.GRANTED


@without_a_cluster
async def test_a_write_in_doubt_keeps_writers_out_until_its_time_is_up(ledger):
    for hold in (0.5, 3, 15):  # The next is tried if the machine was too slow for one.
        started, lock, read = time.monotonic(), await begun(ledger, hold), shaped("read")
        reader = await waiting(ledger, read)
        ledger.release(lock)
        turn, status = await reader, await ledger.status("team", 1)
        view = await ledger.view("team", [])
        if time.monotonic() - started < hold - 0.01:
            break
        ledger.release(read)
        await ledger.conclude("team", closing(lock, "unknown"))
    assert (turn, status[1:3], view.orphans) == (Turn.DOUBT, (1, 0), [])

    async def granted():
        return await ledger.acquire(shaped("store"), 1) is Turn.GRANTED

    await eventually(granted)
    assert time.monotonic() - started >= hold - 0.01
    assert (await ledger.status("team", 1))[1:3] == (0, 1)
    assert (await ledger.view("team", [])).orphans == [intent(lock)]


async def test_a_late_answer_ends_the_doubt(ledger):
    lock = await begun(ledger)
    ledger.release(lock)
    assert await ledger.acquire(shaped("store"), 20) is Turn.DOUBT
    assert await finish(ledger, lock, closing(lock, "unknown"))
    await held(ledger)
    assert (await ledger.status("team", 1))[1:3] == (0, 0)


async def test_a_lock_marked_in_doubt_outlasts_its_hold_and_stops_only_what_conflicts(ledger):
    lock = await begun(ledger, 0.01, mode="keys", keys="a")
    queued = await waiting(ledger, shaped("ab"))
    behind = await waiting(ledger, Lock("team", "keys", frozenset("b")))
    ledger.mark(lock, "doubt")
    ledger.mark(lock, "slow")
    assert (await queued, await behind) == (Turn.DOUBT, Turn.GRANTED)
    for name in ("read", "store", "a"):
        assert await ledger.acquire(shaped(name), 20) is Turn.DOUBT
    assert await ledger.acquire(shaped("c"), 0) is Turn.GRANTED
    assert (await ledger.status("team", 1))[1:3] == (1, 0)
    assert await finish(ledger, lock, closing(lock))
    await held(ledger, "keys", "a")


async def test_a_slow_write_sends_only_reads_away(ledger):
    lock = await begun(ledger)
    writer, reader = [await waiting(ledger, shaped(name)) for name in ("store", "read")]
    ledger.mark(lock, "slow")
    assert await asyncio.wait_for(reader, 10) is Turn.LATE
    assert await asyncio.wait_for(ledger.acquire(shaped("read"), 20), 10) is Turn.LATE
    assert (await ledger.status("team", 1)).in_doubt == 0
    await finish(ledger, lock, closing(lock))
    assert await writer is Turn.GRANTED


@without_a_cluster
async def test_a_holder_keeps_its_lock_past_the_hold_while_it_reads_back(ledger):
    lock = await begun(ledger, 0.01)
    assert await ledger.acquire(shaped("store"), 0.1) is Turn.LATE
    assert await finish(ledger, lock, closing(lock))


async def test_whoever_lost_the_lock_can_neither_begin_nor_record_drift(ledger):
    lock = await held(ledger)
    ledger.release(lock)
    await held(ledger)
    assert await begin(ledger, lock, intent(lock), 30, Binding("k", {"n": 1})) is Fence.LOST
    assert not await ledger.append("team", closing(lock, "drift"), lock)
    view = await ledger.view("team", [slot("a")], "k", in_flight=True)
    assert (view.records, view.in_flight, view.orphans, view.binding) == ({}, [], [], None)
    assert await entries(ledger) == []


async def test_whoever_lost_the_lock_cannot_finish(ledger):
    lock = await orphaned(ledger)
    assert not await finish(ledger, lock, closing(lock))
    assert await entries(ledger) == []


async def test_the_orphans_of_a_store_that_is_no_longer_served_are_found(connect, url, monkeypatch):
    monkeypatch.setattr(renaming, "STRAY_SECONDS", 0.05)
    first = await connect(url)
    await begun(first, 60, mode="keys", keys="b")
    lock = await orphaned(first, mode="keys", keys="a")
    await first.close()
    ledger = await connect(url, stores=("renamed",))
    assert await eventually(lambda: ledger.strays(["renamed"])) == [intent(lock)]
    assert await ledger.strays(["team"]) == []
    assert await ledger.conclude("team", closing(lock, "unknown"))
    assert (await ledger.strays([]), await ids(ledger)) == ([], [lock.id])


async def test_the_first_outcome_stands(ledger):
    lock = await orphaned(ledger)
    outcomes = ["unknown", "unverified", "failed"]
    won = await asyncio.gather(*(ledger.conclude("team", closing(lock, each)) for each in outcomes))
    assert sum(won) == 1
    first = outcomes[won.index(True)]
    assert [each["outcome"] for each in await entries(ledger)] == [first]
    view = await ledger.view("team", [slot("a")])
    assert (view.records[slot("a")].revision, view.orphans) == (first, [])


async def test_an_intent_shows_as_in_flight_and_then_as_its_records(ledger):
    lock = await begun(ledger)
    before = await ledger.view("team", [slot("a")], in_flight=True)
    assert (before.in_flight, before.records) == ([intent(lock)], {})
    await finish(ledger, lock, closing(lock, generation="next"))
    after = await ledger.view("team", [slot("a"), slot("b")], in_flight=True)
    assert after.records == {slot("a"): Record("basis", "applied", lock.id, tick=after.tick)}
    assert (after.in_flight, after.generation) == ([], "next")
    assert after.tick > before.tick
    other = await ledger.view("other", [slot("a")])
    assert other.records == {} and other.generation != "next"


async def test_any_text_and_number_comes_back_as_it_went_in(ledger):
    odd = {"text": 'é 😀 \0 \ud800 " \\ /', "number": 2**62 + 1, "list": [], "none": None}
    lock, text = await held(ledger), odd["text"]
    begins = Intent(entry(lock.id, keys=[text], principal=text), "pack", 0, [odd], lock=lock.id)
    await begin(ledger, lock, begins, 30, Binding("k", odd), principal=text)
    assert (await ledger.view("team", [], in_flight=True)).in_flight == [begins]
    records, notes = {"r": Record("basis", "", text)}, Notes(text, {"r": "é r"})
    await finish(ledger, lock, Closing(begins.entry, records=records, notes=notes))
    view = await ledger.view("team", ["r"], "k", reader=text)
    assert (view.records["r"].writer, view.binding, view.notes) == (text, odd, notes.seen)
    [found] = await entries(ledger, key=text, principal=text)
    assert begins.entry.to_json().items() <= found.items()


async def test_a_write_may_name_as_many_keys_as_the_limits_allow(ledger):
    keys = [slot(str(n)) for n in range(4000)]
    lock = await begun(ledger, mode="keys", keys=keys)
    assert await finish(
        ledger, lock, Closing(entry(lock.id), records=dict.fromkeys(keys, Record("", "")))
    )
    assert len((await ledger.view("team", keys)).records) == 4000


async def test_a_binding_is_taken_at_begin_once_and_can_be_freed(ledger):
    first = await begun(ledger, binding=Binding("k", {"n": 1}), mode="keys", keys="a")
    second = await held(ledger, "keys", "b")
    assert await begin(ledger, second, intent(second), 30, Binding("k", {"n": 2})) is Fence.BOUND
    view = await ledger.view("team", [], "k", in_flight=True)
    assert (view.binding, view.in_flight) == ({"n": 1}, [intent(first)])
    assert (await ledger.view("other", [], "k")).binding is None

    await finish(ledger, first, closing(first, binding=Binding("k", None)))
    assert await begin(ledger, second, intent(second), 30, Binding("k", {"n": 2})) is Fence.BEGUN
    await finish(ledger, second, closing(second, binding=Binding("k", {"n": 3})))
    assert (await ledger.view("team", [], "k")).binding == {"n": 3}


@without_a_cluster
async def test_a_binding_expires(connect, url):
    ledger = await connect(url, idempotency=0.1)
    await write(ledger, binding=Binding("k", {"n": 1}))
    await asyncio.sleep(0.15)
    assert (await ledger.view("team", [], "k")).binding is None


@without_a_cluster
async def test_old_entries_go_with_their_records_unless_those_are_kept(connect, url):
    for age in AGES:
        ledger = await connect(url, age=age)
        await write(ledger, "old")
        await write(ledger, "kept", keep=True)
        await write(ledger, "rewritten")
        await ledger.append("team", refusal())
        await asyncio.sleep(age + 0.01)
        started, recent = time.monotonic(), await write(ledger, "rewritten")
        ages = await ledger.prune({})
        if time.monotonic() - started < age - 0.01:
            break
        await ledger.close()
    assert 0 <= ages["team"] < age
    assert await ids(ledger) == [recent]
    view = await ledger.view("team", [*map(slot, ("old", "kept", "rewritten"))])
    assert set(view.records) == {slot("kept"), slot("rewritten")}


async def test_the_journal_says_from_when_no_write_is_missing(connect, url):
    ledger = await connect(url, writes=2, refusals=1)
    for _ in range(2):
        await write(ledger)
        await ledger.append("team", refusal())
        await asyncio.sleep(0.002)
    await ledger.prune({})
    assert await ledger.complete_since("team") == 0
    first = parse_time((await entries(ledger))[0]["time"])
    await write(ledger)
    await ledger.prune({})
    assert await ledger.complete_since("team") == first + 1


async def test_the_last_scan_is_kept_for_each_store(ledger):
    await ledger.set_last_scan("team", {"items": 1})
    await ledger.set_last_scan("team", {"items": 2})
    await ledger.prune({"team": None})
    assert [await ledger.last_scan(each) for each in ("team", "other")] == [{"items": 2}, None]


@without_a_cluster
async def test_prune_tells_the_age_of_the_oldest_entry(ledger):
    await ledger.append("team", refusal())
    await asyncio.sleep(0.2)
    await write(ledger)
    ages = await ledger.prune({})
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
        await ledger.prune({})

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
    kept = [written, *(each.entry.id for each in (conflict, *flood[-10:]))]
    assert await ids(ledger) == kept
    await ledger.prune({})
    assert await ids(ledger) == kept


async def test_a_bucket_allows_its_burst_and_then_says_how_long_to_wait(ledger):
    waits = [await ledger.take("team", "alice", 3, 3600) for _ in range(5)]
    assert waits[:3] == [0, 0, 0]
    assert all(1100 < wait <= 1200.01 for wait in waits[3:])
    assert await ledger.take("team", "bob", 3, 3600) == 0
    assert await ledger.take("other", "alice", 3, 3600) == 0


@without_a_cluster
async def test_a_bucket_refills(ledger):
    while not (wait := await ledger.take("team", "alice", 1, 0.2)):
        pass
    await asyncio.sleep(wait + 0.005)
    assert await ledger.take("team", "alice", 1, 0.2) == 0


async def test_a_bucket_gives_several_at_once_or_none(ledger):
    assert await ledger.take("team", "alice", 10, 3600, 7) == 0
    assert 300 < await ledger.take("team", "alice", 10, 3600, 4) <= 360.01
    assert await ledger.take("team", "alice", 10, 3600, 3) == 0


async def test_notes_belong_to_one_reader_and_store_and_outlast_a_restart(connect, url):
    async def noted(store="team", reader="alice"):
        return (await ledger.view(store, [*"abcd"], reader=reader)).notes

    ledger = await connect(url)
    await ledger.remember("team", Notes("alice", {"a": "1", "b": "1", "c": "1"}))
    await ledger.remember("team", Notes("alice", {"a": "1", "b": None}))
    await write(ledger, notes=Notes("alice", {"c": "2"}))
    await ledger.close()
    ledger = await connect(url, stores=("team", "other"))
    await ledger.prune({})
    assert await noted() == {"a": "1", "c": "2"}
    assert await noted("other") == await noted(reader="bob") == await noted(reader=None) == {}


async def test_beyond_the_most_notes_the_oldest_go(ledger, monkeypatch):
    monkeypatch.setattr(retention, "MOST_NOTES", 2)
    for name in "cab":
        await ledger.remember("team", Notes("alice", {name: "1"}))
        await asyncio.sleep(0.002)
    await ledger.prune({})
    assert (await ledger.view("team", [*"abc"], reader="alice")).notes.keys() == {"a", "b"}


async def test_a_suspended_principal_begins_nothing_on_any_store_until_resumed(connect, url):
    async def fence(store, principal):
        lock = await held(ledger, store=store)
        found = await begin(ledger, lock, intent(lock), 30, principal=principal)
        await ledger.conclude(store, closing(lock))
        ledger.release(lock)
        return found

    ledger = await connect(url)
    await ledger.suspend("bob", True, entry(None, NO_STORE, "suspended", [], subject="bob"))
    assert [await fence("team", name) for name in ("bob", "al")] == [Fence.SUSPENDED, Fence.BEGUN]
    await ledger.close()
    ledger = await connect(url, stores=("team", "later"))
    assert await ledger.suspended() == {"bob"}
    assert await fence("team", "bob") is await fence("later", "bob") is Fence.SUSPENDED
    await ledger.suspend("bob", False, entry(None, NO_STORE, "resumed", [], subject="bob"))
    assert (await fence("later", "bob"), await ledger.suspended()) == (Fence.BEGUN, set())
    actions = [each["outcome"] for each in await entries(ledger, having="subject")]
    assert actions == ["suspended", "resumed"]


async def test_an_action_needs_no_store(ledger):
    await ledger.append(NO_STORE, action := Closing(entry(None, NO_STORE, "reloaded"), "actions"))
    assert await ids(ledger) == await ids(ledger, principal="alice") == [action.entry.id]


async def test_a_memory_has_one_name_until_its_claim_and_its_writes_have_ended(ledger):
    assert await ledger.claim("file", "team", 60) is None
    assert await ledger.claim("file", "team", 60) is None
    assert await ledger.claim("file", "other", 60) == "team"
    assert await ledger.claim("another file", "other", 60) is None
    lock = await held(ledger)
    await begin(ledger, lock, intent(lock, memory="file"), 30)
    await ledger.claim("file", "team", 0)
    assert [await ledger.claim("file", "other", 60) for _ in range(2)] == ["team"] * 2
    await finish(ledger, lock, closing(lock))
    assert await ledger.claim("file", "other", 0.05) is None
    await asyncio.sleep(0.1)
    assert await ledger.claim("file", "team", 60) is None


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
    assert await second.acquire(shaped("c"), 0.05) is Turn.GRANTED
    assert await second.acquire(shaped("ab"), 0.05) is not Turn.GRANTED


async def test_a_newer_format_is_refused(connect, url):
    await (await connect(url)).close()
    ledger = settings.Ledger(url=url)
    if ledger.file:
        sqlite3.connect(ledger.file).execute(
            f"PRAGMA user_version = {FORMAT + 1}"
        ).connection.close()
    else:
        clustered = redis.Redis.from_url(url).info()["cluster_enabled"]
        with (redis.RedisCluster if clustered else redis.Redis).from_url(url) as client:
            client.hset("coherence:{team}:meta", "format", FORMAT + 1)
    with pytest.raises(LedgerUnusable, match=f"format {FORMAT + 1}.*upgrade the gateway"):
        await connect(url)
    with pytest.raises(LedgerUnusable, match=f"format {FORMAT + 1}"):
        journal = open_journal(ledger)
        try:
            await entries(journal)
        finally:
            await journal.close()
