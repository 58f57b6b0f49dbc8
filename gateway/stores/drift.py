"""Drift, as a write or a scan finds it and puts it on record."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from gateway.ledger.base import Closing, View, new_id
from gateway.ledger.journal import timestamp
from gateway.ledger.rows import Entry, Revisions, slot
from gateway.policy.outcome import Event
from gateway.policy.snapshot import OUTSIDER, Author, Item, Snapshot
from gateway.stores import records
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.state import LastScan, basis
from gateway.stores.store import Store


async def find(store: Store, view: View, found: Snapshot) -> tuple[Snapshot, Revisions]:
    """As `records.attributed`. An item that has appeared since the last scan has drifted too."""
    assert store.policy
    found, drifted = records.attributed(store.policy, view, found)
    history, scan = store.settings.history, store.policy.pack.scan
    if not history or not history.scan or not scan:
        return found, drifted
    new = [item for item in found.items() if item.present and slot(item.key) not in view.records]
    if new and (await LastScan.of(store.ledger, store.name)).basis == basis(store, view):
        reach, pack = Reach(history, scan), store.policy.pack
        kinds = [kind.lookup for page in scan.pages for kind in page.items]
        listed = [store.policy.lookups[name] if name else pack.lookup for name in kinds]
        # A record goes with its entry, but the newest version stays.
        kept = await store.ledger.packed(store.name, [(slot(i.key), i.revision or "") for i in new])
        for item, body in zip(new, kept, strict=True):
            seen = item.address and item.address.lookup in listed and reach.takes(item.key)
            if seen and not body and item.size <= history.item:
                drifted[item.key] = None
    return found, drifted


def closings(
    store: Store, view: View, items: Iterable[Item], before: Revisions, trace_id: str | None = None
) -> Iterator[Closing]:
    """One for each author that the gateway can name, and one for all the rest."""
    by_author: dict[tuple[str | None, str | None, str | None], list[Item]] = {}
    for item in {each.key: each for each in items if each.key in before}.values():
        named = store.commons.author_of(store.name, item)
        by_author.setdefault(named or (None, None, None), []).append(item)
    for (principal, chat, tool), own in by_author.items():
        author = Author(principal, timestamp(time.time() * 1000)) if principal else OUTSIDER
        entry = Entry(
            *(new_id(), store.name, principal, tool, Event.DRIFT, []),
            trace_id=trace_id,
            before={item.key: before[item.key] for item in own},
            chat=chat,
        )
        yield closing(store, view, entry, [replace(item, author=author) for item in own])
        store.meters.drift.inc(len(own))


def closing(store: Store, view: View, entry: Entry, items: list[Item]) -> Closing:
    """The entry, with these items as they have been found."""
    assert store.policy
    entry = replace(
        entry,
        keys=[item.key for item in items],
        after={item.key: item.revision for item in items},
        not_kept=records.too_large_to_keep(store, items),
    )
    known = records.records(store.policy, view.generation, entry.id, items)
    return Closing(entry, records=known, versions=records.versions(store, items))
