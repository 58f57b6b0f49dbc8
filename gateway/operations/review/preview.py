"""What approving a held write would do now. Nothing is sent, and the hold stays."""

import asyncio
from typing import Any

from gateway.cel.expression import ExpressionError
from gateway.coherence import tools
from gateway.coherence.oversight import review
from gateway.coherence.oversight.holds import Body
from gateway.coherence.write.survey import look_before, with_bases
from gateway.ledger.rows import slot
from gateway.merge.diff import changes
from gateway.operations.history.present import served
from gateway.operations.review import queue
from gateway.operations.review.approval import for_reviewer
from gateway.operations.review.held_call import planned
from gateway.policy.decision import Send, decide
from gateway.policy.origin import Approved
from gateway.policy.plan import Plan
from gateway.policy.presented import Presented
from gateway.policy.report import Refusal
from gateway.policy.review_forecast import forecast
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Item, Snapshot
from gateway.stores import records
from gateway.stores.runtime import Runtime
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.wire.jsontext import Json


async def preview(runtime: Runtime, hold_id: str) -> Json:
    """Return the hold, its call, what would come of it, and each item. Raises Failure."""
    hold = await queue.find(runtime, hold_id)
    body, plan, found = Body(**hold.body or {}), None, Snapshot()
    async with served(runtime, hold.store) as store:
        try:
            policy, _, plan = await planned(store, runtime.config.settings.auth, hold, "", _never)
            found = await _found(store, policy, plan)
            send = await _decided(store, policy, plan, found)
            plan, found = send.plan, send.before
            fate = {"would": "merge" if send.merged else "apply", "message": ""}
        except Refusal as refusal:
            fate = {"would": refusal.report.outcome, "message": for_reviewer(refusal.report)}
        items = await _items(store, plan, found, body) if plan else []
    unnamed = bool(plan and (plan.wholesale or not plan.rule.keys))
    call = {"arguments": body.arguments, "items": items, "unnamed": unnamed}
    return queue.described(hold) | fate | call


async def _never() -> None:
    raise AssertionError("a preview claims no hold")


async def _found(store: Store, policy: Policy, plan: Plan) -> Snapshot:
    found, _ = await look_before(store, plan, Trace())
    view = await store.ledger.view(store.name, [*map(slot, found.canonical_keys() or plan.targets)])
    if plan.lookup:
        return records.attributed(policy, view, found)[0]
    return Snapshot({key: records.counted(policy, view, key) for key in plan.targets})


async def _decided(store: Store, policy: Policy, plan: Plan, found: Snapshot) -> Send:
    """The write path's own decision. Raises Refusal."""
    assert isinstance(plan.origin, Approved)
    presented = Presented.of(plan, found, review.notes_of(plan.origin))
    presented = await with_bases(store, store.ledger, found, presented)
    try:
        decided = await asyncio.to_thread(decide, policy, plan, found, presented)
    except ExpressionError as error:
        raise tools.undecidable(store, error) from None
    if isinstance(decided, Refusal):
        raise decided
    review.require_unchanged(policy, plan.origin, presented, decided)
    return decided


async def _items(store: Store, plan: Plan, found: Snapshot, body: Body) -> list[Json]:
    items = {item.key: item for item in found.items()}
    moved = {key for key, now in found.revisions().items() if body.seen.get(key) != now}
    wanted = [(key, revision) for key in moved if (revision := body.seen.get(key))]
    kept = await store.ledger.versions(store.name, wanted)
    then = {key: None for key in moved if not body.seen.get(key)}
    then |= {version.key: version.content for version in kept if version}

    def described() -> list[Json]:
        after = forecast(plan, found)
        return [
            {
                "key": key,
                "taken": key in found.taken,
                "changedSince": key in moved,
                "lastWriter": item.author and item.author.name,
                "since": _diff(item, then[key], item.content) if key in then else None,
                "changes": _diff(item, item.content, after[key]) if key in after else None,
                "content": None if key in after else item.content,
            }
            for key, item in items.items()
        ]

    return await asyncio.to_thread(described)


def _diff(item: Item, old: Any, new: Any) -> str | None:
    """None for an item of a pack that cannot read its content."""
    return changes(old, new, item.address.lookup.sets, 2) if item.address else None
