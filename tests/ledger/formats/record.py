"""Stores a sample of the current format, for test_formats.py. A released one is never rewritten.

Run it as `python -m tests.ledger.formats.record` after raising FORMAT.
"""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from gateway.config.load import load
from gateway.ledger.base import FORMAT
from gateway.ledger.rows import NO_STORE, Hold, Notes, Notice, Read, slot
from gateway.service.running import running, until_ready
from tests.ledger.kit import SAMPLES, entry
from tests.support.backend import Backend
from tests.support.gateways import Gateway, write_config
from tests.support.processes import Processes, eventually
from tests.support.redis import Redis

AROUND = "written around the gateway\n" * 20
PACK = {
    "isolation": "key",
    "lookup": {
        "tool": "read_note",
        "arguments": '{"name": key}',
        "absent": "data.text == null",
        "content": "data.text",
    },
    "tools": {
        "write_note": {
            "kind": "upsert",
            "keys": "[args.name]",
            "expect": "args.name in after && after[args.name] == args.text",
        }
    },
}
CENTURY = {"age": "36500d", "idempotency": "36500d"}
KEYED = {"name": "plan", "text": "first", "_headers": {"Idempotency-Key": "once"}}

NEVER = 2**43
HOLD = Hold("0" * 24, "team", "erin", "call", 1, NEVER, {"tool": "write_note"}, {"keys": ["plan"]})
READ = Read(slot("plan"), "bf108b248d07ccdf", "erin", "", 1, NEVER)
NOTICES = [Notice(to, "news", {"text": "Read it again."}, 1, NEVER) for to in ("*", "erin")]
HISTORY = {"keep": "36500d", "reads": "36500d"}


async def oversee(ledger):
    """One of each thing that only an operator's work leaves in a ledger."""
    await ledger.hold(HOLD, 1, None)
    await ledger.add_reads("team", [READ])
    await ledger.post("team", NOTICES)
    await ledger.take_notices("team", "frank")
    await ledger.set_last_scan("scanned", {"items": 1})


@asynccontextmanager
async def story(directory, url):
    """Every kind of thing that a ledger keeps, down to a write that is still in flight."""
    backend, land = await Backend().start(), asyncio.Event()
    stores = {
        "team": backend.store(policy=PACK, history=HISTORY, timeouts={"write": 5, "settle": 0})
    }
    ledger = {"url": url, "retention": CENTURY}
    config = write_config(directory / "gateway.yaml", stores, ledger=ledger)
    async with aiohttp.ClientSession() as http, running(load(config)) as service:
        await until_ready(service, 30)
        gateway = Gateway(http, config, service.front.url, service.admin.url)
        first = (await gateway.alice.call("write_note", **KEYED)).revision
        backend.notes["plan"] = AROUND
        stale = await gateway.bob.call("write_note", name="plan", text="stale", if_match=first)
        await gateway.bob.call("write_note", name="plan", text="second", if_match=stale.revision)
        await gateway.carol.call("write_note", name="plan", text="no revision")
        suspension = entry(None, NO_STORE, "suspended", [], "olga", tool=None, subject="dave")
        await service.runtime.ledger.suspend("dave", True, suspension)
        await service.runtime.ledger.remember("team", Notes("erin", {slot("plan"): first}))
        await oversee(service.runtime.ledger)

        async def hang(_):
            await land.wait()

        backend.once("write_note", hang)
        open_write = asyncio.create_task(gateway.carol.call("write_note", name="open", text="x"))
        await eventually(lambda: len(backend.calls("write_note")) == 3)
        yield await gateway.journal()
        land.set()
        await open_write
    await backend.stop()


def sql(path):
    db = sqlite3.connect(path)
    pragmas = ("application_id", "user_version")
    stamps = [f"PRAGMA {n} = {db.execute(f'PRAGMA {n}').fetchone()[0]};" for n in pragmas]
    return [*stamps, *db.iterdump()]


def commands(client):
    for key in sorted(client.keys()):
        match client.type(key):
            case "string":
                yield ["SET", key, client.get(key)]
            case "set":
                yield ["SADD", key, *client.smembers(key)]
            case "list":
                yield ["RPUSH", key, *client.lrange(key, 0, -1)]
            case "hash" if key.endswith(":versions"):
                for name in client.hkeys(key):
                    body = client.execute_command("HGET", key, name, NEVER_DECODE=True)
                    yield ["HSET", key, name, {"hex": body.hex()}]
            case "hash":
                yield from (["HSET", key, *pair] for pair in client.hgetall(key).items())
            case "zset":
                for name, score in client.zrange(key, 0, -1, withscores=True):
                    yield ["ZADD", key, int(score), name]


def keep(name, lines):
    with (SAMPLES / f"{FORMAT}.{name}").open("x") as file:
        file.writelines(f"{line}\n" for line in lines)


async def record(directory, processes):
    async with story(directory, "sqlite:///ledger.db") as journal:
        keep("sqlite.sql", sql(directory / "ledger.db"))
        keep("sqlite.journal.jsonl", map(json.dumps, journal))
    server = Redis(processes, directory)
    async with story(directory, server.url) as journal:
        keep("redis.jsonl", map(json.dumps, commands(server.client)))
        keep("redis.journal.jsonl", map(json.dumps, journal))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Processes() as started:
        asyncio.run(record(Path(scratch), started))
