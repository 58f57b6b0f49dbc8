"""Gives an outcome to each write whose own gateway could not."""

import asyncio
import logging
from collections import deque
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from gateway.ledger.base import Closing, Ledger, LedgerDown, Lock, Turn, View
from gateway.ledger.rows import Entry, Intent, slot
from gateway.packs.lookup import Address
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.policy.rules import Policy
from gateway.policy.snapshot import OUTSIDER, Author, Item, Presence, Snapshot
from gateway.stores import records
from gateway.stores.idempotency import Idempotency
from gateway.stores.lookup import look_up_each
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream import children
from gateway.upstream.children import Life

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.25


async def sweep(store: Store) -> None:
    """Close the store's orphaned intents without waiting for a write to come across them."""
    trace = Trace()
    await end_doubts(store, trace)
    orphans = (await store.ledger.view(store.name, [])).orphans
    for group in _by_lock(orphans):
        if await store.acquire(lock := _lock_for(store, group), trace) is Turn.GRANTED:
            try:
                await close(store, group, trace)
            finally:
                store.ledger.release(lock)


def _by_lock(intents: list[Intent]) -> list[list[Intent]]:
    """The intents of one group have a lock, a pack and a child in common, and no item."""
    groups: dict[str, list[Intent]] = {}
    for intent in intents:
        groups.setdefault(intent.lock or intent.entry.id, []).append(intent)
    return [*groups.values()]


async def end_doubts(store: Store, trace: Trace) -> bool:
    """Close the intents that wait out their time for a contained child that is gone."""
    if not store.settings.contained:
        return False
    over = [
        intent
        for intent in (await store.ledger.view(store.name, [], in_flight=True)).in_flight
        if intent.entry.id not in store.gate.writes
        and intent.memory == store.gate.memory
        and intent.child
        and children.state(intent.child) is Life.GONE
    ]
    for group in _by_lock(over):  # Its own lock still keeps writers away.
        await asyncio.sleep(store.patience)
        await close(store, group, trace)
    return bool(over)


async def close_strays(ledger: Ledger, served: Collection[str]) -> None:
    """Close the orphans of stores that were renamed or removed while their gateway was down."""
    for intent in await ledger.strays(served):
        if intent.child and children.state(intent.child) is Life.ABANDONED:
            await children.stop(intent.child)
        # Nothing can look its items up, so nothing on record of its store proves anything now.
        generation = (await ledger.view(intent.entry.store, [])).generation
        closing = Closing(intent.entry, generation=records.after_loss(intent.entry.id, generation))
        await _conclude(ledger, intent, closing)


async def _conclude(ledger: Ledger, intent: Intent, closing: Closing) -> None:
    entry = intent.entry
    if intent.wholesale:
        closing.generation = records.after_wholesale(entry.id)
    if bound := intent.idempotency:
        closing.binding = Idempotency(*bound).ended(Report(Outcome.UNKNOWN, entry=entry.id))
    if await ledger.conclude(entry.store, closing):
        log.warning(
            "store %s: the write %s got no answer; closed as unknown", entry.store, entry.id
        )


def _lock_for(store: Store, group: list[Intent]) -> Lock:
    policy, intent = store.policy, group[0]
    same_keys = policy and policy.pack.isolation == "key" and policy.fingerprint == intent.pack
    if not same_keys or intent.wholesale or len(group) > 1:
        return Lock(store.name, "store")
    retries = (intent.idempotency or [])[:1]
    return Lock(store.name, "keys", frozenset([*map(slot, intent.entry.keys), *retries]))


async def close_under(store: Store, lock: Lock, orphans: list[Intent], trace: Trace) -> bool:
    """Close those that wrote to what `lock` covers. Returns whether there were any."""
    closed = False
    for group in _by_lock(orphans):
        theirs = _lock_for(store, group)
        if "store" in (lock.mode, theirs.mode) or not lock.keys.isdisjoint(theirs.keys):
            await close(store, group, trace)
            closed = True
    return closed


async def close(store: Store, group: list[Intent], trace: Trace) -> None:
    """Every writer of their keys does this first, so the first to finish read the truth."""
    child = group[0].child
    if child and children.state(child) in (Life.ALIVE, Life.ABANDONED):
        log.warning("store %s: stopping a server that may still be writing", store.name)
        await (store.upstream.stop_child if child == store.upstream.child else children.stop)(child)
        await asyncio.sleep(store.patience)
    closings = [Closing(intent.entry) for intent in group]
    if policy := store.policy:
        slots = [slot(key) for intent in group for key in intent.entry.keys]
        view = await store.ledger.view(store.name, slots)
        found = await _found(store, policy, group, trace)
        closings = [_closing(store, policy, view, *each) for each in zip(group, found, strict=True)]
    await asyncio.gather(*map(partial(_conclude, store.ledger), group, closings))


def _closing(store: Store, policy: Policy, view: View, intent: Intent, found: Snapshot) -> Closing:
    entry = intent.entry
    generation = records.after_wholesale(entry.id) if intent.wholesale else view.generation
    items = [*_attributed(policy, view, generation, entry, found).items()]
    return Closing(
        replace(
            entry,
            after=Snapshot({item.key: item for item in items}).revisions(),
            not_kept=records.too_large_to_keep(store, items) or entry.not_kept,
        ),
        records=records.records(policy, generation, entry.id, items),
        versions=records.versions(store, items),
    )


async def _found(store: Store, policy: Policy, group: list[Intent], trace: Trace) -> list[Snapshot]:
    found = [Snapshot({key: Item(key, Presence.UNKNOWN) for key in i.entry.keys}) for i in group]
    wanted = [_addresses(policy, i) if policy.fingerprint == i.pack else {} for i in group]
    if any(wanted):
        with suppress(Refusal):
            await store.list_tools()
            for at, items in enumerate(await look_up_each(store, wanted, trace)):
                if wanted[at] and isinstance(items, Snapshot):
                    found[at] = items
    return found


def _addresses(policy: Policy, intent: Intent) -> dict[str, Address]:
    if intent.lookups is None:  # as in format 1
        cases = policy.pack.tools.get(intent.entry.tool or "", [])[intent.case :]
        lookups = [cases[0].lookup or policy.pack.lookup if cases else None] * len(intent.targets)
    else:
        lookups = [policy.lookups.get(name) for name in intent.lookups]
    pairs = zip(lookups, intent.targets, strict=True)
    return {t["key"]: Address(lookup, t) for lookup, t in pairs if lookup} if all(lookups) else {}


def _attributed(
    policy: Policy, view: View, generation: str, entry: Entry, found: Snapshot
) -> Snapshot:
    """Whatever differs from what the write replaced is taken for its work."""
    named = {}
    for key, item in records.attributed(policy, view, found)[0].named.items():
        author = None if item.author == OUTSIDER else item.author
        if policy.counts_versions:
            revision = records.counted_revision(policy, generation, key, entry.id)
            existed = records.counted(policy, view, key).present
            presence = Presence.PRESENT if existed else Presence.UNKNOWN
            item = replace(item, revision=revision, presence=presence)
        if (item.revision or item.absent) and item.revision != (entry.before or {}).get(item.key):
            author = Author(entry.principal, entry.sent)
        named[key] = replace(item, author=author)
    return Snapshot(named)


async def persist(store: Store, closings: Sequence[Closing]) -> None:
    """Record outcomes once the ledger takes them, however late, unless there is one by then."""
    owed, left = store.commons.unrecorded, deque(closings)
    owed[store.name] += len(left)
    try:
        while left:
            try:
                await store.ledger.conclude(store.name, left[0])
                left.popleft()
                owed[store.name] -= 1
            except LedgerDown:
                await asyncio.sleep(_RETRY_SECONDS)
    finally:
        owed[store.name] -= len(left)
