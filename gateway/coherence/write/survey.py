"""All that a decision needs, gathered under the lock from the server and the ledger."""

import asyncio

from gateway.coherence.oversight import review
from gateway.coherence.write.group import Group, for_each
from gateway.coherence.write.lease import Lease
from gateway.coherence.write.member import Member
from gateway.coherence.write.progress import Survey
from gateway.coherence.write.request import Write
from gateway.ledger.base import Closing, Journal, View
from gateway.ledger.rows import slot
from gateway.policy.origin import Approved
from gateway.policy.plan import Plan
from gateway.policy.presented import Presented
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Snapshot
from gateway.stores import drift, earlier_copies, notes, records, recovery
from gateway.stores.lookup import look_up, look_up_each
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace

_Found = tuple[Snapshot, bool]  # as `look_before` gives it


async def survey(group: Group, lease: Lease) -> dict[Member, Survey]:
    """A member whose items cannot be read is refused alone. Raises Refusal or LedgerDown."""
    store = group.store
    with group.trace.step("lookup"):
        found = await _look(group, group.members)
        # For those who came meanwhile, one more lookup costs less than a group of their own.
        if latecomers := group.gather():
            found |= await _look(group, latecomers)
        group.describe()
        views = await _views(store, found)
        orphans = next(iter(views.values())).orphans if views else []
        if orphans and await recovery.close_under(store, lease.lock, orphans, group.trace):
            # One may have landed as its child was being stopped.
            found = await _look(group, group.members)
            views = await _views(store, found)
    if not found:
        return {}
    child = await store.child()
    surveys: dict[Member, Survey] = {}
    drifts: list[Closing] = []
    on_record: set[str] = set()  # the keys in `drifts`

    async def step(member: Member, view: View) -> None:
        write, (items, wholesale) = member.write, found[member]
        if write.idempotency:
            write.idempotency.check(view.binding, final=True)
        if write.plan.lookup:
            items, drifted = await drift.find(store, view, items)
            if drifted := {key: old for key, old in drifted.items() if key not in on_record}:
                trace_id = write.call.trace.id
                drifts.extend(drift.closings(store, view, items.items(), drifted, trace_id))
                on_record.update(drifted)
        else:
            keys = write.plan.targets
            items = Snapshot({key: records.counted(write.policy, view, key) for key in keys})
        presented, hides = await _presented(write, view, items)
        surveys[member] = Survey(items, presented, view, hides, child, wholesale)

    await for_each(views.items(), step)
    if drifts:
        await asyncio.gather(*map(lease.append, drifts))
    return surveys


async def _look(group: Group, members: list[Member]) -> dict[Member, _Found]:
    """The members' items, by as few calls as their lookups allow."""
    store, members = group.store, [each for each in members if not each.answer.done()]
    found: dict[Member, _Found] = {}

    async def step(member: Member, items: Snapshot | Refusal | None) -> None:
        plan = member.write.plan
        if isinstance(items, Refusal):
            raise items
        # Another's damaged item may have hidden this one, which changes what its writer is told.
        hidden = items and not plan.origin.by_operator and any(i.hidden for i in items.items())
        if items is None or hidden:
            found[member] = await look_before(store, plan, group.trace)
        else:
            found[member] = items, plan.wholesale

    together: list[Snapshot | Refusal | None] = [None] * len(members)
    if len(members) > 1:
        wanted = [each.write.plan.addresses() for each in members]
        together[:] = await look_up_each(
            store, wanted, group.trace, members[0].write.plan.rule.takes
        )
    await for_each(zip(members, together, strict=True), step)
    return found


async def look_before(store: Store, plan: Plan, trace: Trace) -> tuple[Snapshot, bool]:
    """A write's items, and whether it may change others too. Raises Refusal.

    What it takes with it may stay unknown, unless the store must keep that or count it.
    """
    try:
        return await look_up(store, plan.addresses(), trace, plan.rule.takes), plan.wholesale
    except Refusal:
        if not plan.rule.takes or store.settings.history or store.settings.rate_limits.count_items:
            raise
    return await look_up(store, plan.addresses(), trace), True


async def with_bases(
    store: Store, journal: Journal, found: Snapshot, presented: Presented
) -> Presented:
    if not store.settings.history or not (stale := presented.stale(found)):
        return presented
    kept = await journal.versions(store.name, stale)
    return presented.with_bases({each.key: each.content for each in kept if each})


async def _presented(
    write: Write, view: View, found: Snapshot
) -> tuple[Presented, dict[str, list[str]]]:
    """What the writer has seen; and, in observe mode, what `notes.hidden` gives."""
    store, noted, hides = write.store, notes.held(view, found) if write.reader else None, {}
    if noted is not None and not write.policy.terms.enforced:
        noted = notes.as_if_enforced(noted, found, hides := await notes.hidden(store, found))
    if isinstance(write.plan.origin, Approved):
        noted = review.notes_of(write.plan.origin)
    presented = Presented.of(write.plan, found, noted)
    if write.call.earlier:
        presented = await earlier_copies.heed(store, write.call, write.plan, found, presented)
    if presented.tokens:
        presented = await with_bases(store, store.ledger, found, presented)
    if presented.bases and write.reader:
        presented = await store.glimpses.heed(write.reader, found, presented)
    return presented, hides


async def _views(store: Store, found: dict[Member, _Found]) -> dict[Member, View]:
    """One view serves all members that have no idempotency key and no notes."""
    slots: dict[tuple[str | None, str | None], list[str]] = {}
    asked = []
    for member, (items, _) in found.items():
        write = member.write
        asked.append(own := (write.idempotency.name if write.idempotency else None, write.reader))
        wanted = slots.setdefault(own, [notes.UNREAD] if write.reader else [])
        wanted += map(slot, items.canonical_keys() or write.plan.targets)
    asking = [
        store.ledger.view(store.name, wanted, binding, reader=reader)
        for (binding, reader), wanted in slots.items()
    ]
    answers = [await asking[0]] if len(asking) == 1 else await asyncio.gather(*asking)
    views = dict(zip(slots, answers, strict=True))
    return {member: views[own] for member, own in zip(found, asked, strict=True)}
