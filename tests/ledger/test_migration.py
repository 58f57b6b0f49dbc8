"""From formats 1 and 2, whatever happens half-way."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import warnings
from contextlib import aclosing, asynccontextmanager, closing

import pytest
from msgspec.structs import replace

from gateway.config import settings
from gateway.ledger import forget
from gateway.ledger.base import FORMAT, Closing, now_ms
from gateway.ledger.journal import Query, Reader, parse_time
from gateway.ledger.opening import open_journal, open_ledger
from gateway.ledger.redis.steps import Steps
from gateway.ledger.retention import BATCH
from gateway.ledger.rows import slot
from gateway.ledger.sqlite import database
from gateway.wire.jsontext import dumps
from tests.ledger.formats.record import CENTURY
from tests.ledger.kit import SAMPLES, entries, entry, ids, kept, load_redis, stored, version
from tests.support.gateways import write_config
from tests.support.processes import eventually
from tests.support.release import RELEASES, checkout
from tests.support.replica import Replica

MORE = [entry(keys=[f"key {number % 10}"]) for number in range(500)]
LATER_MS = 1798215806000  # than the samples' last entry


def killed(work):
    """Run `work` in a copy of this process, which it must end with a SIGKILL."""
    with warnings.catch_warnings(action="ignore"):  # The copy uses none of our threads.
        child = os.fork()
    if not child:
        try:
            thread = threading.Thread(target=work)  # It has no event loop running.
            thread.start()
            thread.join(60)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def kill_sqlite_at(path, word, nth):
    """Open the ledger, and be killed as SQLite starts on the nth statement with this word."""
    seen, connect = [], sqlite3.connect

    def trace(statement):
        seen.extend([statement] * (word in statement))
        if len(seen) == int(nth):
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(trace)
        return db

    def work():
        sqlite3.connect, database.MIGRATION_BATCH = traced, 100
        database.connect(path, writable=True)

    killed(work)


def kill_redis_after(url, step):
    """Serve the store, and be killed once Redis has run this step."""
    chore = Steps.chore

    async def fatal(steps, name, *arguments):
        found = await chore(steps, name, *arguments)
        if (steps.store, name) == ("team", step):
            os.kill(os.getpid(), signal.SIGKILL)
        return found

    async def work():
        Steps.chore = fatal
        ledger = await open_ledger(settings.Ledger(url=url, retention=CENTURY))
        assert not (await ledger.status("team", 1)).paused
        await ledger.prune({})

    killed(lambda: asyncio.run(work()))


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


@asynccontextmanager
async def reading(url):
    """As the commands do that change nothing."""
    journal = open_journal(settings.Ledger(url=url))
    try:
        yield journal
    finally:
        await journal.close()


async def assert_reads_whole(url, kind):
    async with reading(url) as journal:
        found = await entries(journal)
        assert found[:5] == stored(f"1.{kind}.journal.jsonl")
        assert [each["id"] for each in found[5:]] == [each.id for each in MORE]
        assert await ids(journal, key="key 3", newest_first=True) == [e.id for e in MORE[-7::-10]]
        assert await journal.versions("team", [("plan", "bf108b248d07ccdf")]) == [None]
        assert await journal.suspended() == set()


async def assert_indexed(ledger):
    async with aclosing((reader := Reader(ledger, Query(key="key 3"))).entries(50)) as found:
        assert len([each async for each in found]) == 50 and reader.exhausted


async def test_sqlite_goes_on_after_a_kill_at_any_stage(connect, tmp_path):
    url = old_sqlite(path := tmp_path / "ledger.db")
    await assert_reads_whole(url, "sqlite")
    for stage in (
        "CREATE TABLE suspended 1",
        "INTO mentions 450",
        "VACUUM 1",
        "DROP TABLE 1",
        "TABLE holds 1",
    ):
        kill_sqlite_at(path, *stage.rsplit(" ", 1))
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

    kill_redis_after(url, "move")
    assert client.hget("coherence:{team}:meta", "format") == str(FORMAT)
    assert client.zcard("coherence:{team}:journal:writes")
    assert client.xlen("coherence:{team}:writes")
    await assert_reads_whole(url, "redis")

    replicas = [await connect(url, age="36500d") for _ in range(2)]
    await asyncio.gather(*(each.prune({}) for each in replicas))
    assert client.scan(count=1000, _type="stream") == (0, [])
    await assert_reads_whole(url, "redis")
    await assert_indexed(replicas[0])


def old_versions():
    """One busy item, and one that was deleted before all that: each row's name, age and body."""
    versions = [version("gone", "only"), *(version("busy", f"{n:09}") for n in range(BATCH + 50))]
    for number, each in enumerate(versions):
        body = dumps([each.key, each.lookup, each.target, each.content])
        yield slot(each.key), each.revision, now_ms() * 1000 - 10**6 + number, body


def format_2(kind, path, server):
    if kind == "sqlite":
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript((SAMPLES / "2.sqlite.sql").read_text())
            db.executemany("INSERT INTO versions VALUES ('team', ?, ?, 0, ?, ?)", old_versions())
        return f"sqlite:///{path}"
    load_redis(server.client, 2)
    with server.client.pipeline() as pipeline:
        for name, revision, at, body in old_versions():
            pipeline.hset("coherence:{team}:versions", f"{name} {revision}", body)
            pipeline.zadd("coherence:{team}:replaced", {f"{name} {revision}": at})
            pipeline.hincrby("coherence:{team}:meta", "bytes", len(body))
        replication_id = server.client.info("replication")["master_replid"]
        pipeline.hset("coherence:{team}:meta", "server", replication_id).execute()
    return server.url


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_format_2_keeps_all_it_has_through_a_kill(connect, tmp_path, shared_servers, kind):
    [server] = shared_servers("redis")
    url = format_2(kind, path := tmp_path / "ledger.db", server)
    journal = stored(f"2.{kind}.journal.jsonl")

    async def assert_whole(ledger):
        assert await entries(ledger) == journal
        listed = [each async for batch in ledger.kept("team", newest=False) for each in batch]
        assert (len(listed), await ledger.suspended()) == (BATCH + 54, {"dave"})

    for stage in ("UPDATE versions", "TABLE heard", "COMMIT") if kind == "sqlite" else ["tidy"]:
        kill_sqlite_at(path, stage, 1) if kind == "sqlite" else kill_redis_after(url, stage)
        async with reading(url) as half_way:
            await assert_whole(half_way)
    assert kind == "sqlite" or server.client.zcard("coherence:{team}:replaced")

    ledger = await connect(url, **CENTURY)
    await assert_whole(ledger)
    view = await ledger.view("team", [], in_flight=True)
    assert [each.entry.keys for each in view.orphans + view.in_flight] == [["open"]]
    await ledger.prune({"team": settings.History(keep="36500d", size=1024)})
    assert await kept(ledger, "gone", "only") == ["only"]
    assert await kept(ledger, "busy", f"{0:09}", last := f"{BATCH + 49:09}") == [last]


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_a_version_of_format_2_is_not_swapped_unnoticed(
    connect, tmp_path, shared_servers, kind
):
    ledger = await connect(format_2(kind, tmp_path / "ledger.db", *shared_servers("redis")))
    same, swapped = version("plan", "first"), replace(version("gone", "only"), content="poison")
    for _ in range(2):
        await ledger.append("team", Closing(entry(), versions=[same, swapped]))
    assert await kept(ledger, "plan", "first") + await kept(ledger, "gone", "only") == ["first"]
    assert (await forget.preview(ledger, "team", match="poison")).versions == 1


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("kind", ["sqlite", "redis"])
async def test_a_migrated_journal_is_complete_only_if_no_write_was_dropped(
    connect, tmp_path, shared_servers, kind, pruned
):
    [server] = shared_servers("redis")
    url = format_2(kind, path := tmp_path / "ledger.db", server)
    if pruned and kind == "redis":
        server.client.zpopmin("coherence:{team}:journal:writes", 2)
    elif pruned:
        with closing(sqlite3.connect(path)) as db, db:
            first = "SELECT position FROM journal ORDER BY 1 LIMIT 2"
            db.execute(f"DELETE FROM journal WHERE position IN ({first})")
    oldest = parse_time(stored(f"2.{kind}.journal.jsonl")[3 if pruned else 0]["time"])
    async with reading(url) as unmigrated:
        assert await unmigrated.complete_since("team") == oldest
    ledger = await connect(url, **CENTURY)
    await ledger.prune({})
    assert await ledger.complete_since("team") == (oldest if pruned else 0)


@pytest.mark.parametrize("release", RELEASES)
async def test_a_released_gateway_refuses_this_format_and_leaves_it_as_it_is(
    connect, tmp_path, release
):
    path = tmp_path / "ledger.db"
    await (await connect(f"sqlite:///{path}")).close()
    stores = {"team": {"url": "http://127.0.0.1:1/mcp", "policy": "demo"}}
    config = write_config(tmp_path / "gateway.yaml", stores, ledger={"url": f"sqlite:///{path}"})
    command, before = [sys.executable, "-m", "gateway", "serve", "-c", config], path.read_bytes()
    done = subprocess.run(
        command, cwd=checkout(release), capture_output=True, text=True, timeout=60
    )
    assert done.returncode and path.read_bytes() == before
    assert f"has format {FORMAT}" in done.stderr and "upgrade the gateway" in done.stderr


async def test_what_redis_has_not_moved_yet_can_be_forgotten(connect, redis_server):
    ledger = await connect(old_redis(redis_server))
    assert (await forget.erase(ledger, "team", match="key 3")).entries == 50
    assert len(await ids(ledger, having="forgotten")) == 50
    assert await ids(ledger, key="key 3") == []


@pytest.mark.parametrize("release", RELEASES)
async def test_a_released_replica_stops_writing_once_a_newer_one_has_come(
    serve, backend, redis_server, http, processes, tmp_path, release
):
    store = backend.store(policy=checkout(release) / "policies/demo.yaml")
    ledger = {"url": redis_server.url}
    old = Replica(http, processes, tmp_path, {"team": store}, checkout(release), ledger=ledger)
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
