"""A revert from start to end: choose, then plan and put back batch by batch, and tell of each."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress

from gateway.config.load import Config
from gateway.failure import Failure
from gateway.ledger.base import new_id
from gateway.operations.history.past import ABSENT, Unavailable
from gateway.operations.history.present import locate, served
from gateway.operations.readers.readers import tell_readers, who_read
from gateway.operations.revert import links, results
from gateway.operations.revert.choose_versions import choose_all, choose_key
from gateway.operations.revert.choose_writes import choose_entry, choose_writes
from gateway.operations.revert.job import Job, left_row
from gateway.operations.revert.plan import Plan
from gateway.operations.revert.preview import Preview
from gateway.operations.revert.put_back import put_back
from gateway.operations.revert.selection import Chosen, Left, Selection, Target
from gateway.operations.revert.transfers import find_transfers
from gateway.operations.revert.window import Window
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.stores.reads import kept_for
from gateway.stores.runtime import Runtime
from gateway.stores.scan.watching import make_folders
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

_BATCH = 1000  # items at once, where one call reads them all
_SMALL_BATCH = 16  # and where each takes its own
_ROUNDS = 5
_RESTART_SECONDS = 10


async def revert(
    runtime: Runtime,
    operator: str,
    selection: Selection,
    *,
    dry_run: bool,
    diffs: bool,
    later: bool = False,
) -> AsyncGenerator[Json, None]:
    """Yield the lines of the admin API's answer. Raises Failure if it cannot go on.

    Without `diffs` they hold no content. With `later` they show others' later writes too.
    """
    async with served(runtime, selection.store) as store:
        if not store.settings.history:
            raise Failure(
                f"the store {store.name} keeps no content, so nothing can be put back; "
                "set `history` on it to keep what is written from now on"
            )
        if selection.all:
            await _make_room(runtime.config, store, dry_run)
        chosen = await _choose(runtime.config, store, selection)
        await (window := Window(store, chosen)).catch_up()
        transfers = await find_transfers(store, chosen, window)
        preview = Preview(store, chosen, window, transfers, diffs, later)
        run = _Run(preview, operator, dry_run)
        try:
            yield {"total": len(chosen.left) + len(chosen.targets)} | run.summary.named()
            async with aclosing(run.items()) as items:
                done = 0
                async for rows in items:
                    done += 1
                    for row in rows:
                        yield {"done": done, "item": row}
            run.summary.stopped = False
        finally:
            if not dry_run:
                await run.summary.record(runtime, store, selection)
                await tell_readers(store, run.undone)
        yield {"result": await run.result(selection)}


async def _make_room(config: Config, store: Store, dry_run: bool) -> None:
    """Make a deleted data folder anew; for a preview only if its server will not start without."""
    if dry_run and store.toolbox.sound:
        return
    make_folders(store, config.base)
    deadline = time.monotonic() + _RESTART_SECONDS
    while store.settings.command and not store.toolbox.sound and time.monotonic() < deadline:
        with suppress(Refusal):
            await store.list_tools()
        await asyncio.sleep(0.1)


async def _choose(config: Config, store: Store, selection: Selection) -> Chosen:
    if selection.all:
        return await choose_all(config, store, selection)
    if selection.key is not None:
        return await choose_key(config, store, selection)
    return await (choose_entry if selection.entry else choose_writes)(store, selection)


class _Run:
    def __init__(self, preview: Preview, operator: str, dry_run: bool) -> None:
        self._preview, self._dry_run = preview, dry_run
        self._store, self._chosen = preview.store, preview.chosen
        self.summary = results.Summary(None if dry_run else new_id(), operator)
        self.undone: dict[
            str, list[Json] | str
        ] = {}  # by key: entries, or the revision gone back to
        self._done: set[str] = set()  # of the items of a move, those that have been told of

    async def items(self) -> AsyncGenerator[list[Json], None]:
        """Yield the rows of each item."""
        for left in self._chosen.left:
            yield self.summary.counted([left_row(left)])
        for job in await self._locate():
            yield self.summary.counted(job.rows("left", False))
        for targets in self._stages():
            for rounds_left in reversed(range(_ROUNDS)):
                again: list[Target] = []
                for batch in self._batches(targets):
                    told: list[list[Json]] = []
                    problem = await self._do(batch, told, again if rounds_left else None)
                    for rows in told:
                        yield rows
                    if problem:
                        raise Unavailable(f"{problem} Run this again to go on.")
                targets = again

    async def _locate(self) -> list[Job]:
        """Give each target its address, and return the jobs of those that have none."""
        targets, writes, jobs = self._chosen.targets, self._preview.window.writes, []
        for key, its_writes in writes.items():
            sides = (each for write in its_writes for each in (write.after, write.before))
            targets[key].versions = [*dict.fromkeys(s for s in sides if s and s != ABSENT)][::-1]
        found = await locate(self._store, {key: each.versions for key, each in targets.items()})
        for key, target in targets.items():
            target.versions = []
            if not isinstance(address := found[key], str):
                target.address = address
                continue
            # As when an absent item is deleted: there is no version, and no need of one.
            idle = {write.id for write in writes.get(key, ()) if write.idle}
            harmless = target.entries and idle.issuperset(target.entries)
            left = [] if harmless else [Left(key, target.entries, address)]
            jobs.append(Job(target, Plan(None, left=left)))
        return jobs

    def _stages(self) -> list[list[Target]]:
        """What refers to an item goes before that does, and comes back after it."""
        kinds, stages = links.kinds_that_refer(self._store), list[list[Target]]([[], [], []])
        for target in reversed(self._chosen.targets.values()):
            if target.address:
                moved = target.key in self._preview.transfers.together
                refers = target.address.lookup.name in kinds and not moved
                stages[(0 if target.goes else 2) if refers else 1].append(target)
        return stages

    def _batches(self, targets: Sequence[Target]) -> Iterator[list[Target]]:
        """Items between which content was moved are in one batch."""
        batch: list[Target] = []
        placed, every = set[str](), self._chosen.targets
        for target in targets:
            if target.key not in placed:
                keys = self._preview.transfers.together.get(target.key, [target.key])
                placed.update(keys)
                batch += [every[key] for key in keys if every[key].address]
            read_at_once = target.address and target.address.lookup.records
            if len(batch) >= (_BATCH if read_at_once else _SMALL_BATCH):
                yield batch
                batch = []
        if batch:
            yield batch

    async def _do(
        self, batch: list[Target], told: list[list[Json]], again: list[Target] | None
    ) -> str | None:
        """Add each item's rows to `told`, or the item to `again`. Say why it cannot go on."""
        jobs = [job for job in await self._preview.jobs(batch) if job.target.key not in self._done]
        writing = [job for job in jobs if job.changes and not job.failure]
        reports: dict[Job, Report] = {}
        try:
            if not self._dry_run:
                await put_back(self._preview, self.summary, writing, reports)
        finally:  # What was put back is counted even if the revert is stopped.
            waiting = set() if self._dry_run else set(writing) - reports.keys()
            for job in jobs:
                report = reports.get(job)
                if job.again and again is not None:
                    again.append(job.target)
                elif (job.failure or job not in waiting) and not _unreachable(report):
                    told.append(self._finish(job, report))
        return next((each.message for each in reports.values() if _unreachable(each)), None)

    def _finish(self, job: Job, report: Report | None) -> list[Json]:
        key = job.target.key
        applied = report.outcome is Outcome.APPLIED if report else self._dry_run and job.changes
        if changed := applied and not job.failure:
            if job.plan.wanted is not None:
                self._preview.returning.add(key)
            if kept_for(self._store.settings):
                undone, writes = set(job.plan.entries), self._preview.window.writes.get(key, ())
                entries = [write.entry(key) for write in writes if write.id in undone]
                self.undone[key] = job.target.revision or entries
        if key in self._preview.transfers.together:
            self._done.add(key)
        return self.summary.counted(job.rows("pending" if self._dry_run else "restored", changed))

    async def result(self, selection: Selection) -> Json:
        chosen, copies = self._chosen, self._preview.transfers.copies
        target = chosen.targets.get(selection.key or "") if selection.key is not None else None
        if target and target.current:
            chosen.selection["current"] = target.current
        more = {
            "note": chosen.note,
            "copies": [{"key": key, "from": sorted(copies[key])} for key in sorted(copies)],
            "readers": await who_read(self._store, self.undone) if self._dry_run else None,
        }
        given = {name: value for name, value in more.items() if value}
        return self.summary.to_json(self._store.name) | {"selection": chosen.selection} | given


def _unreachable(report: Report | None) -> bool:
    return bool(report and report.outcome is Outcome.UNAVAILABLE)
