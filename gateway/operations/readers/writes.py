"""The writes whose readers are sought, and the time for which each stood."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple

from gateway.ledger.journal import Query, Reader, parse_time
from gateway.ledger.rows import Read
from gateway.operations.history.past import may_have_changed, revision_in
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

# By key, the journal's entries of the writes; or a revision, for all writes since the item had it.
Written = Mapping[str, Sequence[Json] | str]


class Write(NamedTuple):
    """One write's change to one item."""

    author: str | None
    before: str | None
    after: str | None
    since: int
    until: int  # when it was reverted

    def overlaps(self, read: Read) -> bool:
        return read.principal != self.author and read.last >= self.since and read.first < self.until


async def writes_of(store: Store, written: Written, now: int) -> dict[str, list[Write]]:
    entries = {
        key: await _since(store, key, each) if isinstance(each, str) else each
        for key, each in written.items()
    }
    begun = {entry["id"]: _begun(entry) for each in entries.values() for entry in each}
    reverted = await _reverted(store, min(begun.values(), default=now))
    writes = defaultdict(list)
    for key, each in entries.items():
        for entry in filter(may_have_changed, each):
            before, after = (revision_in(entry, side, key) for side in ("before", "after"))
            if after is None or after != before:
                since = begun[entry["id"]]
                if not entry["principal"]:  # Drift was there for some time before it was found.
                    since = await _last_known(store, key, before, entry)
                until = reverted.get((entry["id"], key), now + 1)
                writes[key].append(Write(entry["principal"], before, after, since, until))
    return writes


async def _last_known(store: Store, key: str, revision: str | None, drift: Json) -> int:
    """Return when the journal last showed the item at the revision from which it drifted, or 0."""
    passed, found_at = False, parse_time(drift["time"])
    query = Query(store.name, key, until=found_at, newest_first=True, lane="writes")
    async with aclosing(Reader(store.ledger, query).entries()) as entries:
        async for entry in entries:
            if passed and revision and revision_in(entry, "after", key) == revision:
                return _begun(entry)
            passed = passed or entry["id"] == drift["id"]
    return 0


def _begun(entry: Json) -> int:
    return parse_time(entry.get("sent") or entry["time"])


async def _since(store: Store, key: str, revision: str) -> list[Json]:
    """Return the entries that led away from this revision, even if a revert has led back to it."""
    found: list[Json] = []
    query = Query(store.name, key, newest_first=True, lane="writes")
    async with aclosing(Reader(store.ledger, query).entries()) as entries:
        async for entry in entries:
            if not may_have_changed(entry):
                continue
            if revision_in(entry, "after", key) != revision:
                found.append(entry)
                if revision_in(entry, "before", key) == revision:
                    break
            elif found:
                break
    return found


async def _reverted(store: Store, since: int) -> dict[tuple[str, str], int]:
    """Return when each entry's change to each key was undone."""
    times: dict[tuple[str, str], int] = {}
    query = Query(store.name, since=since, having="reverts", outcome="applied", lane="writes")
    async with aclosing(Reader(store.ledger, query).entries()) as reverts:
        async for revert in reverts:
            for key in revert["keys"]:
                times |= {(undone, key): parse_time(revert["time"]) for undone in revert["reverts"]}
    return times
