"""The work of a serving gateway for review and for the record of reads, between requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.operations.review import queue
from gateway.stores import reads
from gateway.stores.runtime import Runtime
from gateway.tasks import Tasks

HOLDS_SECONDS = 5


@asynccontextmanager
async def overseeing(runtime: Runtime) -> AsyncIterator[None]:
    """Leave this once no request is left, so that the last reads are on record."""
    tasks, log = Tasks(), runtime.commons.reads
    _follow(runtime)
    await log.flush()
    tasks.detach(_keep_reads(runtime))
    tasks.detach(_tend_holds(runtime))
    try:
        yield
    finally:
        await tasks.finish(0)
        await log.flush(ending=True)


def _follow(runtime: Runtime) -> None:
    stores = runtime.stores.items()
    runtime.commons.reads.follow([name for name, s in stores if reads.kept_for(s.settings)])


async def _keep_reads(runtime: Runtime) -> None:
    # Replicas wait to hear from each other. A lone gateway need not write to an idle disk.
    quiet = reads.QUIET_SECONDS if runtime.config.settings.ledger.file else 0
    while True:
        await asyncio.sleep(reads.FLUSH_SECONDS)
        _follow(runtime)
        await runtime.commons.reads.flush(quiet_seconds=quiet)


async def _tend_holds(runtime: Runtime) -> None:
    while True:
        if any(store.settings.history for store in runtime.stores.values()):
            with suppress(LedgerDown, LedgerUnusable):  # The stores' own watchers report it.
                await queue.tend(runtime)
        await asyncio.sleep(HOLDS_SECONDS)
