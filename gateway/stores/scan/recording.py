"""Puts on record how items differ from what the ledger knows. It does so under their locks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

from gateway.ledger.base import Lock, View, new_id
from gateway.ledger.rows import Entry, Revisions, slot
from gateway.policy.outcome import Event
from gateway.policy.snapshot import Item, Snapshot
from gateway.stores import drift, records
from gateway.stores.scan.reading import ScanFailed, holding, read
from gateway.stores.store import Store

_BATCH = 500  # items under one lock, and in one entry
_BATCH_BYTES = 2**21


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
        assert store.policy
        found = Snapshot({item.key: item for item in items})
        found, drifted = records.attributed(store.policy, view, found)
        first, before = await self._without_proof(found, drifted, view)
        closings = drift.closings(store, view, found.items(), drifted)
        if first:
            entry = Entry(new_id(), store.name, None, None, Event.BASELINE, [], before=before)
            closings = chain([drift.closing(store, view, entry, first)], closings)
        for closing in closings:
            if not await store.ledger.append(store.name, closing, lock):
                raise ScanFailed("it lost its lock")
            if self.entries is not None:
                self.entries.append(closing.entry)
        self.counts.update("baseline" if item.present else "removed" for item in first)
        for key, was in drifted.items():
            gone = found.named[key].absent
            self.counts["removed" if gone else "changed" if was else "added"] += 1

    async def _without_proof(
        self, found: Snapshot, drifted: Revisions, view: View
    ) -> tuple[list[Item], Revisions]:
        """Judge the items that no record shows to have drifted, and add to `drifted`.

        Returns those that belong in a baseline, and what any of them is known to have held.
        """
        policy, history = self.store.policy, self.store.settings.history
        assert policy and history
        basis, first, unkept = records.basis(policy, view.generation), [], []
        before: Revisions = {}
        for key, item in found.named.items():
            record, newest = view.records.get(slot(key)), self.newest.get(slot(key))
            keepable = item.present and item.size <= history.item
            if record and record.basis == basis and record.revision is not None:
                if keepable and newest != item.revision and key not in drifted:
                    unkept.append(item)
            elif record and record.basis == basis:  # A write could not be read back.
                first.append(item)
            elif self.settled and (keepable or newest):
                if newest != item.revision:
                    drifted[key] = newest
            elif item.present or newest:
                first.append(item)
                before |= {key: newest} if newest else {}
        if unkept:  # `newest` lacks what was committed after it was read, also under an older tick.
            wanted = [(slot(item.key), item.revision or "") for item in unkept]
            bodies = await self.store.ledger.packed(self.store.name, wanted)
            for item in (each for each, body in zip(unkept, bodies, strict=True) if not body):
                first.append(item)
                before[item.key] = item.revision
        return first, before
