"""What the ledger remembers of a store's scans: when, how it went, and any mass loss."""

import time
from typing import NamedTuple, Self

from gateway.ledger.base import Journal, View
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


class LastScan(NamedTuple):
    at: str | None = None  # when the last scan that reached its end began
    first: str | None = None  # when the first of those ended
    basis: str | None = None  # see `basis`
    items: int = 0
    too_large: int = 0  # of those, the ones beyond `history.item`
    problem: str | None = None  # of the last scan that was tried
    loss: Loss | None = None
    left_out: int = 0  # items on record that are outside `history.include`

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


async def still_lost(journal: Journal, store: str, loss: Loss) -> Loss | None:
    """The loss as it stands, unless most of its items have been brought back."""
    since = parse_time(loss.at) + 1
    vanished = {name for _, slots in await _vanishings(journal, store, since) for name in slots}
    lost = min(len(vanished.difference(await newest_revisions(journal, store))), loss.had)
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
    lost = len(vanished.difference(await newest_revisions(journal, store)))
    return Loss(timestamp(first - 1), lost, lost + items) if first and lost > items else None


async def _vanishings(journal: Journal, store: str, since: int) -> list[tuple[int, list[str]]]:
    """Oldest first, each time at which items were found to have gone, and their slots."""
    found = []
    for event in (Event.DRIFT, Event.BASELINE):
        async for entry in Reader(journal, Query(store, outcome=event, since=since)).entries():
            if gone := [stored_slot(key) for key, now in entry["after"].items() if now is None]:
                found.append((parse_time(entry["time"]), gone))
    return sorted(found)
