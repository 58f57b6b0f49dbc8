"""What one item should hold once some of its writes are undone, and every other is kept."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from gateway.merge.attribution.items import Attribution, Step
from gateway.merge.outline import TooComplex
from gateway.merge.undo.check import Tally
from gateway.merge.undo.facts import Reasons
from gateway.merge.undo.items import undo
from gateway.operations.history.past import ABSENT, NOT_KEPT
from gateway.operations.history.writes import LOST, Write, joined, steps
from gateway.operations.revert.selection import Left, Target
from gateway.policy.outcome import Event, Outcome
from gateway.policy.snapshot import Item
from gateway.stores.store import Store


@dataclass
class Plan:
    wanted: Any
    entries: list[str] = field(default_factory=list)  # those that `wanted` undoes, if only in part
    left: list[Left] = field(default_factory=list)
    clean: bool = True  # Nothing that any of the chosen writes added is in `wanted`.


class Planner:
    """Plans one item, and plans it again for no more than the cost of the writes made since."""

    def __init__(self, store: Store, target: Target, both: bool, first: Any = LOST) -> None:
        """`first` is the content before the first write to undo, if the caller has read it."""
        self._store, self._target, self._both, self._first = store, target, both, first
        self._trail: _Trail | None = None

    async def plan(self, item: Item, writes: Sequence[Write], settled: bool) -> Plan:
        """`settled` says that no write to the item was under way when it was read."""
        target, now = self._target, item.revision or ABSENT
        row = joined(writes, now, settled)
        reasons = _doubts(row, target.entries)
        chosen = {*target.entries, *_interrupted(row, target.entries)} - reasons.keys()
        row = [write for write in row if not write.idle]
        changing = [write for write in row if write.id in chosen]
        others = [write for write in row if write.id not in chosen]
        plan = Plan(item.content)
        if not changing or (row[0].before == now and all(each.restores for each in others)):
            pass
        elif not others and row[0].before == writes[0].before and self._first is not LOST:
            plan = Plan(self._first, [write.id for write in changing])
        else:
            try:
                plan = await self._around_others(item, row, chosen, reasons)
            except TooComplex as why:
                self._trail = None
                reasons |= dict.fromkeys(chosen, f"others have written since, and {why}")
        # To take back half a revert, and then not make it again, would bring the damage back.
        resumed = {each for w in changing if w.id not in target.entries for each in w.reverts}
        if stuck := next((reasons[each] for each in resumed if each in reasons), None):
            return Plan(item.content, left=[Left(item.key, target.entries, stuck)])
        by_reason: dict[str, list[str]] = {}
        for entry in filter(reasons.__contains__, target.entries):
            by_reason.setdefault(reasons[entry], []).append(entry)
        plan.left = [Left(item.key, entries, reason) for reason, entries in by_reason.items()]
        plan.clean = plan.clean and chosen.issuperset(target.entries)
        return plan

    async def _around_others(
        self, item: Item, row: list[Write], chosen: set[str], reasons: dict[str, str]
    ) -> Plan:
        """Adds to `reasons` those of the writes that are left. Raises TooComplex."""
        assert item.address
        row = [Write(None, row[0].before), *row]  # The first version is what the first write found.
        if not self._trail or self._trail.writes != row[: len(self._trail.writes)]:
            self._trail = _Trail(item.address.lookup.sets)
        trail, store, known = self._trail, self._store, {item.revision or ABSENT: item.content}
        async for run, step in steps(
            store.ledger, store.name, item.key, row[len(trail.writes) :], known
        ):
            await asyncio.to_thread(trail.follow, run, step)

        numbers, lost = set(), False
        for number, run in enumerate(trail.runs):
            ids = [write.id for write in run]
            if number and chosen.issuperset(ids):
                numbers.add(number)
            elif mixed := chosen.intersection(ids):  # A version among them is not kept.
                reasons |= dict.fromkeys(mixed, NOT_KEPT)
                lost = True
        reverted = _reverted(row, chosen)
        done = {n for n in numbers if reverted.issuperset(write.id for write in trail.runs[n])}
        plan, left = await asyncio.to_thread(trail.undo, item.content, numbers, done, self._both)
        reasons |= {write.id: why for number, why in left.items() for write in trail.runs[number]}
        plan.clean = plan.clean and not lost
        return plan


class _Trail:
    """An item's versions, as attribution has followed them, and as the check has counted them."""

    def __init__(self, sets: Sequence[str]) -> None:
        self.writes: list[Write] = []
        self.runs: list[list[Write]] = []  # those that led to each version
        self._attribution, self._tally = Attribution(sets), Tally(sets)

    def follow(self, run: list[Write], step: Step) -> None:
        self._attribution.follow(step)
        self._tally.follow(step.content, step.restores, step.again)
        self.writes += run
        self.runs.append(run)

    def undo(self, now: Any, numbers: set[int], done: set[int], both: bool) -> tuple[Plan, Reasons]:
        """`done` are the steps that an earlier revert has undone, which is not done twice."""
        content, undone, left = undo(self._attribution, numbers, both)
        remains = {number: left[number] for number in undone & left.keys()}
        if done and content is None and undone == numbers and now is not None:
            return Plan(None), {}  # It could only be emptied.
        if done:
            left = {number: why for number, why in left.items() if number not in done} | remains
            content, undone, also_left = undo(self._attribution, undone - done, both)
            left |= also_left
        whole = undone.isdisjoint(left)
        if undone and (problem := self._tally.problem(content, undone, whole=whole, both=both)):
            undone, left = set(), dict.fromkeys(numbers - done, problem) | left
        entries = [write.id for number in sorted(undone) for write in self.runs[number]]
        plan = Plan(content if undone else now, entries)
        if (left or done) and self._tally.holds_more(plan.wanted, numbers):
            left = left or dict.fromkeys(done, "an earlier revert could undo only some of it")
            plan.clean = False
        plan.clean = plan.clean and not remains
        return plan, left


def _reverted(row: Sequence[Write], chosen: set[str]) -> set[str]:
    """The writes that a revert has undone, unless that has been taken back or is about to be."""
    found: set[str] = set()
    for write in reversed(row):
        if write.restores and not write.reverts:  # An earlier version may hold them again.
            break
        if write.outcome == Outcome.APPLIED and write.id not in found and write.id not in chosen:
            found.update(write.reverts)
    return found


def _doubts(row: Sequence[Write], entries: Sequence[str]) -> dict[str, str]:
    """By entry, why what some of these writes did cannot be known."""
    missing = set(entries).difference(write.id for write in row)
    reasons, chosen = dict.fromkeys(missing, "its entry has expired or was forgotten"), {*entries}
    for write, following in pairwise([*row, None]):
        if not write or write.id not in chosen:
            continue
        drifted = following and following.outcome == Event.DRIFT
        if write.after and not write.before and not write.forgotten:
            reasons[write.id] = "what the item held before it is not known"
        elif not write.before or not write.after:
            unknown = "it could not be read back; run this again when no write is under way"
            reasons[write.id] = NOT_KEPT if write.forgotten else unknown
        elif write.outcome == Outcome.UNKNOWN and write.before == write.after and drifted:
            reasons[write.id] = "it got no answer, and may be the drift that was found after it"
    return reasons


def _interrupted(row: Sequence[Write], entries: Sequence[str]) -> list[str]:
    """An earlier try of this very revert that stopped half-way is undone with the rest."""
    ours = {*entries, *(write.id for write in row if write.restores)}
    return [
        write.id
        for write in row
        if write.reverts
        and write.outcome not in (Outcome.APPLIED, Outcome.UNCHANGED)
        and ours.issuperset(write.reverts)
    ]
