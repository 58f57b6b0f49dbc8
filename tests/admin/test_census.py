"""The counts behind the summary, against a plain count of the same entries."""

import bisect
import math
import random
from collections import Counter

from gateway.admin.summary import census
from gateway.admin.summary.census import Census
from gateway.admin.summary.question import Question
from gateway.ledger.base import Row
from gateway.ledger.journal import timestamp
from gateway.wire.jsontext import dumps

NOW, DAY = 1_800_000_000_000, 86_400_000
WRITING = {"a": frozenset({"write"}), "b": frozenset({"write"})}


class Past:
    """A journal with entries of any age, which a real ledger's clock would not give."""

    def __init__(self):
        self.entries, self.read = [], 0

    def add(self, ms, **fields):
        entry = {"id": "0", "store": "a", "principal": "bob", "tool": "write", "keys": ["plan"]}
        bisect.insort(self.entries, ((ms, len(self.entries)), entry | fields), key=lambda e: e[0])

    async def streams(self, store, indexed=False):
        return [store] if store else list(WRITING)

    async def rows(self, stream, low, high, count, newest_first, term=None):
        found = [(at, e) for at, e in self.entries if e["store"] == stream and low <= at <= high]
        found = (found[::-1] if newest_first else found)[:count]
        self.read += len(found)
        return [Row(at, dumps(entry)) for at, entry in found]


def ask(counts, since, store=None, deadline=math.inf):
    return counts.summary(Question(store, since, NOW, [], WRITING), deadline)


def some_entry(chance):
    sent = {"outcome": "applied", "sent": "then"}
    kinds = [sent, sent | {"merged": True}, sent | {"rivals": []}]
    kinds += [{"outcome": "conflict", "rivals": ["alice"]}, {"outcome": "busy"}]
    return chance.choice(kinds) | {
        "store": chance.choice("ab"),
        "principal": chance.choice(["alice", "bob", "\ud800"]),
        "keys": chance.sample(["plan", "", "記", "\ud800"], chance.randint(1, 2)),
    }


async def test_any_period_is_counted_to_the_millisecond_in_any_order_of_asking():
    chance, journal = random.Random(1), Past()
    for _ in range(1500):
        journal.add(NOW - 1000 - round(10 ** chance.uniform(0, 9.5)), **some_entry(chance))
    counts = Census(journal)
    for turn in range(60):
        journal.add(NOW - 100 + turn, **some_entry(chance))
        since = chance.choice(journal.entries)[0][0] + chance.choice((0, 1))
        store = chance.choice((None, "a"))
        found = await ask(counts, since, store)

        wanted = [
            e | {"ms": ms}
            for (ms, _), e in journal.entries
            if ms >= since and store in (None, e["store"])
        ]
        writes = [e for e in wanted if e["outcome"] != "busy"]
        clashes = [e for e in writes if "rivals" in e]
        assert found["outcomes"] == Counter(e["outcome"] for e in wanted)
        assert (found["writes"], found["conflicts"]) == (len(writes), len(clashes))
        assert found["merged"] == sum("merged" in e for e in writes)
        step = found["stepSeconds"] * 1000
        assert {b["time"]: b["writes"] for b in found["series"] if b["writes"]} == Counter(
            timestamp(e["ms"] // step * step) for e in writes
        )
        touched, contended = (
            Counter((e["store"], key) for e in each for key in e["keys"])
            for each in (writes, clashes)
        )
        assert {(k["store"], k["key"]): (k["writes"], k["conflicts"]) for k in found["keys"]} == {
            key: (touched[key], conflicts) for key, conflicts in contended.items()
        }
        assert {p["principal"]: p["lastAttempt"] for p in found["principals"]} == {
            e["principal"]: timestamp(e["ms"]) for e in wanted
        }


async def test_a_long_count_goes_on_from_where_it_stopped_and_is_not_done_again(monkeypatch):
    monkeypatch.setattr(census, "LEAST_READ_BACK", 300)
    journal = Past()
    for age in range(1, 501):
        journal.add(NOW - age * 10_000, outcome="conflict", rivals=[])
    counts = Census(journal)
    first = await ask(counts, NOW - DAY, deadline=0)
    assert (first["truncated"], first["conflicts"]) == (True, 301)
    assert first["since"] == timestamp(NOW - 302 * 10_000 + 1)
    second = await ask(counts, NOW - DAY)
    assert (second["truncated"], second["conflicts"]) == (False, 500)
    journal.read = 0
    journal.add(NOW, outcome="conflict", rivals=[])
    assert (await ask(counts, NOW - 2 * DAY))["conflicts"] == 501
    assert journal.read == 1


async def test_a_key_that_is_forgotten_leaves_the_figures():
    journal = Past()
    journal.add(NOW - 5000, outcome="conflict", rivals=[], keys=["a secret"])
    counts = Census(journal)
    assert (await ask(counts, 0))["keys"][0]["key"] == "a secret"
    journal.entries[0][1]["keys"] = []
    journal.add(NOW, outcome="forgot", keys=[], tool=None)
    found = await ask(counts, 0)
    assert (found["keys"], found["outcomes"]) == ([], {"conflict": 1})
