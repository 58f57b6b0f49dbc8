"""What the ledger remembers of a store's scans: when, how it went, and any mass loss."""

import time
from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple, Self

from gateway.ledger.base import Journal, Ledger, View
from gateway.ledger.journal import Query, Reader, parse_time, timestamp
from gateway.ledger.keys import stored_slot
from gateway.policy.outcome import Event
from gateway.stores import records
from gateway.stores.loss import Loss
from gateway.stores.store import Store
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json

_ONE_LOSS_MS = 10_000  # Deletions that follow each other this closely are one event.
_LOOK_BACK_MS = 600_000
_MOST_MARKS = 100
_SLOTS = 500  # looked up in the ledger at once


class LastScan(NamedTuple):
    at: str | None = None  # when the last scan that reached its end began
    first: str | None = None  # when the first of those ended
    basis: str | None = None  # see `basis`
    items: int = 0
    too_large: int = 0  # of those, the ones beyond `history.item`
    problem: str | None = None  # of the last scan that was tried
    loss: Loss | None = None
    left_out: int = 0  # items on record that are outside `history.include`
    marks: Sequence[int] = (0,)  # see `unkept`

    @classmethod
    async def of(cls, journal: Journal, store: str) -> Self:
        stored = await journal.last_scan(store) or {}
        given: Json = {name: stored[name] for name in cls._fields if name in stored}
        if given.get("loss"):
            given["loss"] = Loss(*given["loss"])
        return cls(**given)

    def to_json(self) -> Json:
        return self._asdict() | {"loss": self.loss and [*self.loss]}


def basis(store: Store, view: View) -> str:
    """Changes whenever a scan might see other items than the last, or other revisions of them."""
    policy, history = store.policy, store.settings.history
    assert policy and policy.pack.scan and history
    reach = [history.include or policy.pack.scan.include, policy.pack.scan.skip, history.watch]
    return records.basis(policy, view.generation) + digest(reach, 4)


async def newest_revisions(journal: Journal, store: str) -> dict[str, str]:
    """By slot, the revision of each item that is last known to be present, and is kept."""
    batches = journal.kept(store, newest=True, bodies=False)
    return {each.slot: each.revision async for batch in batches for each in batch}


async def unkept(ledger: Ledger, store: str) -> tuple[list[str], list[int]]:
    """The keys of the items that are last known to be present, and were too large to keep.

    Only the journal has those. So this also returns the marks that spare the next call most of it:
    the milliseconds to read again, of which the last stands for all that follow.
    """
    *moments, rest = (await LastScan.of(ledger, store)).marks
    end = await ledger.rows(f"{store}:writes", (0, 0), (2**47, 0), 1, True)
    through = end[0].position[0] if end else 0
    seen = {
        key: (stored_slot(key), revision, at)
        for period in (*((each, each) for each in moments), (rest, Query.until))
        async for key, revision, at in _seen_too_large(ledger, store, *period)
    }
    keys, found = [*seen], []
    for start in range(0, len(keys), _SLOTS):
        wanted = [seen[key][:2] for key in keys[start : start + _SLOTS]]
        known = (await ledger.view(store, [name for name, _ in wanted])).records
        bodies = await ledger.packed(store, wanted)  # It may have been only the one before.
        for key, (name, revision), body in zip(keys[start:], wanted, bodies, strict=False):
            if not body and name in known and known[name].revision in (revision, None):
                found.append(key)
    return found, sorted({through, *(min(seen[key][2], through) for key in found)})[:_MOST_MARKS]


async def _seen_too_large(
    journal: Journal, store: str, since: int, until: int = Query.until
) -> AsyncIterator[tuple[str, str, int]]:
    """Oldest first, the key and revision of each item that an entry could not keep, and when."""
    query = Query(store, since=since, until=until, having="notKept", lane="writes")
    async for entry in Reader(journal, query).entries():
        for key in entry["notKept"]:
            if revision := entry.get("after", {}).get(key):
                yield key, revision, parse_time(entry["time"])


async def _not_back(journal: Journal, store: str, vanished: set[str], since: int) -> int:
    large = [stored_slot(key) async for key, *_ in _seen_too_large(journal, store, since)]
    return len(vanished.difference(await newest_revisions(journal, store), large))


async def still_lost(journal: Journal, store: str, loss: Loss) -> Loss | None:
    """The loss as it stands, unless most of its items have been brought back."""
    since = parse_time(loss.at) + 1
    vanished = {name for _, slots in await _vanishings(journal, store, since) for name in slots}
    lost = min(await _not_back(journal, store, vanished, since), loss.had)
    return loss._replace(lost=lost) if lost * 2 > loss.had else None


async def new_loss(journal: Journal, store: str, earlier: str | None, items: int) -> Loss | None:
    """After a scan that found deletions, and `items` left. The one before began at `earlier`.

    Writes may have come across the first deletions, and `rm -r` may span several scans.
    """
    scanned = parse_time(earlier) if earlier else int(time.time() * 1000)
    first, vanished = None, set[str]()
    for at, slots in reversed(await _vanishings(journal, store, scanned - _LOOK_BACK_MS)):
        if at < min(scanned, first or scanned) - _ONE_LOSS_MS:
            break
        first = at
        vanished.update(slots)
    lost = await _not_back(journal, store, vanished, first or scanned)
    return Loss(timestamp(first - 1), lost, lost + items) if first and lost > items else None


async def _vanishings(journal: Journal, store: str, since: int) -> list[tuple[int, list[str]]]:
    """Oldest first, each time at which items were found to have gone, and their slots."""
    found = []
    for event in (Event.DRIFT, Event.BASELINE):
        async for entry in Reader(journal, Query(store, outcome=event, since=since)).entries():
            if gone := [stored_slot(key) for key, now in entry["after"].items() if now is None]:
                found.append((parse_time(entry["time"]), gone))
    return sorted(found)
