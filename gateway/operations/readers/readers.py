"""Who was given an item, or anything while it held what certain writes put there."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field

from gateway.ledger.base import new_id
from gateway.ledger.journal import timestamp
from gateway.ledger.keys import stored_slot
from gateway.ledger.rows import Read, slot
from gateway.operations.history.past import ABSENT
from gateway.operations.readers.exposure import Change, lines
from gateway.operations.readers.gaps import coverage
from gateway.operations.readers.writes import Write, Written, writes_of
from gateway.policy.report import quoted
from gateway.stores import notices
from gateway.stores.reads import ANYTHING, REPEAT_MS, UNKNOWN, kept_for
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

_SLOTS_AT_ONCE = 500
_NAMED = 10  # keys in a notice


@dataclass
class _Reader:
    first: int
    keys: dict[str, None] = field(default_factory=dict)  # those that it was certainly given
    perhaps: dict[str, None] = field(default_factory=dict)  # those that it may have been given


class _Readers:
    def __init__(self) -> None:
        self._found: dict[tuple[str, str], _Reader] = {}

    def add(self, read: Read, keys: Iterable[str], since: int, *, certain: bool) -> None:
        at = max(read.first, since)
        reader = self._found.setdefault((read.principal, read.agent), _Reader(at))
        reader.first = min(reader.first, at)
        (reader.keys if certain else reader.perhaps).update(dict.fromkeys(keys))

    def to_json(self) -> list[Json]:
        return [
            {
                "principal": principal,
                "agent": agent or None,
                "certain": bool(reader.keys),
                "first": timestamp(reader.first),
                "keys": sorted(reader.keys),
                "perhaps": sorted(reader.perhaps.keys() - reader.keys.keys()),
            }
            for (principal, agent), reader in sorted(self._found.items())
        ]


async def who_read_key(store: Store, key: str, since: int) -> Json | None:
    """Return the readers of any revision, and the gaps; None if the store keeps no reads."""
    if not (seconds := kept_for(store.settings)):
        return None
    covered, readers = await coverage(store, seconds), _Readers()
    for read in await store.ledger.reads(store.name, [slot(key), ANYTHING]):
        lag = 0 if read.revision.startswith(UNKNOWN) else REPEAT_MS
        if read.last + lag >= since:
            readers.add(read, [key], 0, certain=read.slot != ANYTHING)
    return {"readers": readers.to_json(), "gaps": covered.gaps(since)}


async def who_read(store: Store, written: Written) -> Json | None:
    """As `who_read_key`, for the versions that held what these writes changed.

    Their own authors are left out.
    """
    if not (seconds := kept_for(store.settings)):
        return None
    covered, readers = await coverage(store, seconds), _Readers()
    writes = await writes_of(store, written, covered.now)
    async for key, reads in _reads_of(store, [*writes]):
        await _add_readers(store, key, writes[key], reads, readers)
    for read in await store.ledger.reads(store.name, [ANYTHING]):
        met = [(key, w.since) for key, each in writes.items() for w in each if w.overlaps(read)]
        if met:
            readers.add(read, [key for key, _ in met], min(at for _, at in met), certain=False)
    since = min((write.since for each in writes.values() for write in each), default=covered.now)
    return {"readers": readers.to_json(), "gaps": covered.gaps(since)}


async def tell_readers(store: Store, written: Written) -> int:
    """Give one notice to each who read these writes, which are reverted. Return how many."""
    found = await who_read(store, written) if written else None
    if not found or not found["readers"]:
        return 0
    name, posted = new_id(), []
    for reader in found["readers"]:
        keys = [*reader["keys"], *reader["perhaps"]]
        named = ", ".join(map(quoted, keys[:_NAMED]))
        more = f" and {len(keys) - _NAMED:,} more" if len(keys) > _NAMED else ""
        text = (
            f"An operator has reverted changes that you {'' if reader['certain'] else 'may have '}"
            f"read, in {named}{more}. Do not rely on what you read there: read it again, and "
            "correct anything that you wrote because of it."
        )
        to = notices.address(reader["principal"], reader["agent"] or "")
        posted.append(notices.notice(to, name, text, keys[:_NAMED]))
    await store.ledger.post(store.name, posted)
    await notices.until_seen()
    return len(posted)


async def _reads_of(store: Store, keys: list[str]) -> AsyncIterator[tuple[str, list[Read]]]:
    for start in range(0, len(keys), _SLOTS_AT_ONCE):
        by_slot = {stored_slot(key): key for key in keys[start : start + _SLOTS_AT_ONCE]}
        found = defaultdict(list)
        for read in await store.ledger.reads(store.name, [*by_slot]):
            found[by_slot[read.slot]].append(read)
        for key, reads in found.items():
            yield key, reads


async def _add_readers(
    store: Store, key: str, writes: list[Write], reads: list[Read], readers: _Readers
) -> None:
    since = min(write.since for write in writes)
    revisions = {read.revision for read in reads if read.first >= since}
    revisions.update(each for write in writes for each in (write.before, write.after) if each)
    kept = await store.ledger.versions(store.name, [(key, each) for each in revisions])

    def judge() -> None:
        held = {ABSENT: lines(None)} | {v.revision: lines(v.content) for v in kept if v}
        for write in writes:
            sides = held.get(write.before or ""), held.get(write.after or "")
            change = None if sides[0] is None or sides[1] is None else Change(sides[0], sides[1])
            shows = {r: change.shows_in(held[r]) for r in held} if change else {}
            for read in reads:
                if read.principal == write.author or read.revision == write.before:
                    continue
                if read.revision == write.after:
                    if read.last + REPEAT_MS >= write.since:
                        readers.add(read, [key], write.since, certain=True)
                elif read.revision in shows:
                    if shows[read.revision] and read.first >= write.since:
                        readers.add(read, [key], write.since, certain=True)
                elif write.overlaps(read):
                    readers.add(read, [key], write.since, certain=False)

    await asyncio.to_thread(judge)
