"""Reads a batch of items, and works out what a revert would do with each."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gateway.cel.expression import ExpressionError
from gateway.merge.diff import changes
from gateway.operations.history.past import ABSENT, NOT_KEPT
from gateway.operations.history.present import read_now
from gateway.operations.history.writes import LOST, contents
from gateway.operations.revert import links
from gateway.operations.revert.choose_versions import SINCE_THE_PREVIEW
from gateway.operations.revert.job import Job
from gateway.operations.revert.plan import Plan, Planner
from gateway.operations.revert.selection import Chosen, Left, Target
from gateway.operations.revert.transfers import Transfers
from gateway.operations.revert.window import Window
from gateway.policy import restore_calls
from gateway.policy.report import quoted
from gateway.policy.snapshot import Item
from gateway.stores.store import Store

EMPTIED = "the store's tools cannot delete it, so it is emptied"

_UNSCANNED = "it has changed unseen, as `history.include` leaves it out; use --key"
_LATER = 10  # of others' writes to one item, the newest that a preview shows


@dataclass
class Preview:
    store: Store
    chosen: Chosen
    window: Window
    transfers: Transfers
    sees_content: bool
    later: bool  # Show others' later writes to each item.
    returning: set[str] = field(default_factory=set)  # the absent items that the revert brings back

    async def jobs(self, targets: Sequence[Target]) -> list[Job]:
        store, window = self.store, self.window
        await window.catch_up()
        seen = {each.key: len(window.writes.get(each.key, ())) for each in targets}
        addresses = {each.key: each.address for each in targets if each.address}
        items = await read_now(store, addresses, quotes=self.sees_content)
        # Asked after the items were read: a write that they show is here, or in the journal.
        view = await store.ledger.view(store.name, [], in_flight=True)
        busy = {key for intent in (*view.in_flight, *view.orphans) for key in intent.entry.keys}
        await window.catch_up()

        earlier = [(each.key, each.revision or self._first_revision(each)) for each in targets]
        kept = await contents(store.ledger, store.name, earlier)
        jobs = []
        for target, content in zip(targets, kept, strict=True):
            key, item = target.key, items[target.key]
            if not isinstance(item, Item):
                jobs.append(Job(target, Plan(None, left=[Left(key, target.entries, item)])))
            elif target.revision:
                jobs.append(Job(target, _go_back(target, item, content), item))
            else:
                writes, now = window.writes.get(key, [])[:], item.revision or ABSENT
                while len(writes) > seen[key] and writes[-1].after != now:
                    writes.pop()  # It came after the item was read.
                planner = Planner(store, target, "both" in self.chosen.selection, content)
                plan = await planner.plan(item, writes, key not in busy)
                jobs.append(Job(target, plan, item, planner, len(writes)))
        for job in jobs:
            self._find_obstacle(job)
        await self._find_missing_ends(jobs)
        self._hold_together(jobs)
        if self.sees_content:
            await self._add_details([job for job in jobs if job.item])
        return jobs

    def _first_revision(self, target: Target) -> str | None:
        writes = self.window.writes.get(target.key)
        return writes[0].before if writes else None

    def _find_obstacle(self, job: Job) -> None:
        key, entries, plan = job.target.key, job.target.entries, job.plan
        if reason := self.transfers.troubles.get(key):
            job.caveats.append(Left(key, entries, reason))
        if not job.changes:
            return
        assert job.item and job.item.address
        address, now, variables = job.item.address, job.item.content, self.store.settings.vars
        try:
            if self.store.settings.read_only:
                job.failure = "the store is read-only"
            elif calls := restore_calls.restore_calls(address, variables, now, plan.wanted):
                tools = self.store.pack.tools if self.store.pack else {}
                job.may_take = any(rule.takes for tool, _ in calls for rule in tools.get(tool, ()))
            elif plan.wanted is None and address.lookup.empty is not None:
                plan.wanted = address.lookup.empty
                job.caveats.append(Left(key, entries, EMPTIED))
            else:
                cannot = "delete it" if plan.wanted is None else "write it back"
                job.failure = f"the store's tools cannot {cannot}"
        except ExpressionError as error:
            job.failure = str(error)

    async def _find_missing_ends(self, jobs: Sequence[Job]) -> None:
        """What refers to an item does not come back while that item stays deleted."""
        kinds, named = links.kinds_that_refer(self.store), {}
        for job in jobs:
            if job.item and job.item.address and job.item.absent and not job.failure:
                fields = kinds.get(job.item.address.lookup.name, ())
                named[job] = links.named_in(fields, job.plan.wanted)
        if not (names := {name for each in named.values() for name in each}):
            return
        ends = {key: each for key, each in self.chosen.ends.items() if key not in self.returning}
        missing = await links.missing_ends(self.store, ends, names)
        for job, its_ends in named.items():
            if end := next((missing[name] for name in its_ends if name in missing), None):
                job.failure = f"it refers to {quoted(end)}, which has since been deleted"

    def _hold_together(self, jobs: Sequence[Job]) -> None:
        """Writes that moved content between items are undone together or not at all."""
        sound = {job.target.key for job in jobs if not job.failure and not job.plan.left}
        sound -= self.transfers.troubles.keys()
        stuck: dict[str, str | None] = {}  # by the first key of a move: its first that is left
        for job in jobs:
            if (move := self.transfers.together.get(job.target.key)) and job.changes:
                if move[0] not in stuck:
                    stuck[move[0]] = next((key for key in move if key not in sound), None)
                if job.target.key in sound and (other := stuck[move[0]]) is not None:
                    job.failure = left_with(other)
                elif job.item and job.target.key not in sound and not job.failure:
                    job.plan.wanted = job.item.content
                    job.caveats = [each for each in job.caveats if each.reason != EMPTIED]

    async def _add_details(self, jobs: Sequence[Job]) -> None:
        def add_changes() -> None:
            for job in jobs:
                assert job.item and job.item.address
                if job.changes:
                    sides = job.item.content, job.plan.wanted, job.item.address.lookup.sets
                    job.details["changes"] = changes(*sides, 3 if self.later else 1)

        await asyncio.to_thread(add_changes)
        for job in jobs if self.later else ():
            job.details["later"] = await self._later_writes(job)

    async def _later_writes(self, job: Job) -> list[Any]:
        assert job.item and job.item.address
        key, undone, found = job.target.key, set(job.target.entries), []
        theirs = [w for w in self.window.writes.get(key, ()) if w.id not in undone and not w.idle]
        for write in theirs[-_LATER:]:
            sides = [(key, write.before), (key, write.after)]
            old, new = await contents(self.store.ledger, self.store.name, sides)
            diff = None
            if old is not LOST and new is not LOST:
                diff = await asyncio.to_thread(changes, old, new, job.item.address.lookup.sets, 2)
            about = {"entry": write.id, "time": write.time, "principal": write.principal}
            found.append(about | {"changes": diff})
        return found


def left_with(other: str) -> str:
    return f"content was moved between it and {quoted(other)}, which is left"


def _go_back(target: Target, item: Item, content: Any) -> Plan:
    now = item.revision or ABSENT
    if target.revision == now:
        return Plan(item.content)
    if target.current not in (None, now):
        reason = _UNSCANNED if target.unscanned else SINCE_THE_PREVIEW
        return Plan(item.content, left=[Left(item.key, [], reason)])
    if content is LOST:
        return Plan(item.content, left=[Left(item.key, [], NOT_KEPT)])
    target.current = now
    return Plan(content)
