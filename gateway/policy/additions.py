"""Tests content rules against what a write adds, so that it may keep or remove a stored secret."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from gateway.policy.change import Change
from gateway.policy.content import Match, Matcher, comparable, matches, texts_in
from gateway.policy.plan import Plan
from gateway.policy.rules import Policy, check_content, content_refusal
from gateway.policy.snapshot import Snapshot

_MOST_SEARCHES = 100  # of a whole item, for passages that are only part of one of its lines


def screen(policy: Policy, plan: Plan, on_record: Collection[str] = ()) -> None:
    """Refuse, before any lock, a match that the items' content could not excuse.

    The call's keys go into the journal, so only those that are `on_record` there already may match.
    """
    rules = policy.terms.content_rules
    if match := next(matches(rules, plan.arguments), None):
        if not _may_quote(policy, plan):
            raise content_refusal(match)
        check_content(rules, {k: each for k, each in plan.targets.items() if k not in on_record})
    else:
        plan.cleared = plan.arguments


def check_call(policy: Policy, plan: Plan, found: Snapshot, sent: Any) -> None:
    """Raises Refusal if `sent`, which is all or part of this call, adds a match."""
    rules = policy.terms.content_rules
    if not rules or sent is plan.cleared or not (new := Counter(matches(rules, sent))):
        return
    if _may_quote(policy, plan):
        new -= _as_keys(rules, plan, found, new)
        new -= _quoted(rules, plan, found, new)
    _refuse(new)


def check_contents(policy: Policy, now: Any, wanted: Any) -> None:
    """Raises Refusal if `wanted` has a match that the item does not have now."""
    rules = policy.terms.content_rules
    if new := Counter(matches(rules, wanted)):
        _refuse(new - Counter(matches(rules, now)))


def _refuse(new: Iterable[Match]) -> None:
    for match in new:
        raise content_refusal(match)


def _may_quote(policy: Policy, plan: Plan) -> bool:
    """To a caller that may not read, an excuse would tell what the item holds."""
    changes_content = plan.rule.kind in ("correct", "upsert", "native")
    readable = plan.lookup and plan.targets and policy.may_read(plan.principal)
    return bool(changes_content and readable)


def _as_keys(
    rules: Sequence[Matcher], plan: Plan, found: Snapshot, new: Counter[Match]
) -> Counter[Match]:
    """A call may name an item that exists, once, though its key has a match."""
    allowed: Counter[Match] = Counter()
    for key, item in found.named.items():
        if item.present and any(matches(rules, key)):
            name = comparable(key.encode(errors="replace"))
            for passage in {match.passage for match in new if name in match.passage}:
                if not any(matches(rules, passage.replace(name, b"").decode(errors="replace"))):
                    allowed.update({match for match in new if match.passage == passage})
                    break
    return allowed


def _quoted(
    rules: Sequence[Matcher], plan: Plan, found: Snapshot, new: Counter[Match]
) -> Counter[Match]:
    """How often the call may have each match."""
    change, items = Change(plan, found), found.named.values()
    allowed: Counter[Match] = Counter()
    if not any(map(change.is_patch, items)):  # It is not known to which item each text goes.
        for item in items:
            new = new & _held(rules, item.content, new)
        return new if items else allowed
    for item in items:
        for part in change.parts_of(item):
            removed = Counter(matches(rules, part.removes))
            removed &= _held(rules, item.content, removed)
            allowed += removed + (removed & Counter(matches(rules, part.adds)))
    return allowed


def _held(rules: Sequence[Matcher], content: Any, sought: Counter[Match]) -> Counter[Match]:
    held = Counter(matches(rules, content) if sought else ())
    if others := [match for match in sought if match not in held][:_MOST_SEARCHES]:
        text = comparable(b"\0".join(texts_in(content)))
        held.update(match for match in others if match.passage in text)
    return held
