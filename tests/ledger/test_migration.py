"""From format 1, whatever happens half-way."""

import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import aclosing, closing

import pytest

from gateway.config import settings
from gateway.ledger import forget
from gateway.ledger.base import FORMAT
from gateway.ledger.journal import Query, Reader
from gateway.ledger.opening import open_journal
from tests.ledger.kit import SAMPLES, entries, entry, ids, stored
from tests.support.processes import ROOT, eventually
from tests.support.release import checkout
from tests.support.replica import Replica

MORE = [entry(keys=[f"key {number % 10}"]) for number in range(500)]
LATER_MS = 1798215806000  # than the samples' last entry

# Opens the ledger, and is killed as SQLite starts on the nth statement that has this word.
KILLED = """
import os, sqlite3, sys
from pathlib import Path
from gateway.ledger.sqlite import database

path, word, nth = sys.argv[1:]
seen, connect = [], sqlite3.connect

def trace(statement):
    seen.extend([statement] * (word in statement))
    if len(seen) == int(nth):
        os.kill(os.getpid(), 9)

def traced(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(trace)
    return db

sqlite3.connect, database.MIGRATION_BATCH = traced, 100
database.connect(Path(path), writable=True)
"""


def old_sqlite(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF;")
        db.executescript((SAMPLES / "1.sqlite.sql").read_text())
        rows = [
            ((LATER_MS + n) * 1000, json.dumps(e.to_json()).encode()) for n, e in enumerate(MORE)
        ]
        db.executemany("INSERT INTO journal VALUES (?, 'team', 'writes', ?)", rows)
        db.execute("INSERT INTO journal VALUES (1, 'team', 'writes', ?)", (b"pruned" * 9000,))
        db.execute("DELETE FROM journal WHERE position = 1")
    path.chmod(0o644)
    return f"sqlite:///{path}"


def old_redis(server):
    with server.client.pipeline() as pipeline:
        for command in stored("1.redis.jsonl"):
            pipeline.execute_command(*command)
        for number, each in enumerate(MORE):
            row = {"entry": json.dumps(each.to_json())}
            pipeline.xadd("coherence:{team}:writes", row, f"{LATER_MS + number}-{number}")
        pipeline.xadd("coherence:{emptied}:writes", {"entry": "{}"}, maxlen=0, approximate=False)
        pipeline.sadd("coherence:stores", "emptied")
        replication_id = server.client.info("replication")["master_replid"]
        pipeline.hset("coherence:{team}:meta", "server", replication_id).execute()
    return server.url


async def assert_reads_whole(url, kind):
    """As the reading commands do, which change nothing."""
    journal = open_journal(settings.Ledger(url=url))
    try:
        found = await entries(journal)
        assert found[:5] == stored(f"1.{kind}.journal.jsonl")
        assert [each["id"] for each in found[5:]] == [each.id for each in MORE]
        assert await ids(journal, key="key 3", newest_first=True) == [e.id for e in MORE[-7::-10]]
        assert await journal.versions("team", [("plan", "bf108b248d07ccdf")]) == [None]
        assert await journal.suspended() == set()
    finally:
        await journal.close()


async def assert_indexed(ledger):
    async with aclosing((reader := Reader(ledger, Query(key="key 3"))).entries(50)) as found:
        assert len([each async for each in found]) == 50 and reader.exhausted


async def test_sqlite_goes_on_after_a_kill_at_any_stage(connect, tmp_path):
    url = old_sqlite(path := tmp_path / "ledger.db")
    await assert_reads_whole(url, "sqlite")
    for stage in ("CREATE TABLE suspended 1", "INTO mentions 450", "VACUUM 1", "DROP TABLE 1"):
        command = [sys.executable, "-c", KILLED, path, *stage.rsplit(" ", 1)]
        killed = await asyncio.to_thread(subprocess.run, command, cwd=ROOT, timeout=60)
        assert killed.returncode == -signal.SIGKILL
        await assert_reads_whole(url, "sqlite")
    await assert_indexed(await connect(url))
    await assert_reads_whole(url, "sqlite")
    assert b"pruned" not in path.read_bytes()


@pytest.mark.parametrize("old", [False, True])
async def test_every_sqlite_file_is_for_its_owner_alone(connect, tmp_path, old):
    if old:
        old_sqlite(tmp_path / "ledger.db")
        (tmp_path / "ledger.db.lock").touch(0o644)
    await connect(f"sqlite:///{tmp_path}/ledger.db")
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}


async def test_redis_is_whole_at_every_stage_and_any_replica_goes_on(connect, redis_server):
    client, url = redis_server.client, old_redis(redis_server)
    await assert_reads_whole(url, "redis")
    assert client.hget("coherence:{team}:meta", "format") == "1"

    first = await connect(url, age="36500d")
    assert client.hget("coherence:{team}:meta", "format") == str(FORMAT)
    assert not (await first.status("team", 1)).paused
    pruning = asyncio.create_task(first.prune({}))
    while not client.exists("coherence:{team}:journal:writes"):
        await asyncio.sleep(0)
    while pruning.cancel():  # redis-py can swallow one.
        await asyncio.sleep(0)
    await first.close()
    assert client.xlen("coherence:{team}:writes")
    await assert_reads_whole(url, "redis")

    replicas = [await connect(url, age="36500d") for _ in range(2)]
    await asyncio.gather(*(each.prune({}) for each in replicas))
    assert client.scan(count=1000, _type="stream") == (0, [])
    await assert_reads_whole(url, "redis")
    await assert_indexed(replicas[0])


async def test_what_redis_has_not_moved_yet_can_be_forgotten(connect, redis_server):
    ledger = await connect(old_redis(redis_server))
    assert (await forget.erase(ledger, "team", match="key 3")).entries == 50
    assert len(await ids(ledger, having="forgotten")) == 50
    assert await ids(ledger, key="key 3") == []


async def test_a_released_replica_stops_writing_once_a_newer_one_has_come(
    serve, backend, redis_server, http, processes, tmp_path
):
    store = backend.store(policy=checkout() / "policies/demo.yaml")
    ledger = {"url": redis_server.url}
    old = Replica(http, processes, tmp_path, {"team": store}, checkout(), ledger=ledger)
    await old.start()
    first, land = await old.alice.call("write_note", name="a", text="1"), asyncio.Event()

    async def slow(_):
        await land.wait()

    backend.once("write_note", slow)
    under_way = asyncio.create_task(old.alice.call("write_note", name="b", text="1"))
    await eventually(lambda: len(backend.calls("write_note")) == 2)

    new = await serve(store | {"timeouts": {"lock": "100ms"}}, ledger=ledger)
    correction = {"name": "a", "text": "2", "if_match": first.revision}
    refused = await old.alice.call("write_note", **correction)
    assert refused.outcome == "unavailable" and "upgrade the gateway" in str(refused.result)
    assert (await old.alice.call("read_note", name="a")).data["text"] == "1"
    assert (await new.bob.call("write_note", name="b", text="2")).outcome == "busy"
    assert (await new.alice.call("write_note", **correction)).outcome == "applied"
    land.set()
    assert (await under_way).outcome == "unverified"
    assert await new.outcomes() == ["applied", "busy", "applied"]
