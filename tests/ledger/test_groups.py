"""One lock with several intents."""

import pytest

from gateway.ledger.base import Closing, Fence, Lock, Opening, Turn
from gateway.ledger.rows import NO_STORE, Binding, Intent, Notes, Record, slot
from tests.ledger.kit import entry, held, ids, kept, version
from tests.support.processes import eventually


def opening(key, **more):
    begins = Intent(entry(outcome="unknown", keys=[key]), "pack", 0, [{"key": key}])
    return Opening(begins, versions=[version(key, "old")], **more)


def ending(opened):
    begun = opened.intent.entry
    [key] = begun.keys
    return Closing(
        entry(begun.id, keys=[key]),
        records={slot(key): Record("basis", key)},
        versions=[version(key, "new")],
        notes=Notes(key, {slot(key): "seen"}),
    )


async def open_ids(ledger):
    view = await ledger.view("team", [], in_flight=True)
    return [{each.entry.id for each in found} for found in (view.in_flight, view.orphans)]


async def is_free(ledger):
    lock = Lock("team", "store")
    turn = await ledger.acquire(lock, 0.01)
    ledger.release(lock)
    return turn is Turn.GRANTED


async def test_each_member_passes_the_fence_by_itself(ledger):
    await ledger.suspend("bob", True, entry(None, NO_STORE, "suspended", []))
    members = [
        opening("a", binding=Binding("k", {"n": 1}), principal="alice"),
        opening("b", binding=Binding("j", {"n": 2}), principal="bob"),
        opening("c", binding=Binding("k", {"n": 3})),
        opening("d"),
    ]
    lock = await held(ledger)
    fences = await ledger.begin(lock, members, 30)
    assert fences == [Fence.BEGUN, Fence.SUSPENDED, Fence.BOUND, Fence.BEGUN]
    assert [(await ledger.view("team", [], name)).binding for name in "kj"] == [{"n": 1}, None]
    assert [await kept(ledger, key, "old") for key in "abcd"] == [["old"], [], [], ["old"]]
    closings = [ending(members[3]), ending(members[0])]
    assert await ledger.finish(lock, closings)
    assert await ids(ledger, store="team") == [each.entry.id for each in closings]
    for key in "ad":
        view = await ledger.view("team", [slot(key)], reader=key)
        assert (view.records[slot(key)].revision, view.notes) == (key, {slot(key): "seen"})
        assert await kept(ledger, key, "old", "new") == ["old", "new"]
    assert await is_free(ledger)


async def test_a_lock_under_which_nothing_began_is_released_at_once(ledger):
    await ledger.suspend("bob", True, entry(None, NO_STORE, "suspended", []))
    lock = await held(ledger)
    assert await ledger.begin(lock, [opening("a", principal="bob")], 30) == [Fence.SUSPENDED]
    ledger.release(lock)
    await held(ledger)
    assert await ledger.begin(lock, [opening("a"), opening("b")], 30) == [Fence.LOST] * 2


async def test_a_lock_ends_with_its_last_intent_and_the_first_outcome_stands(ledger):
    lock, members = await held(ledger), [opening(key) for key in "abc"]
    first, second, third = map(ending, members)
    await ledger.begin(lock, members[:2], 30)
    await ledger.begin(lock, members[2:], 30)
    assert await ledger.conclude("team", second)
    assert not await ledger.finish(lock, [first, second, third])
    assert await ledger.finish(lock, [first])
    assert await open_ids(ledger) == [{third.entry.id}, set()]
    assert not await is_free(ledger)
    assert await ledger.conclude("team", third)
    assert await ids(ledger) == [each.entry.id for each in (second, first, third)]
    assert await is_free(ledger)


@pytest.mark.parametrize("restarted", [False, True])
async def test_doubt_and_orphans_are_counted_by_the_intent(connect, url, restarted):
    ledger = await connect(url)
    doubted, lost = await held(ledger, "keys", "abc"), await held(ledger, "keys", "de")
    members = [opening(key) for key in "abcde"]
    await ledger.begin(doubted, members[:3], 60)
    await ledger.begin(lost, members[3:], 0.01)
    await ledger.conclude("team", ending(members[0]))
    ledger.release(doubted)
    ledger.release(lost)
    if restarted:
        await ledger.close()
        ledger = await connect(url)

    async def settled():
        return (await ledger.status("team", 1))[1:3] == (2, 2)

    await eventually(settled)
    names = [each.intent.entry.id for each in members]
    assert await open_ids(ledger) == [set(names[1:3]), set(names[3:])]
    assert await ledger.acquire(Lock("team", "keys", frozenset("c")), 20) is Turn.DOUBT
    for each in members[1:]:
        assert await ledger.conclude("team", ending(each))
    assert await is_free(ledger)


async def test_a_group_may_have_a_thousand_members(ledger):
    members = [opening(str(n), binding=Binding(str(n), {})) for n in range(1000)]
    lock = await held(ledger, "keys", [slot(str(n)) for n in range(1000)])
    assert set(await ledger.begin(lock, members, 30)) == {Fence.BEGUN}
    assert await ledger.finish(lock, [*map(ending, members)])
    assert await ids(ledger) == [each.intent.entry.id for each in members]
