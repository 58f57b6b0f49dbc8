"""Puts on record how items differ from what the ledger knows. It does so under their locks."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gateway.ledger.base import Closing, Lock, View, new_id
from gateway.ledger.journal import timestamp
from gateway.ledger.rows import Entry, Revisions, slot
from gateway.policy.outcome import Event
from gateway.policy.snapshot import OUTSIDER, Author, Item, Snapshot
from gateway.stores import records
from gateway.stores.scan.reading import ScanFailed, holding, read
from gateway.stores.store import Store

_BATCH = 500  # items under one lock, and in one entry
_BATCH_BYTES = 2**21

Claim = tuple[str, str | None, str | None]  # the principal, chat and tool behind a drift


@dataclass
class Recorder:
    """Judges items that were read since `start` was taken, with or without a lock.

    A write since then has given its items a later tick, and those are read again under the lock.
    So no write through the gateway is ever taken for drift.
    """

    store: Store
    start: View
    newest: Mapping[str, str]  # by slot, the revision of each item's newest version
    settled: bool  # An earlier scan saw all that this one sees, so what is new has appeared since.
    counts: Counter[str] = field(default_factory=Counter)
    entries: list[Entry] | None = None  # collects those that it makes
    _waiting: list[Item] = field(default_factory=list)
    _bytes: int = 0

    async def add(self, item: Item) -> None:
        self._waiting.append(item)
        self._bytes += item.size
        if len(self._waiting) >= _BATCH or self._bytes > _BATCH_BYTES:
            await self.flush()

    async def flush(self) -> None:
        items, self._waiting, self._bytes = self._waiting, [], 0
        if not items:
            return
        store, slots = self.store, [slot(item.key) for item in items]
        lock = Lock(store.name, "store")
        if store.pack and store.pack.isolation == "key":
            lock = Lock(store.name, "keys", frozenset(slots))
        async with holding(store, lock):
            view = await store.ledger.view(store.name, slots)
            await self._record(await self._confirmed(items, view), view, lock)

    async def _confirmed(self, items: Sequence[Item], view: View) -> list[Item]:
        if view.generation != self.start.generation or any(o.wholesale for o in view.orphans):
            raise ScanFailed("a write to the whole store came between")
        # Whoever closes such a write reads its items, and records what they hold.
        unfinished = {key for intent in view.orphans for key in intent.entry.keys}
        sure, overtaken = [], {}
        for item in items:
            record = view.records.get(slot(item.key))
            if item.key in unfinished or not item.address:
                continue
            if not record or record.tick <= self.start.tick:
                sure.append(item)
            elif record.revision != (item.revision or ""):
                overtaken[item.key] = item.address
        again = (await read(self.store, overtaken)).items()
        return sure + [item for key, item in again if isinstance(item, Item) and item.key == key]

    async def _record(self, items: Sequence[Item], view: View, lock: Lock) -> None:
        store = self.store
        assert store.policy and store.settings.history
        found = Snapshot({item.key: item for item in items})
        found, drifted = records.attributed(store.policy, view, found)
        basis = records.basis(store.policy, view.generation)
        baseline: Revisions = {}  # what each of those was last known to hold, if that is known
        first = []
        for key, item in found.named.items():
            record, newest = view.records.get(slot(key)), self.newest.get(slot(key))
            proof = record if record and record.basis == basis else None
            kept = item.size <= store.settings.history.item
            if key in drifted:
                continue
            if proof and proof.revision is not None:
                if item.present and kept and newest != item.revision and self._untouched(view, key):
                    first.append(item)
                    baseline[key] = item.revision
            elif self.settled and not proof and (kept or newest):
                if newest != item.revision:
                    drifted[key] = newest
            elif item.present or newest:
                first.append(item)
                if newest and not proof:
                    baseline[key] = newest
        await self._append(Event.BASELINE, first, baseline, view, lock)
        by_author: dict[Claim | None, list[Item]] = {}
        for item in map(found.named.__getitem__, drifted):
            by_author.setdefault(store.commons.author_of(store.name, item), []).append(item)
        for claim, own in by_author.items():
            before = {item.key: drifted[item.key] for item in own}
            await self._append(Event.DRIFT, own, before, view, lock, claim)
        self.counts["baseline"] += sum(item.present for item in first)
        self.counts["removed"] += sum(item.absent for item in first)
        for key, was in drifted.items():
            gone = found.named[key].absent
            self.counts["removed" if gone else "changed" if was else "added"] += 1
        store.meters.drift.inc(len(drifted))

    def _untouched(self, view: View, key: str) -> bool:
        """Otherwise `newest` is out of date for it, and the write has kept its version."""
        return view.records[slot(key)].tick <= self.start.tick

    async def _append(
        self,
        event: Event,
        items: list[Item],
        before: Revisions,
        view: View,
        lock: Lock,
        claim: Claim | None = None,
    ) -> None:
        if not items:
            return
        store, (principal, chat, tool) = self.store, claim or (None, None, None)
        assert store.policy
        entry = Entry(
            *(new_id(), store.name, principal, tool, event, [item.key for item in items]),
            before=before,
            after={item.key: item.revision for item in items},
            not_kept=records.too_large_to_keep(store, items),
            chat=chat,
        )
        if event is Event.DRIFT:
            author = Author(principal, timestamp(time.time() * 1000)) if claim else OUTSIDER
            items = [item._replace(author=author) for item in items]
        known = records.records(store.policy, view.generation, entry.id, items)
        closing = Closing(entry, records=known, versions=records.versions(store, items))
        if not await store.ledger.append(store.name, closing, lock):
            raise ScanFailed("it lost its lock")
        if self.entries is not None:
            self.entries.append(entry)
