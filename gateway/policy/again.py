"""What a write writes although it is there already, so that undoing the first write spares it."""

from contextlib import suppress

from gateway.cel.expression import ExpressionError
from gateway.merge.three_way import elements
from gateway.packs.lookup import targets_of
from gateway.policy.plan import Plan
from gateway.policy.snapshot import Snapshot


def written_again(plan: Plan, found: Snapshot) -> dict[str, list[int] | None] | None:
    """Return an entry's `again`, for the plan as it was asked for and the items before the write.

    A whole item is None. Elements go by number, counted through the lookup's `sets` in order,
    since the journal holds no content.
    """
    if plan.rule.kind == "create":
        return {item.key: None for item in found.named.values() if item.present} or None
    merge, sets = plan.rule.merge, plan.lookup.sets if plan.lookup else []
    if not (sets and merge and merge.parts):
        return None
    added: dict[str, set[tuple[str, bytes]]] = {}
    with suppress(ExpressionError):
        for part in targets_of(merge.parts, plan.scope(), 10_000):
            spelled = elements(part.get("adds", []))
            added.setdefault(part["key"], set()).update((part.get("field", ""), s) for s in spelled)
    again: dict[str, list[int] | None] = {}
    for key, adds in added.items():
        if (item := found.named.get(key)) and isinstance(item.content, dict):
            fields = [name for name in sets if isinstance(item.content.get(name), list)]
            held = ((name, each) for name in fields for each in elements(item.content[name]))
            if numbers := [number for number, each in enumerate(held) if each in adds]:
                again[item.key] = numbers
    return again or None
