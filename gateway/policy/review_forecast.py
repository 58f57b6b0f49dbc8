"""What a write's items would hold afterwards, as far as its rule says. It is shown to reviewers.

Only the server can say for certain, so no decision rests on this.
"""

from contextlib import suppress
from typing import Any

from gateway.cel.expression import ExpressionError
from gateway.packs.lookup import targets_of
from gateway.policy.plan import Plan
from gateway.policy.snapshot import Snapshot
from gateway.wire.jsontext import Json

_MOST_PARTS = 10_000


def forecast(plan: Plan, found: Snapshot) -> Json:
    """Return the content by key, with None for an absent item. One not foreseen is left out."""
    after: Json = dict.fromkeys(item.key for item in found.taken.values())
    with suppress(ExpressionError):
        after |= _named(plan, found)
    return after


def _named(plan: Plan, found: Snapshot) -> Json:
    merge, named = plan.rule.merge, found.named
    if merge and merge.text and len(named) == 1 and merge.text in plan.arguments:
        [item], text = named.values(), merge.given(plan.arguments)
        return {item.key: (item.content or {}) | {merge.field: text} if merge.field else text}
    if merge and merge.parts:
        return _patched(targets_of(merge.parts, plan.scope(), _MOST_PARTS), found)
    listed = plan.arguments.get(merge.batch) if merge and merge.batch else None
    if isinstance(listed, list) and len(listed) == len(named):
        return {item.key: each for item, each in zip(named.values(), listed, strict=True)}
    if (expect := plan.rule.expect) and (before := found.contents()):
        deletes = expect(plan.scope(before=before, after={}))
        if deletes and not expect(plan.scope(before=before, after=before)):
            return dict.fromkeys(item.key for item in named.values())
    return {}


def _patched(parts: list[Json], found: Snapshot) -> Json:
    after = {item.key: item.content for item in found.named.values() if item.has_content}
    touched = set()
    for part in parts:
        if not (item := found.named.get(part["key"])) or item.key not in after:
            continue
        content, field = after.pop(item.key), part.get("field")
        place = content.get(field) if field and isinstance(content, dict) else content
        place = _applied(place, part.get("removes", []), part.get("adds", []))
        if place is not None:
            after[item.key] = content | {field: place} if field else place
            touched.add(item.key)
    return {key: content for key, content in after.items() if key in touched}


def _applied(place: Any, removes: list[Any], adds: list[Any]) -> Any:
    """None if the part does not say what comes of this list or text."""
    if isinstance(place, list):
        kept = [each for each in place if each not in removes]
        return kept + [each for each in adds if each not in kept]
    if not all(isinstance(each, str) for each in (place, *removes, *adds)):
        return None
    if not removes:  # A rule does not say where in the text an insertion goes.
        return "\n".join([place.removesuffix("\n"), *adds]).removesuffix("\n") + "\n"
    if adds and len(adds) != len(removes):
        return None
    for old, new in zip(removes, adds or [""] * len(removes), strict=True):
        if place.count(old) != 1:
            return None
        place = place.replace(old, new)
    return place
