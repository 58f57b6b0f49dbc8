"""All that a decision needs, gathered under the write's lock from the server and the ledger."""

from typing import NamedTuple

from gateway.coherence.write.lease import Lease
from gateway.coherence.write.request import Write
from gateway.ledger.base import Closing, Journal, View, new_id
from gateway.ledger.rows import Entry, slot
from gateway.policy.outcome import Event
from gateway.policy.plan import Plan
from gateway.policy.presented import Presented
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Snapshot
from gateway.stores import notes, records, recovery
from gateway.stores.lookup import look_up
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace


class Survey(NamedTuple):
    found: Snapshot
    presented: Presented
    view: View
    hides: dict[str, list[str]]  # see notes.hidden
    child: str | None
    wholesale: bool  # The write may change items that were not found.


async def survey(write: Write, lease: Lease) -> Survey:
    store, policy, plan, trace = write.store, write.policy, write.plan, write.call.trace
    with trace.step("lookup"):
        found, wholesale = await look_before(store, plan, trace)
        view = await _view(write, found)
        if view.orphans and await recovery.close_under(store, lease.lock, view.orphans, trace):
            # One may have landed as its child was being stopped.
            found, wholesale = await look_before(store, plan, trace)
            view = await _view(write, found)
    if write.idempotency:
        write.idempotency.check(view.binding, final=True)
    if plan.lookup:
        found, drifted = records.attributed(policy, view, found)
        if drifted:
            await _record_drift(write, lease, view, found, drifted)
    else:
        found = Snapshot({key: records.counted(policy, view, key) for key in plan.targets})

    noted = notes.held(view, found) if write.reader else None
    hides = {}
    if noted is not None and not policy.terms.enforced:
        noted = notes.as_if_enforced(noted, found, hides := await notes.hidden(store, found))
    presented = Presented.of(plan, found, noted)
    if presented.tokens:
        presented = await with_bases(store, store.ledger, found, presented)
    return Survey(found, presented, view, hides, await store.child(), wholesale)


async def look_before(store: Store, plan: Plan, trace: Trace) -> tuple[Snapshot, bool]:
    """A write's items, and whether it may change others too. Raises Refusal.

    What it takes with it may stay unknown, unless the store must keep that or count it.
    """
    try:
        return await look_up(store, plan.addresses(), trace, plan.rule.takes), plan.wholesale
    except Refusal:
        if not plan.rule.takes or store.settings.history or store.settings.rate_limits.items:
            raise
    return await look_up(store, plan.addresses(), trace), True


async def with_bases(
    store: Store, journal: Journal, found: Snapshot, presented: Presented
) -> Presented:
    if not store.settings.history or not (stale := presented.stale(found)):
        return presented
    kept = await journal.versions(store.name, stale)
    return presented.with_bases({each.key: each.content for each in kept if each})


async def _view(write: Write, found: Snapshot) -> View:
    slots = [*map(slot, found.canonical_keys() or write.plan.targets)]
    if write.reader:
        slots.append(notes.UNREAD)
    binding = write.idempotency.name if write.idempotency else None
    return await write.store.ledger.view(write.store.name, slots, binding, reader=write.reader)


async def _record_drift(
    write: Write, lease: Lease, view: View, found: Snapshot, drifted: dict[str, str | None]
) -> None:
    store, items = write.store, {item.key: item for item in found.items() if item.key in drifted}
    entry = Entry(
        *(new_id(), store.name, None, None, Event.DRIFT, list(drifted)),
        trace_id=write.call.trace.id,
        before=drifted,
        after=Snapshot(items).revisions(),
        not_kept=records.too_large_to_keep(store, items.values()),
    )
    known = records.records(write.policy, view.generation, entry.id, items.values())
    await lease.append(
        Closing(entry, records=known, versions=records.versions(store, items.values()))
    )
    store.meters.drift.inc(len(items))
