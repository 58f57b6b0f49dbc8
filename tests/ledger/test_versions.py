"""What history keeps, and for how long, on every ledger."""

import asyncio
import random

from gateway.config.settings import History
from gateway.ledger.base import Closing
from gateway.ledger.rows import slot
from tests.ledger.kit import begin, change, entry, held, intent, kept, version

BRIEF = {"team": History(keep=0.001)}


def noise(seed):
    """A text that takes between 5,000 and 6,000 bytes compressed."""
    return random.Random(seed).randbytes(5000).hex()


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


async def test_keep_counts_from_when_a_version_was_replaced(ledger):
    await change(ledger, "a", None, "old")
    await change(ledger, "b", "old", "new")
    await asyncio.sleep(1.1)
    await change(ledger, "a", "old", "new")
    await ledger.prune({"team": History(keep=1)})
    assert [await kept(ledger, key, "old") for key in "ab"] == [["old"], []]


async def test_over_the_size_the_oldest_go_and_each_version_counts_once(connect, url):
    ledger, texts = await connect(url), [*map(noise, range(4))]
    await change(ledger, "b", None, texts[0])
    for old, new in ((1, 2), (2, 1), (1, 2), (2, 3)):
        await change(ledger, "a", texts[old], texts[new])
    await ledger.close()
    ledger = await connect(url)
    for size, first in ((24_000, 0), (18_000, 1), (12_000, 2)):
        await prune(ledger, {"team": History(size=size)})
        assert await kept(ledger, "b", *texts) + await kept(ledger, "a", *texts) == texts[first:]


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
