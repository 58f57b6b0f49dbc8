"""What history keeps, and for how long, on every ledger."""

import asyncio
import random
import time

from msgspec.structs import astuple, replace

from gateway.config.settings import History
from gateway.ledger.base import Closing
from gateway.ledger.forget import erase
from gateway.ledger.retention import READ_BATCH
from gateway.ledger.rows import slot
from gateway.ledger.versions import unpack
from tests.ledger.kit import (
    AGES,
    begin,
    change,
    entry,
    held,
    intent,
    kept,
    refusal,
    version,
    without_a_cluster,
)

BRIEF = {"team": History(keep=0.001)}


def noise(seed):
    """A text that takes between 5,000 and 6,000 bytes compressed."""
    return random.Random(seed).randbytes(5000).hex()


def attempt(key, content):
    conflict = refusal(lane="conflicts", keys=[key], tried=[key])
    conflict.versions = [
        replace(version(key, content), revision=conflict.entry.id, target={"keys": [key, "also"]})
    ]
    return conflict


async def listed(ledger, newest):
    found = [each async for batch in ledger.kept("team", newest=newest) for each in batch]
    return sorted(unpack(each.revision, each.body).content for each in found)


async def prune(ledger, histories):
    await asyncio.sleep(0.005)
    await ledger.prune(histories)


async def test_any_content_comes_back_exactly_and_is_stored_compressed(ledger):
    contents = ["", 'é\r\n\0 \ud800 "', {"b": [2**62 + 1, None], "a": 1.5}, "line\n" * 50_000]
    for old, new in zip([None, *contents], contents, strict=False):
        await change(ledger, "k \ud800", old, new)
    assert await kept(ledger, "k \ud800", *contents, "never") == contents
    last = version("k \ud800", contents[-1])
    assert await ledger.versions("team", [(last.key, last.revision)]) == [last]
    assert await ledger.versions("other", [(last.key, last.revision)]) == [None]
    [body] = await ledger.packed("team", [(slot(last.key), last.revision)])
    assert len(body) < 2000


async def test_only_the_newest_version_of_an_item_that_exists_outlives_keep(ledger):
    for key, old, new in (("a", "1", "2"), ("a", "2", "3"), ("a", "3", "1"), ("gone", "1", None)):
        await change(ledger, key, old, new)
    await change(ledger, "drifted", None, "1")
    await ledger.append("team", Closing(entry(), versions=[version("drifted", "2")]))
    for histories in ({"team": History()}, {}):
        await prune(ledger, histories)
        assert await kept(ledger, "a", *"123") + await kept(ledger, "gone", "1") == [*"1231"]
    await prune(ledger, BRIEF)
    found = [await kept(ledger, key, *"123") for key in ("a", "gone", "drifted")]
    assert found == [["1"], [], ["2"]]
    await prune(ledger, {"team": None})
    assert await kept(ledger, "a", "1") == []


@without_a_cluster
async def test_keep_counts_from_when_a_version_was_replaced(ledger):
    for age in AGES:
        late, early = f"late {age}", f"early {age}"
        await change(ledger, late, None, "old")
        await change(ledger, early, "old", "new")
        await asyncio.sleep(age + 0.01)
        started = time.monotonic()
        await change(ledger, late, "old", "new")
        await ledger.prune({"team": History(keep=age)})
        if time.monotonic() - started < age - 0.01:
            break
    assert [await kept(ledger, key, "old") for key in (late, early)] == [["old"], []]


async def test_over_the_size_the_largest_history_goes_first_and_newest_versions_last(connect, url):
    ledger, texts = await connect(url), [*map(noise, range(5))]
    await change(ledger, "deleted", texts[0], None)
    await change(ledger, "quiet", texts[0] + "a little longer than any other" * 9, texts[1])
    await change(ledger, "quiet", texts[1], texts[2])
    for old, new in ((0, 1), (1, 0), (0, 1), (1, 2), (2, 3), (3, None), (None, 4)):
        await change(ledger, "busy", *(None if n is None else texts[n] for n in (old, new)))
    await ledger.append("team", attempt("quiet", texts[4]))
    await ledger.close()
    ledger = await connect(url)

    async def left(count):
        await prune(ledger, {"team": History(size=count * 6000)})
        assert len([row async for rows in ledger.scan("team", "versions") for row in rows]) == count
        found = [await kept(ledger, key, *texts) for key in ("deleted", "quiet", "busy")]
        return [[*map(texts.index, each)] for each in found]

    assert await left(10) == await left(9) == [[0], [1, 2], [0, 1, 2, 3, 4]]
    assert await left(7) == [[0], [1, 2], [2, 3, 4]]
    assert await left(5) == [[0], [1, 2], [3, 4]]
    assert await left(3) == [[0], [2], [4]]
    assert await left(1) == [[], [], [4]]


async def test_what_vanished_outlasts_the_size_but_not_keep(ledger):
    await change(ledger, "a", None, lost := noise(0))
    await ledger.append("team", Closing(entry(outcome="drift", after={"a": None})))
    await change(ledger, "a", None, "anew")
    await prune(ledger, {"team": History(size=1024)})
    assert await kept(ledger, "a", lost, "anew") == [lost]
    await prune(ledger, BRIEF)
    assert await kept(ledger, "a", lost) == []


async def test_an_attempt_is_kept_under_its_entry_and_is_no_version_of_the_item(ledger):
    await change(ledger, "a", None, "held")
    await ledger.append("team", conflict := attempt("a", "tried"))
    assert await ledger.versions("team", [("a", conflict.entry.id)]) == conflict.versions
    assert await listed(ledger, newest=True) == await listed(ledger, newest=False) == ["held"]
    await prune(ledger, BRIEF)
    assert await ledger.versions("team", [("a", conflict.entry.id)]) == [None]


async def test_an_attempt_is_forgotten_with_any_key_that_it_names(ledger):
    await ledger.append("team", conflict := attempt("a", "tried"))
    assert [(await erase(ledger, "team", key=key)).versions for key in ("b", "also")] == [0, 1]
    assert await ledger.versions("team", [("a", conflict.entry.id)]) == [None]


async def test_a_revision_that_two_contents_share_stands_for_neither(ledger):
    first = version("a", {"x": 1, "y": 2})

    async def after(*versions):
        for each in versions:
            await ledger.append("team", Closing(entry(), versions=[each]))
        return await ledger.versions("team", [("a", first.revision)])

    respelled = replace(first, content={"y": 2, "x": 1}, target={"key": "./a"})
    assert await after(first, respelled, version("a", "other"), respelled) == [first]
    assert await after(replace(first, content="poison")) == await after(first) == [None]


@without_a_cluster
async def test_a_store_s_versions_are_listed_in_batches(ledger):
    many = [version(str(n), n) for n in range(READ_BATCH + 100)]
    await ledger.append("team", Closing(entry(), versions=many))
    await change(ledger, "0", 0, -1)
    await change(ledger, "1", 1, None)
    assert await listed(ledger, newest=False) == [*range(-1, len(many))]
    assert await listed(ledger, newest=True) == [-1, *range(2, len(many))]
    names = [
        each async for batch in ledger.kept("team", newest=True, bodies=False) for each in batch
    ]
    newest = [version("0", -1), *many[2:]]
    assert sorted(map(astuple, names)) == sorted(
        (slot(each.key), each.revision, b"") for each in newest
    )
    assert [batch async for batch in ledger.kept("other", newest=False)] == []


async def test_a_version_that_an_open_intent_replaces_is_not_dropped(connect, url):
    ledger = await connect(url)
    await change(ledger, "a", None, "needed")
    await change(ledger, "b", None, "other")
    lock = await held(ledger)
    await begin(ledger, lock, intent(lock), 30, versions=[version("a", "needed")])
    await ledger.close()
    ledger = await connect(url)
    await prune(ledger, {"team": None})
    assert await kept(ledger, "a", "needed") + await kept(ledger, "b", "other") == ["needed"]
    await ledger.conclude("team", Closing(entry(lock.id)))
    await prune(ledger, {"team": None})
    assert await kept(ledger, "a", "needed") == []
