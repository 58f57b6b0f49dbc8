"""Migration and retention on Redis, a batch at a time. Any number of replicas may be at it."""

from collections.abc import Mapping
from operator import methodcaller
from typing import Any

from gateway.config.settings import History, Retention
from gateway.ledger import retention as limits
from gateway.ledger.base import LANES, now_ms
from gateway.ledger.keys import Filed, terms
from gateway.ledger.redis.journal import key, lane_keys, member, place, row, stream_row
from gateway.ledger.redis.steps import HOLD_KEYS, NOTE_KEYS, NOTICE_KEYS, VERSION_KEYS, Steps
from gateway.wire.jsontext import Json, loads

_MOVED_AT_ONCE = 200


async def migrate(steps: Steps) -> None:
    """Move what is left of format 1's streams."""
    for lane in LANES:
        oldest = methodcaller("xrange", key(steps.store, lane), count=_MOVED_AT_ONCE)
        found: Any = True
        while found:  # The last step removes the stream, even if it was empty to begin with.
            found = await steps.link.run(oldest)
            rows = [stream_row(row_id, fields[b"entry"]) for row_id, fields in found]
            members = [member(Filed(raw, terms(loads(raw))), at) for at, raw in rows]
            call = {"lane": lane, "ids": [row_id.decode() for row_id, _ in found]}
            await steps.chore("move", call, [lane, *lane_keys(lane)], members)


async def prune(
    steps: Steps, retention: Retention, histories: Mapping[str, History | None]
) -> float:
    """Returns the age in seconds of the store's oldest entry."""
    keep, size = limits.version_limits(retention, histories, steps.store)
    life = limits.NOTE_SECONDS + limits.NOTE_REFRESH_SECONDS
    call: Json = {"lanes": LANES, "count": limits.BATCH, "keep_us": keep * 1e6, "size": size}
    call |= {"life_ms": life * 1000, "most": limits.MOST_NOTES, "bytes": limits.BATCH_BYTES}
    keys = [*VERSION_KEYS, *NOTE_KEYS, *LANES, *(lane_keys(lane)[0] for lane in LANES)]
    keys += [*HOLD_KEYS, *NOTICE_KEYS, "reads"]
    call |= {"now": now_ms(), "grace_ms": limits.HOLD_GRACE_MS, "reads": limits.READ_BATCH}
    call["reads_ms"] = limits.read_seconds(retention, histories, steps.store) * 1000
    more = streams = True
    while more or streams:
        call["swept"] = steps.swept
        more, now, streams, lanes, swept = await steps.chore("tidy", call, keys)
        steps.swept = swept.decode()
        if streams:
            await migrate(steps)
    ages = [0.0]
    for lane, (count, oldest) in zip(LANES, lanes, strict=True):
        age = (now - int(oldest, 16)) / 1000 if count else 0
        due = age > retention.age or count > limits.most_entries(retention, lane)
        ages.append(await _prune_lane(steps, retention, lane) if due else age)
    return max(ages)


async def _prune_lane(steps: Steps, retention: Retention, lane: str) -> float:
    call: Json = {"records": [], "count": 1}
    while True:
        # The size and the rows are of one instant, as another replica may be pruning too.
        now, size, oldest = await steps.chore(
            "prune", call | {"bytes": limits.BATCH_BYTES // 8}, ["records", *lane_keys(lane)]
        )
        rows = [*map(row, oldest)]
        excess = size - limits.most_entries(retention, lane)
        oldest_kept = now - retention.age * 1000
        going = [r for i, r in enumerate(rows) if i < excess or r.position[0] < oldest_kept]
        if not going:
            return max(now - rows[0].position[0], 0) / 1000 if rows else 0
        entries = [loads(each.entry) for each in going]
        records = [(slot, e["id"]) for e in entries for slot in limits.record_slots(lane, e)]
        call = {"records": records, "through": place(going[-1].position), "count": limits.BATCH}
        call |= {"complete": going[-1].position[0] + 1} if lane == "writes" else {}
