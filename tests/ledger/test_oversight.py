"""Holds, reads and notices, on every ledger."""

import asyncio

from gateway.coherence.oversight.holds import Head
from gateway.config.settings import History
from gateway.ledger.base import new_id, now_ms
from gateway.ledger.forget import erase, preview
from gateway.ledger.retention import READ_BATCH
from gateway.ledger.rows import Hold, Notice, Read, slot
from tests.ledger.kit import change, ids, refusal, version, without_a_cluster

DAY = 86_400_000
ODD = 'é \0 \ud800 " 7'


def hold(name, principal="alice", store="team", life=DAY, text="text", key="a"):
    body = {"arguments": {"text": text}, "keys": [key]}
    head = Head("write_note", "", {}, 1, [key], [key])._asdict()
    return Hold(new_id(), store, principal, name, now_ms(), now_ms() + life, head, body)


def notice(to, name, text="text", key="a", delay=0, life=DAY):
    return Notice(to, name, {"text": text, "keys": [key]}, now_ms() + delay, now_ms() + life)


async def names(ledger, to):
    return sorted(each.name for each in await ledger.take_notices("team", to))


async def test_holds_are_capped_for_each_principal_and_a_repeat_makes_no_second(connect, url):
    ledger = await connect(url, stores=("team", "other"))
    first, entry = hold("1", text=ODD), refusal(lane="conflicts")
    assert await ledger.hold(first, 1, entry) == first.id
    assert await ledger.hold(hold("1"), 1, refusal()) == first.id
    assert await ledger.hold(hold("2"), 1, refusal()) is None
    kept = [first]
    for name, principal, store in (("3", ODD, "team"), ("1", "alice", "other")):
        await asyncio.sleep(0.002)
        kept.append(each := hold(name, principal, store))
        assert await ledger.hold(each, 1, None) == each.id
    await ledger.close()
    ledger = await connect(url)
    assert await ledger.holds() == [each._replace(body=None) for each in kept]
    assert (await ledger.held(first.id), await ledger.held(new_id())) == (first, None)
    assert await ids(ledger) == [entry.entry.id]


async def test_a_hold_is_ended_once_with_its_entry_and_notice(ledger):
    await ledger.hold(held := hold("1"), 9, None)
    rivals = [(refusal(lane="actions"), [notice("al", str(n))]) for n in range(4)]
    won = await asyncio.gather(*(ledger.end_hold("team", held.id, *each) for each in rivals))
    assert sum(won) == 1
    closing, notices = rivals[won.index(True)]
    assert (await ids(ledger), await ledger.holds()) == ([closing.entry.id], [])
    assert await ledger.take_notices("team", "al") == notices


async def test_holds_go_a_day_after_they_expire_or_with_history(ledger):
    holds = [hold("1", life=-2 * DAY), hold("2", life=-1), hold("3", store="other")]
    for each in holds:
        await ledger.hold(each, 9, None)
    await ledger.prune({"team": History(), "other": None})
    assert [each.id for each in await ledger.holds()] == [holds[1].id]


async def test_a_repeated_read_only_widens_its_times(ledger):
    read = Read(slot("a"), "r1", ODD, "", 20, 30)
    others = [read._replace(revision="r"), read._replace(agent="x"), read._replace(slot="*")]
    await ledger.add_reads("team", [read, *others, read._replace(slot=slot("b"))])
    await ledger.add_reads("team", [read._replace(first=10, last=25), read._replace(last=40)] * 2)
    found = await ledger.reads("team", [slot("a"), "*", "*"])
    assert sorted(found) == sorted([read._replace(first=10, last=40), *others])
    assert await ledger.reads("other", [slot("a")]) == await ledger.reads("team", []) == []


@without_a_cluster
async def test_reads_go_by_their_last_time_or_with_the_setting(ledger):
    now = now_ms()
    old = [Read("b", str(n), "al", "", 1, now - 2 * DAY) for n in range(READ_BATCH + 1)]
    recent = [Read("a", str(n), "al", "", 1, now) for n in range(READ_BATCH)]
    await ledger.add_reads("team", old + recent)
    for _ in range(2):
        await ledger.prune({"team": History(reads="1d")})
    assert sorted(await ledger.reads("team", ["a", "b"])) == sorted(recent)
    for _ in range(2):
        await ledger.prune({"team": History()})
    assert await ledger.reads("team", ["a"]) == []


async def test_each_caller_gets_a_notice_once_and_only_when_it_is_due(ledger):
    later, everyone = notice("bob", "later", delay=DAY // 2), notice("*", "all")
    mine = [notice("al", "x", "old"), notice("al", "x", ODD), notice("al", "withdrawn")]
    await ledger.post("team", [*mine, later, everyone, Notice("al", "withdrawn", {}, 0, 0)])
    assert await ledger.addressees("team") == {
        "al": mine[1].due,
        "bob": later.due,
        "*": everyone.due,
    }
    assert await ledger.addressees("other") == {}
    taken = await asyncio.gather(*(ledger.take_notices("team", "al") for _ in range(3)))
    assert sorted(each for some in taken for each in some) == [everyone, mine[1]]
    await ledger.prune({})
    assert [await names(ledger, to) for to in ("al", "bob", "bob")] == [[], ["all"], []]
    await ledger.post("team", [notice("*", "all", delay=-5000)])
    assert await names(ledger, "al") == ["all"]


async def test_an_expired_notice_is_dropped(ledger):
    await ledger.post("team", [notice("al", "x", life=-1), notice("al", "y")])
    await ledger.prune({})
    assert len([row async for rows in ledger.scan("team", "notices") for row in rows]) == 1


async def test_forget_reaches_holds_reads_and_notices(ledger):
    await change(ledger, "a", "clean", "the PIN")
    holds = [hold("1", text="a PIN"), hold("2", key="b"), hold("3", store="other", text="PIN")]
    for each in holds:
        await ledger.hold(each, 9, None)
    reads = [
        Read(slot("a"), version("a", t).revision, "al", "", 1, 2) for t in ("clean", "the PIN")
    ]
    await ledger.add_reads("team", [*reads, reads[0]._replace(slot=slot("b"))])
    notices = [notice("al", "1", "PIN"), notice("al", "2", key="b"), notice("al", "3")]
    await ledger.post("team", notices)

    assert [each.id for each in (await preview(ledger, "team", match="PIN")).holds] == [holds[0].id]
    assert len(await ledger.holds()) == 3
    for asked, hold_gone in (({"match": "PIN"}, holds[0]), ({"key": "b"}, holds[1])):
        assert (await erase(ledger, "team", **asked)).holds == [hold_gone._replace(body=None)]
    assert [each.id for each in await ledger.holds()] == [holds[2].id]
    assert await ledger.reads("team", [slot("a"), slot("b")]) == reads[:1]
    assert await names(ledger, "al") == ["3"]
