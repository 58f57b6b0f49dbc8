"""Whether a write can go on top of others' changes, and as what. When in doubt, it cannot."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from gateway.cel.expression import ExpressionError
from gateway.merge.patch import Part
from gateway.merge.three_way import Collision, merge_text, only_added
from gateway.packs.lookup import targets_of
from gateway.packs.rewriting import Merge
from gateway.policy.plan import Plan
from gateway.policy.presented import Presented, Since
from gateway.policy.snapshot import Item, Snapshot

# Each costs a search of the whole text, under the lock. With more, a call counts as having no rule.
_MOST_PIECES = 200


class Change:
    """What a call does within its items, as far as its rule says."""

    def __init__(self, plan: Plan, found: Snapshot) -> None:
        self._plan, self._found = plan, found
        self._parts: dict[str, dict[object, Part]] | None = None

    def parts_of(self, item: Item) -> list[Part]:
        if self._parts is None:
            self._parts = self._named_parts()
        parts = [*self._parts.get(item.key, {}).values()]
        pieces = sum(len(p.removes) for p in parts if isinstance(p.within(item.content), str))
        return parts if pieces <= _MOST_PIECES else []

    def _named_parts(self) -> dict[str, dict[object, Part]]:
        """By key. Those of one sort in one place are joined, so that it is searched once."""
        merge, parts = self._plan.rule.merge, defaultdict[str, dict[object, Part]](dict)
        if not (merge and merge.parts):
            return parts
        with suppress(ExpressionError):  # as with no rule: every stale write is a conflict
            for each in targets_of(merge.parts, self._plan.scope(), 10_000):
                if item := self._found.named.get(each["key"]):
                    field, removes = each.get("field"), each.get("removes", [])
                    empty = Part(field, [], [], each.get("at") == "end")
                    part = parts[item.key].setdefault((field, bool(removes)), empty)
                    part.removes.extend(removes)
                    part.adds.extend(each.get("adds", []))
        return parts

    def is_patch(self, item: Item) -> bool:
        return bool(self.parts_of(item))

    def undoes_nothing(self, item: Item, content: Any) -> bool:
        """Whether the call, made on this content, would change only what it names."""
        if self._plan.rule.kind == "append":
            return True
        parts = self.parts_of(item)
        return bool(parts) and all(part.applies_to(content) for part in parts)

    def is_convergent(self, presented: Presented) -> bool:
        """Whether the store already holds what the write was to leave there.

        A pack's `expect` is lenient, and may take "n = 20" for "n = 2". A base shows the most.
        """
        return _expected(self._plan, self._found) and not any(
            part.differs_from_theirs(presented.bases[item.key], item.content)
            if item.key in presented.bases
            else part.only_seems_made(item.content)
            for item in self._found.named.values()
            for part in self.parts_of(item)
        )

    def onto(self, stale: list[Item], presented: Presented) -> Plan:
        """The plan to send, given that these items have changed. Raises Collision."""
        plan, merge = self._plan, self._plan.rule.merge
        for item in stale:
            if item.key not in presented.bases or not item.has_content:
                raise Collision("what its author read is not in the history")
            base = presented.bases[item.key]
            # Its author was shown that base in a conflict over this very call, and did not heed it.
            blind = all(t.was_given_to(plan.signature()) for t in presented.tokens[item.key])
            if blind and not self.undoes_nothing(item, base):
                raise Collision("it repeats a refused call")
            if merge and merge.text:
                return self._whole_text(merge, item, presented)
            self._check_parts(item, base)
        return plan

    def _whole_text(self, merge: Merge, item: Item, presented: Presented) -> Plan:
        plan, note = self._plan, presented.notes.get(item.key)
        base, theirs = map(merge.text_of, (presented.bases[item.key], item.content))
        texts = base, theirs, merge.given(plan.arguments)
        if len(self._found.named) > 1 or not all(isinstance(each, str) for each in texts):
            raise Collision("it is not one text")
        if presented.by_notes and note and note.since is not Since.NOTHING:
            raise Collision("its author's copy may be newer than what it last read")
        if texts[2] == base:
            raise Collision("it asserts the old text")
        return plan.giving(merge.giving(plan.arguments, merge_text(*texts)), plan.targets)

    def _check_parts(self, item: Item, base: Any) -> None:
        sets = item.address.lookup.sets if item.address else ()
        if not (parts := self.parts_of(item)):
            raise Collision("its rule does not say how")
        if self._plan.rule.kind == "append" and not only_added(base, item.content, sets):
            raise Collision("something has been removed")
        for part in parts:
            part.check(base, item.content)

    def without(self, existing: list[Item]) -> Plan:
        """A create's plan for its other items, if these are as it would make them."""
        plan, keys = self._plan, {item.key for item in existing}
        if not (plan.rule.merge and plan.rule.merge.batch and plan.rule.expect):
            raise Collision("its rule does not say how")
        argument, named = plan.rule.merge.batch, self._found.named
        listed = plan.arguments.get(argument)
        if not isinstance(listed, list) or not len(keys) < len(listed) == len(plan.targets):
            raise Collision("nothing is left to make")

        def narrowed(exists: bool) -> Plan:
            pairs = zip(plan.targets, listed, strict=True)
            kept = {key: each for key, each in pairs if (named[key].key in keys) == exists}
            arguments = plan.arguments | {argument: list(kept.values())}
            return plan.giving(arguments, {key: plan.targets[key] for key in kept})

        if not _expected(made := narrowed(True), Snapshot({k: named[k] for k in made.targets})):
            raise Collision("an item exists, and holds something else")
        return narrowed(False)


def _expected(plan: Plan, found: Snapshot) -> bool:
    held = found.contents()
    try:
        return bool(plan.rule.expect and plan.rule.expect(plan.scope(before=held, after=held)))
    except ExpressionError:  # It needs the result, or an item that is gone.
        return False
