"""Carries out the plans of a batch of items, each by one guarded write."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from msgspec.structs import replace

from gateway.merge.three_way import Collision
from gateway.operations.operator_write import write
from gateway.operations.revert.job import Job
from gateway.operations.revert.preview import EMPTIED, Preview, left_with
from gateway.operations.revert.results import Summary
from gateway.policy.origin import Restore
from gateway.policy.outcome import Outcome
from gateway.policy.report import Report
from gateway.policy.restore_calls import ELSEWHERE
from gateway.policy.snapshot import Item

_WORTH_ANOTHER_ROUND = (Outcome.CONFLICT, Outcome.BUSY)


async def put_back(
    preview: Preview, summary: Summary, jobs: Sequence[Job], reports: dict[Job, Report]
) -> None:
    """Add each write's report to `reports` as it ends.

    Content that was moved goes back to where it came from before it is removed where it went.
    """
    transfers = preview.transfers

    async def one(job: Job) -> None:
        assert job.item and job.item.address
        goal = _Goal(preview, job)
        origin = Restore(
            goal.content, job.plan.entries, prepare=goal.prepare, may_take=job.may_take
        )
        reports[job] = report = await write(
            *(preview.store, summary.operator, job.item.address, origin),
            quotes=preview.sees_content,
            chat=summary.id,
        )
        if report.outcome not in (Outcome.APPLIED, Outcome.UNCHANGED):
            job.failure = f"{report.outcome}: {report.message}".strip(": ")
            job.again = report.outcome in _WORTH_ANOTHER_ROUND

    takers = transfers.together.keys() - transfers.givers
    first = [job for job in jobs if job.target.key not in takers]
    await _all(one, first)
    failed = {id(transfers.together.get(job.target.key)): job for job in first if job.failure}
    second = [job for job in jobs if job.target.key in takers]
    for job in second:
        if giver := failed.get(id(transfers.together[job.target.key])):
            job.failure = left_with(giver.target.key)
    await _all(one, [job for job in second if not job.failure])
    again = {id(transfers.together.get(job.target.key)) for job in jobs if job.again}
    for job in jobs:
        if job.failure and (group := transfers.together.get(job.target.key)):
            job.again = id(group) in again


async def _all(one: Callable[[Job], Coroutine[Any, Any, None]], jobs: Sequence[Job]) -> None:
    """Start them together, so that they go to the server as a group."""
    async with asyncio.TaskGroup() as tasks:
        for job in jobs:
            tasks.create_task(one(job))


class _Goal:
    """The content that an item is to hold, given all that was written before its lock was had."""

    def __init__(self, preview: Preview, job: Job) -> None:
        self._window, self._job, self._wanted = preview.window, job, job.plan.wanted
        self._problem: str | None = None

    async def prepare(self, item: Item, tick: int) -> None:
        job, planned = self._job, self._job.item
        assert planned and item.address
        await self._window.catch_up(tick)
        writes = self._window.writes.get(job.target.key, [])
        self._wanted, self._problem = job.plan.wanted, None
        if item.present and item.key != job.target.key:
            self._problem = ELSEWHERE
        elif not item.holds_the_same(planned) or len(writes) != job.writes:
            self._problem = "it was written again and again while it was being put back"
            if job.planner:
                plan = await job.planner.plan(replace(item, key=job.target.key), writes, True)
                emptied = any(each.reason == EMPTIED for each in job.caveats)
                same = (plan.entries, plan.left) == (job.plan.entries, job.plan.left)
                if same and not (emptied and plan.wanted is not None):
                    self._wanted, self._problem = job.plan.wanted if emptied else plan.wanted, None

    def content(self, _: Item) -> Any:
        if self._problem:
            raise Collision(self._problem)
        return self._wanted
