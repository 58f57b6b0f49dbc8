"""When a store is scanned: at start, at its interval, and soon after its files change."""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path

from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.journal import parse_time
from gateway.policy.report import Refusal
from gateway.stores.scan import news, scan, state, watching
from gateway.stores.scan.reading import ScanFailed
from gateway.stores.scan.state import LastScan
from gateway.stores.store import Store
from gateway.tasks import Tasks

log = logging.getLogger(__name__)

LOOK_SECONDS = 2  # how often a replica looks at what the others' scans have found
_RETRY_SECONDS = 0.5  # doubles with each failure
_REST_FACTOR = 4  # Between two scans the store rests for four times as long as one takes,
_LONGEST_REST = 2  # but no longer than this, unless a scan itself is longer.


def start(store: Store, base: Path, tasks: Tasks) -> None:
    """Scan the store from now on, if it asks for that, until `tasks` are finished."""
    history = store.settings.history
    if not store.commons.serving or not history or not history.scan:
        news.publish(store, LastScan())
    elif not store.policy or not store.policy.pack.scan:
        log.warning("store %s: `history.scan` does nothing, as its pack has no `scan`", store.name)
    else:
        changed = asyncio.Event()
        if paths := watching.data_paths(store, base):
            tasks.detach(watching.watch(store, paths, changed))
        tasks.detach(_keep_scanning(store, history.scan, changed))


async def _keep_scanning(store: Store, interval: float, changed: asyncio.Event) -> None:
    retry = _RETRY_SECONDS
    while True:
        with suppress(Refusal):  # The server's start is no part of the time that a scan takes.
            await store.list_tools()
        changed.clear()
        began = time.monotonic()
        try:
            await scan.scan(store)
            wait, retry = interval, _RETRY_SECONDS
        except Exception as error:  # Whatever it is, the scans must go on.
            if not isinstance(error, ScanFailed | LedgerDown | LedgerUnusable):  # already logged
                log.exception("store %s: a scan broke off; please report this", store.name)
            wait = retry = min(retry * 2, interval)
        took = time.monotonic() - began
        await asyncio.sleep(min(max(min(_REST_FACTOR * took, _LONGEST_REST), took), wait))
        await _until_due(store, wait - (time.monotonic() - began), interval, changed)


async def _until_due(store: Store, wait: float, interval: float, changed: asyncio.Event) -> None:
    """Another replica's scan counts as this one's."""
    due, seen = time.time() + wait, None
    while (left := due - time.time()) > 0:
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), min(left, LOOK_SECONDS))
            return
        with suppress(LedgerDown, LedgerUnusable):
            last = await LastScan.of(store.ledger, store.name)
            if last.at and not last.problem:
                due = max(due, min(parse_time(last.at) / 1000, time.time()) + interval)
            if not last.loss:
                news.publish(store, last)
            elif seen != (seen := (await store.ledger.view(store.name, [])).tick):
                if not await state.still_lost(store.ledger, store.name, last.loss):
                    return  # The items are back, and a scan says so.
                news.publish(store, last)
