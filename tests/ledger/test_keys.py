"""An entry is bounded, and a key that it had to shorten works all the same."""

import asyncio

import pytest
from msgspec.structs import astuple

from gateway.ledger.base import Closing
from gateway.ledger.journal import with_whole_keys
from gateway.ledger.keys import filed
from gateway.ledger.rows import slot
from gateway.wire.jsontext import loads
from tests.ledger.kit import change, entries, entry, ids, refusal


def long_keys(count, start="k" * 4090):
    return [f"{start}{number:06}" for number in range(count)]


@pytest.mark.parametrize(("count", "start"), [(1000, "k" * 4090), (4000, "\0" * 300)], ids="ab")
def test_a_write_names_every_key_within_a_megabyte(count, start):
    revisions = dict.fromkeys(long_keys(count, start), "0123456789abcdef")
    body, terms = astuple(filed(entry(keys=revisions, before=revisions, after=revisions), "writes"))
    stored = loads(body)
    assert len(body) <= 2**20 and len(terms) == count + 1
    assert stored["keys"] == list(stored["before"]) == list(stored["after"])


def test_a_refusal_is_small_and_keeps_its_first_key_whole():
    keys = long_keys(1000)
    body, _ = astuple(filed(entry(keys=keys), "refusals"))
    assert len(body) < 8300 and len(loads(body)["keys"]) == 8
    assert loads(body)["keys"][0] == keys[0]
    assert len(filed(entry(keys=["k" * 2**20]), "conflicts").body) < 4400


async def test_a_shortened_key_is_found_written_out_and_pruned(connect, url):
    ledger, key, twin = await connect(url, writes=1), "k" * 400_000, "k" * 400_001
    written, other = await change(ledger, key, "1", "2"), await change(ledger, twin, None, "1")
    stored = (await entries(ledger))[0]
    assert stored["keys"] == [f"{'k' * 4096}…#{slot(key)}"]
    [found] = await entries(ledger, key=key)
    assert (found["id"], found["keys"], list(found["before"])) == (written, [key], [key])
    assert await with_whole_keys(ledger, stored) == found
    assert await ids(ledger, key_prefix=key) == [written, other]
    await ledger.prune({})
    assert await ids(ledger, key=key) == []
    assert (await ledger.view("team", [slot(key), slot(twin)])).records.keys() == {slot(twin)}


async def test_a_key_that_looks_shortened_does_not_pass_for_another(ledger):
    lookalike = f"a…#{slot('a')}"
    given = Closing(entry(keys=[lookalike])), refusal(keys=[lookalike])
    await asyncio.gather(*(ledger.append("team", each) for each in given))
    assert await ids(ledger, key="a") == await ids(ledger, key="a", principal="alice") == []
    assert [each["keys"] for each in await entries(ledger, key=lookalike)] == [[lookalike]] * 2
