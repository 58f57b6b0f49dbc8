"""Erasing a text or a key, on every ledger."""

import asyncio
import random
import re
import sqlite3
import zlib
from contextlib import closing, suppress

import pytest

from gateway.ledger import forget
from gateway.ledger.base import Closing, Fence, LedgerDown
from gateway.ledger.rows import Binding, Notes, Record, slot
from gateway.ledger.sqlite import erasing as sqlite_erasing
from tests.ledger.kit import (
    begin,
    change,
    entries,
    entry,
    finish,
    held,
    ids,
    intent,
    kept,
    refusal,
    version,
)

SECRET = 'pin "4711"\né'
FILLER = " and much else" * 50


async def test_a_text_goes_with_its_versions_and_revisions_and_the_rest_stays(ledger):
    contents = ["clean", {"facts": [f"the {SECRET}{FILLER}"]}, "clean again"]
    first, doomed, last = (version("a", each).revision for each in contents)
    await change(ledger, "a", contents[0], contents[1])
    await change(ledger, "a", contents[1], contents[2])
    await change(ledger, "b", None, 'pin \\"4711\\"\\né')
    await ledger.remember("team", Notes("old", {slot("a"): doomed + " more"}))
    await ledger.remember("team", Notes("new", {slot("a"): last}))
    before = await entries(ledger)

    seen = await forget.preview(ledger, "team", match=SECRET)
    assert seen == forget.Findings([], [("a", "note", {"key": "a"})], 1, 2)
    assert (await forget.erase(ledger, "other", match=SECRET)).versions == 0
    assert await entries(ledger) == before and await kept(ledger, "a", *contents) == contents

    done = await forget.erase(ledger, "team", match=SECRET)
    assert (done.items, done.versions, done.entries, done.pending) == (seen.items, 1, 2, [])
    assert await kept(ledger, "a", *contents) == ["clean", "clean again"]
    assert await entries(ledger) == [
        before[0] | {"before": {"a": first}, "after": {}, "forgotten": True},
        before[1] | {"before": {}, "after": {"a": last}, "forgotten": True},
        before[2],
    ]
    assert len(await ids(ledger, key="a")) == 2
    views = [await ledger.view("team", [slot("a")], reader=each) for each in ("old", "new")]
    assert [view.notes for view in views] == [{}, {slot("a"): last}]
    assert views[0].records[slot("a")].revision == last
    assert await forget.preview(ledger, "team", match=SECRET) == forget.Findings()


@pytest.mark.parametrize("by", ["match", "key"])
async def test_a_key_goes_from_every_lane_and_its_idempotency_key_stays_bound(ledger, by):
    key = f"ann -[has]-> {SECRET}"
    items = [{"key": key, "revision": "r"}, {"key": "b", "revision": "s"}]
    bound = Binding("k", {"call": "digest", "outcome": "applied", "message": key, "items": items})
    await change(ledger, key, None, "content", binding=bound)
    await ledger.append("team", refusal(keys=[key, "b"], principal="\ud800"))
    await ledger.append("team", Closing(entry(keys=["b", key], taken=[key], before={key: None})))
    written = await ids(ledger)

    done = await forget.erase(ledger, "team", **{by: SECRET if by == "match" else key})
    assert (done.keys, done.versions, done.entries) == ([key], 1, 3)
    left = await entries(ledger)
    assert [each["id"] for each in left] == written and "4711" not in str(left)
    assert [(each["keys"], each["forgotten"]) for each in left] == [
        ([], True),
        *[(["b"], True)] * 2,
    ]
    assert await ids(ledger, key="b") == written[1:]
    assert await ids(ledger, principal="alice") == written[::2]
    view = await ledger.view("team", [slot(key)], "k")
    assert view.records == {}
    assert view.binding == {"call": None, "outcome": "applied", "items": items[1:]}
    lock = await held(ledger)
    assert await begin(ledger, lock, intent(lock), 30, bound) is Fence.BOUND


async def test_a_number_and_the_end_of_a_shortened_key_are_found(ledger):
    long = "k" * 400_000 + "4711"
    await change(ledger, long, None, "content")
    await change(ledger, "a", None, {"pin": 947110})
    done = await forget.erase(ledger, "team", match="4711")
    assert (done.keys, done.versions, done.entries) == ([long], 2, 2)


async def test_a_counted_version_and_a_supersession_outlast_their_keys(ledger):
    counted = Record("basis", "revision", version="entry", keep=True)
    superseded = Record("basis", "revision", successor=f"new {SECRET}", keep=True)
    records = {slot(SECRET): counted, slot("old"): superseded}
    await ledger.append("team", Closing(entry(keys=[SECRET, "old"]), records=records))
    before = await ledger.view("team", list(records))
    await forget.erase(ledger, "team", match=SECRET)
    after = await ledger.view("team", list(records))
    assert after.generation == before.generation
    assert after.records[slot(SECRET)] == before.records[slot(SECRET)]
    assert after.records[slot("old")].successor == forget.FORGOTTEN


async def test_a_write_under_way_is_waited_for_or_else_named(ledger, monkeypatch):
    old, lock = version("a", SECRET), await held(ledger)
    await begin(ledger, lock, intent(lock, "a", {"a": old.revision}), 30, versions=[old])
    monkeypatch.setattr(forget, "_PATIENCE_SECONDS", 0)
    assert (await forget.erase(ledger, "team", match=SECRET)).pending == [lock.id]
    assert await kept(ledger, "a", SECRET) == [SECRET]

    monkeypatch.setattr(forget, "_PATIENCE_SECONDS", 60)
    erasing = asyncio.create_task(forget.erase(ledger, "team", match=SECRET))
    await asyncio.sleep(0.1)
    await finish(ledger, lock, Closing(entry(lock.id, before={"a": old.revision})))
    done = await erasing
    assert (done.pending, done.versions, done.entries) == ([], 1, 1)
    assert await kept(ledger, "a", SECRET) == []


async def test_two_erasures_of_one_entry_both_hold(ledger):
    await ledger.append("team", Closing(entry(keys="abc")))
    await asyncio.gather(*(forget.erase(ledger, "team", key=key) for key in "ab"))
    assert (await entries(ledger))[0]["keys"] == ["c"]


def test_an_empty_text_is_refused():
    with pytest.raises(ValueError, match="not empty"):
        asyncio.run(forget.erase(None, "team", match=""))


async def littered(ledger, count):
    """Mixes secrets with other rows, so that they move between pages. Returns their traces."""
    chance, traces, rows = random.Random(1), [b"hunter2"], []
    for number in range(count):
        secret = chance.random() < 0.3
        key = f"{number} {'hunter2' if secret and number % 2 else 'plain'}"
        made = version(key, f"{'hunter2' * secret} {'x' * chance.randrange(400)}")
        traces += [made.revision.encode()] * secret + [slot(key).encode()] * ("hunter2" in key)
        each = Closing(entry(keys=[key], after={key: made.revision}), versions=[made])
        each.records = {slot(key): Record("basis", made.revision)}
        each.notes = Notes("alice", {slot(key): made.revision})
        each.binding = Binding(slot(str(number)), {"call": "c", "items": [{"key": key}]})
        rows.append(each)
    await asyncio.gather(*(ledger.append("team", each) for each in rows))
    return traces


def copies(files, traces):
    """Those of the traces that are in the files, as they are or in any zlib stream."""
    found = b"".join(file.read_bytes() for file in files if file.is_file())
    texts = [found]
    for start in re.finditer(rb"\x78\x9c", found):
        with suppress(zlib.error):
            texts.append(zlib.decompressobj().decompress(found[start.start() : start.end() + 999]))
    runs = b" ".join({*re.findall(rb"hunter2|[0-9a-f]{16,}", b" ".join(texts))})
    return [trace for trace in traces if trace in runs]


async def test_no_copy_is_left_in_the_files_of_a_running_sqlite_ledger(
    connect, tmp_path, monkeypatch
):
    monkeypatch.setattr(sqlite_erasing, "_PAGES", 32)
    ledger = await connect(f"sqlite:///{tmp_path}/ledger.db")
    traces = await littered(ledger, 1000)
    await ledger.close()
    # SQLite leaves such a copy for about one row in 300, wherever chance has it.
    pages = bytearray((tmp_path / "ledger.db").read_bytes())
    for start in range(4096, len(pages), 4096):
        end = start + int.from_bytes(pages[start + 5 : start + 7])
        if pages[start] in (10, 13) and pages[end - 9 : end] == bytes(9):
            pages[end - 7 : end] = b"hunter2"
    (tmp_path / "ledger.db").write_bytes(pages)
    ledger = await connect(f"sqlite:///{tmp_path}/ledger.db")
    await change(ledger, "in the log", None, "hunter2")
    assert copies(tmp_path.iterdir(), traces) == traces
    erasing, writes = asyncio.create_task(forget.erase(ledger, "team", match="hunter2")), 0
    while not erasing.done():
        await change(ledger, f"meanwhile {writes}", None, "text")
        writes += 1
    assert erasing.result().caveat is None
    assert copies(tmp_path.iterdir(), traces) == []
    await ledger.close()
    reopened = await connect(f"sqlite:///{tmp_path}/ledger.db")
    assert len(await ids(reopened, principal="alice")) == 1001 + writes
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


async def test_a_reader_that_keeps_the_log_open_is_reported(connect, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_erasing, "_PATIENCE_SECONDS", 0)
    ledger = await connect(f"sqlite:///{tmp_path}/ledger.db")
    await change(ledger, "a", None, "hunter2")
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        db.executescript("BEGIN; SELECT * FROM journal;")
        assert "again" in (await forget.erase(ledger, "team", match="hunter2")).caveat
    assert (await forget.erase(ledger, "team", match="hunter2")).caveat is None
    assert copies(tmp_path.iterdir(), [b"hunter2"]) == []


async def test_redis_rewrites_its_append_only_file_or_says_that_it_did_not(connect, redis_server):
    redis_server.client.config_set("rdbcompression", "no")
    ledger = await connect(redis_server.url)
    traces = await littered(ledger, 100)
    redis_server.client.execute_command("ACL", "SETUSER", "default", "-bgrewriteaof")
    assert "run BGREWRITEAOF" in (await forget.erase(ledger, "team", match="hunter2")).caveat
    assert copies(redis_server.directory.rglob("*"), traces) == traces
    redis_server.client.execute_command("ACL", "SETUSER", "default", "+bgrewriteaof")
    assert "BGREWRITEAOF" not in (await forget.erase(ledger, "team", match="hunter2")).caveat
    assert copies(redis_server.directory.rglob("*"), traces) == []


async def test_a_full_redis_refuses_begin_and_still_forgets(connect, redis_server):
    ledger = await connect(redis_server.url)
    await change(ledger, SECRET, None, "text", binding=Binding("k", {"items": [{"key": SECRET}]}))
    lock = await held(ledger)
    redis_server.client.config_set("maxmemory", 1)
    with pytest.raises(LedgerDown, match="refuses"):
        await begin(ledger, lock, intent(lock), 30, versions=[version("a", "old")])
    assert (await forget.erase(ledger, "team", match=SECRET)).entries == 1
    assert await kept(ledger, SECRET, "text") == await kept(ledger, "a", "old") == []
