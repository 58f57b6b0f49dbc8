"""Whether a write may be sent, given what its targets hold; and what came of it."""

from dataclasses import dataclass
from typing import Any

from gateway.policy.access import Right
from gateway.policy.expression import ExpressionError
from gateway.policy.plan import RIGHTS, Plan, Policy
from gateway.policy.revision import marked
from gateway.wire.jsontext import Json


@dataclass(slots=True)
class Item:
    """One target as it was found."""

    key: str  # canonical
    exists: bool
    gone: bool  # known not to exist. Without a lookup, a key that the ledger never saw is neither.
    revision: str | None
    content: Any = None
    looked_up: bool = True
    writer: str | None = None
    written_at: str | None = None
    drifted: bool = False
    successor: str | None = None


# By key as the call spells it.
Items = dict[str, Item]


@dataclass(frozen=True, slots=True)
class Objection:
    reason: str  # a conflict's reason, or "precondition_required"
    items: list[Item]


def contents(items: Items) -> Json:
    """The `before` or `after` of an expression: under each spelling, and the canonical key."""
    found = [(spelled, item) for spelled, item in items.items() if item.exists and item.looked_up]
    return {key: item.content for spelled, item in found for key in (spelled, item.key)}


def authorize(policy: Policy, plan: Plan, before: Items) -> None:
    """Check access to each canonical key, now that it is known whether it exists."""
    kind = plan.rule.kind
    for item in before.values():
        right: Right = "correct" if kind == "upsert" and item.exists else RIGHTS[kind][0]
        if not policy.access.grant(plan.principal, right, item.key):
            raise policy.denial(plan.principal, right, item.key)


def objection(plan: Plan, before: Items) -> Objection | None:
    """The precondition that the write fails, if any. A conflict goes before a missing revision."""
    failing: dict[str, list[Item]] = {}
    for item in before.values():
        if reason := _reason(plan, item):
            failing.setdefault(reason, []).append(item)
    for reason in ("superseded", "exists", "deleted", "stale", "precondition_required"):
        if reason in failing:
            return Objection(reason, failing[reason])
    # A revision of some other item proves nothing, and its caller believes that it does.
    checkable = plan.if_match and before and plan.rule.kind != "create"
    if checkable and not any(plan.if_match.names(item.key) for item in before.values()):
        return Objection("precondition_required", list(before.values()))
    if plan.rule.require and not plan.rule.require(plan.scope()):
        return Objection("precondition_required", [])
    return None


def _reason(plan: Plan, item: Item) -> str | None:
    kind = plan.rule.kind
    if kind == "create":
        return "exists" if item.exists else None
    if item.successor is not None and "correct" in RIGHTS[kind]:
        return "superseded"
    if plan.if_match.matching(item.revision):
        return None
    if plan.if_match.names(item.key):
        return "deleted" if item.gone else "stale"
    if kind == "correct" or (kind == "upsert" and item.exists):
        return "precondition_required"
    return "deleted" if kind == "supersede" and item.gone else None


def blind_retry(plan: Plan, before: Items) -> list[Item]:
    """The items whose only proof is the revision given when this same call was refused."""
    return [
        item
        for item in before.values()
        if (tokens := plan.if_match.matching(item.revision))
        and item.revision not in tokens
        and set(tokens) == {marked(item.revision or "", plan.signature())}
    ]


def backend_verdict(plan: Plan, result: Json) -> str | None:
    """`conflict` or `failed` if the backend refused the write, None if it acknowledged it."""
    scope, rule = plan.scope(result), plan.rule
    try:
        if rule.conflict and rule.conflict(scope):
            return "conflict"
    except ExpressionError:
        if not result.get("isError"):  # An error often lacks the fields that a pack reads.
            raise
    return "failed" if result.get("isError") or (rule.failed and rule.failed(scope)) else None


def read_back_verdict(plan: Plan, result: Json, before: Items, after: Items) -> str:
    """The outcome of an acknowledged write. `after` also has the keys that it created."""
    if any(not item.exists for key, item in after.items() if key not in before):
        return "not_applied"
    changed = any(
        key not in before or before[key].revision != item.revision for key, item in after.items()
    )
    if plan.rule.expect is None:  # Nothing tells a write that was dropped from one not needed.
        return "applied" if changed else "unverified"
    if not plan.rule.expect(plan.scope(result, before=contents(before), after=contents(after))):
        return "not_applied"
    return "applied" if changed else "unchanged"


def earned(plan: Plan, before: Items, after: Items) -> list[Json]:
    """Each item written, with its revision if the writer made it or held the previous one."""
    shown = []
    for key, item in after.items():
        old = before.get(key)
        new = old is None or old.gone or (not old.exists and plan.rule.kind in ("create", "upsert"))
        facts = {"key": item.key}
        if (
            item.revision
            and not item.gone
            and (new or (old and plan.if_match.matching(old.revision)))
        ):
            facts["revision"] = item.revision
        if item.successor is not None:
            facts["successor"] = item.successor
        shown.append(facts)
    return shown
