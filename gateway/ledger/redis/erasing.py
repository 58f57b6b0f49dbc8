"""Erasure on Redis, and in its append-only file."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from gateway.ledger.base import Row
from gateway.ledger.erasure import Change, Table
from gateway.ledger.keys import Filed
from gateway.ledger.redis.journal import key, lane_keys, member, place
from gateway.ledger.redis.steps import NOTE_KEYS, NOTICE_KEYS, VERSION_KEYS, Steps
from gateway.ledger.redis.upkeep import migrate
from gateway.ledger.retention import BATCH

_KEYS = ("intents", "records", "reads", *NOTICE_KEYS, *NOTE_KEYS, *VERSION_KEYS)
_PATIENCE_SECONDS = 20
_ELSEWHERE = "Redis's snapshots, the files of its replicas and any backups keep their copies"


def _sha(stored: bytes) -> str:
    return hashlib.sha1(stored, usedforsecurity=False).hexdigest()


async def scan(steps: Steps, table: Table) -> AsyncIterator[list[tuple[str, bytes]]]:
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", key(steps.store, "bound:")) + "*"
    call = {"table": table, "pattern": pattern, "count": 16 if table == "versions" else BATCH}
    cursor = b""
    while cursor != b"0":
        cursor, found = await steps.chore("scan", call | {"cursor": cursor.decode() or "0"}, _KEYS)
        yield [(name.decode(), value) for name, value in zip(found[::2], found[1::2], strict=True)]


async def rewrite(steps: Steps, table: Table, changes: Sequence[Change]) -> None:
    call = {"table": table, "changes": [(each.name, _sha(each.old)) for each in changes]}
    await steps.chore("rewrite", call, _KEYS, [each.new or b"" for each in changes])


async def refile(steps: Steps, lane: str, changes: Sequence[tuple[Row, Filed]]) -> bool:
    await migrate(steps)
    call = {"changes": [(place(row.position), _sha(row.entry)) for row, _ in changes]}
    members = [member(entry, row.position) for row, entry in changes]
    return bool(await steps.chore("refile", call, lane_keys(lane), members))


async def scrub(steps: Steps) -> str:
    """Have the master write its append-only file anew, from what it holds now."""
    link, meta = steps.link, key(steps.store, "meta")

    async def written() -> bool:
        """Waits for any rewrite to end."""
        while found := await link.if_allowed("INFO", "persistence", at=meta):
            state = found[0]
            if not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]):
                return bool(state["aof_last_bgrewrite_status"] == "ok")
            await asyncio.sleep(0.1)
        return False

    await migrate(steps)
    found = await link.if_allowed("INFO", "persistence", at=meta)
    done = bool(found) and not found[0]["aof_enabled"]
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if not done:
                await written()  # One that began earlier has the old content.
                done = bool(await link.if_allowed("BGREWRITEAOF", at=meta)) and await written()
    if done:
        return f"{_ELSEWHERE} until they are written anew."
    return (
        "Redis did not rewrite its append-only file, which still holds copies: run BGREWRITEAOF "
        f"there. {_ELSEWHERE} too."
    )
