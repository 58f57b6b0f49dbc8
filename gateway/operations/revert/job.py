"""One item on its way back: what is to be written, and the rows that tell of it."""

from dataclasses import dataclass, field
from typing import Any

from gateway.operations.revert.plan import Plan, Planner
from gateway.operations.revert.selection import Left, Target
from gateway.policy import restore_calls
from gateway.policy.snapshot import Item
from gateway.wire.jsontext import Json


@dataclass(eq=False)
class Job:
    target: Target
    plan: Plan
    item: Item | None = None  # None if it could not be read
    planner: Planner | None = None
    writes: int = 0  # how many of the item's writes the plan has seen
    caveats: list[Left] = field(default_factory=list)  # what is left even though the plan is made
    failure: str | None = None  # why the plan is not carried out
    may_take: bool = True  # One of the calls that it needs may remove other items too.
    again: bool = False  # Another round may succeed.
    details: Json = field(default_factory=dict)  # for an operator who may see content

    @property
    def changes(self) -> bool:
        """Whether the plan is for anything but what the item holds."""
        if not self.item or not self.item.address:
            return False
        return not restore_calls.same(self.item.address.lookup, self.item.content, self.plan.wanted)

    def rows(self, state: str, changed: bool) -> list[Json]:
        """An item is called put back only if nothing that the undone writes added is left in it."""
        key, plan = self.target.key, self.plan
        left = [left_row(each) for each in (*plan.left, *self.caveats)]
        row: Json = {"key": key, "state": state, "entries": plan.entries} | self.details
        if self.failure:
            return [row | {"state": "left", "reason": self.failure}, *left[: len(plan.left)]]
        if not changed:
            return left or [{"key": key, "state": "unchanged", "entries": self.target.entries}]
        if left and (self.caveats or not plan.clean):
            return [left[0] | {"partly": True} | self.details, *left[1:]]
        return [row, *left]


def left_row(left: Left) -> dict[str, Any]:
    return {"key": left.key, "state": "left", "entries": left.entries, "reason": left.reason}
