"""Which writes are held for review: a store's rules, and what a write is taken to touch."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from gateway.model import Model
from gateway.policy.access import wildcard
from gateway.policy.plan import RIGHTS, Plan
from gateway.policy.snapshot import Item, Snapshot

WriteRight = Literal["add", "correct", "admin"]


class ReviewRule(Model):
    """A write is held if all that the rule has matches it."""

    who: Annotated[list[str], Field(min_length=1)] | None = None
    """Principals, `group:NAME`, `scope:NAME` or `*`."""
    rights: Annotated[list[WriteRight], Field(min_length=1)] | None = None
    """What the write does to an item. A delete is `correct`."""
    keys: Annotated[list[str], Field(min_length=1)] | None = None
    """The items. `*` is any text, `{principal}` the caller. Letter case is ignored."""
    items: Annotated[int, Field(ge=0)] | None = None
    """More than this many items in one call, with those that a delete takes along."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.model_dump(exclude_none=True):
            raise ValueError('give `who`, `rights`, `keys` or `items`; `who: ["*"]` holds all')
        return self


class _Touched(NamedTuple):
    """One item that a write may change."""

    rights: frozenset[str]
    spellings: tuple[str, ...] = ()  # With none, its key is not known, and may be any.


def holding_rule(rules: Sequence[ReviewRule], plan: Plan, items: Snapshot) -> int | None:
    """Return the index of the first rule that holds this write. What is not known matches."""
    touched = [*_touched(plan, items)]
    for index, rule in enumerate(rules):
        if rule.who and plan.principal.identities.isdisjoint(rule.who):
            continue
        if rule.items is not None and count(plan, items) <= rule.items and not plan.wholesale:
            continue
        if any(_matches(rule, each, plan.principal.name) for each in touched):
            return index
    return None


def count(plan: Plan, items: Snapshot) -> int:
    """Count the items that a write is known to touch."""
    return max(len(items.canonical_keys()), int(not plan.rule.keys))


def _touched(plan: Plan, items: Snapshot) -> Iterator[_Touched]:
    rule = plan.rule
    for spelled, item in items.named.items():
        # Where the server makes the keys, nobody knows a new item's until it is there.
        unknown = plan.lookup and plan.lookup.key and not item.present
        yield _Touched(_rights(plan, item), () if unknown else (item.key, spelled))
    for item in items.taken.values():
        yield _Touched(frozenset({"correct"}), (item.key,))
    if rule.kind == "bulk":
        yield _Touched(frozenset({"add", "correct", "admin"}))
    elif plan.wholesale:
        yield _Touched(frozenset({"correct"}))
    if rule.created:
        yield _Touched(frozenset({"add"}))
    if not rule.keys:
        yield _Touched(frozenset(RIGHTS[rule.kind]))


def _rights(plan: Plan, item: Item) -> frozenset[str]:
    """The right that the write needs for this item, and any other whose effect it may have."""
    rights: set[str] = {plan.right_for(item)}
    if item.absent:  # as the destination of a move is
        rights.add("add")
    elif not item.present:
        rights.update(RIGHTS[plan.rule.kind])
    return frozenset(rights)


def _matches(rule: ReviewRule, item: _Touched, caller: str) -> bool:
    if rule.rights and item.rights.isdisjoint(rule.rights):
        return False
    if not rule.keys or not item.spellings:
        return True
    patterns = (wildcard(_folded(each), _folded(caller)) for each in rule.keys)
    return any(matches(_folded(key)) for matches in patterns for key in item.spellings)


def _folded(text: str) -> str:
    """Many disks take two names for one file if they differ only in case or in composition."""
    return unicodedata.normalize("NFD", text).casefold()
