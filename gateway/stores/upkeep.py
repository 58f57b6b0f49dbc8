"""The work on one store that goes on between requests."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.policy.report import Refusal
from gateway.stores import recovery
from gateway.stores.store import Store

log = logging.getLogger(__name__)

STATUS_SECONDS = 0.5
_LIST_SECONDS = 5


async def ask_ledger(store: Store, *, starting: bool = False) -> int:
    """Returns how many intents have no owner at work. Raises LedgerUnusable if `starting`."""
    problem, orphans = None, 0
    try:
        store.secret, store.in_doubt, orphans, paused = await store.ledger.status(
            store.name, store.hold
        )
        store.meters.in_doubt.set(store.in_doubt)
        if paused:
            problem = "may have lost state; writes wait until earlier ones have settled"
        elif store.commons.unrecorded[store.name]:
            problem = "has yet to take the outcome of a write"
    except LedgerDown as error:
        problem = str(error)
    except LedgerUnusable as error:
        if starting:
            raise
        problem = f"cannot be used: {error}"
    if problem and problem != store.ledger_problem:
        log.error("store %s: the ledger %s", store.name, problem)
    elif store.ledger_problem and not problem:
        log.info("store %s: the ledger takes writes again", store.name)
    store.ledger_problem = problem
    store.meters.ledger_up.set(problem is None)
    store.meters.unrecorded.set(store.commons.unrecorded[store.name])
    return orphans + store.in_doubt


async def watch_ledger(current: Callable[[], Store]) -> None:
    sweeping = None
    while True:
        await asyncio.sleep(STATUS_SECONDS)
        store = current()
        await store.gate.keep_claim()
        unfinished = await ask_ledger(store)
        if unfinished and not store.upstream.starting and (not sweeping or sweeping.done()):
            sweeping = store.commons.chores.detach(_sweep(store))


async def _sweep(store: Store) -> None:
    with suppress(LedgerDown):  # `ask_ledger` reports it.
        await recovery.sweep(store)


async def watch_tools(store: Store) -> None:
    """Routing and pins then rest on a recent list, and no call waits for it."""
    while True:
        with suppress(Refusal):  # The upstream reports it.
            await store.list_tools(_LIST_SECONDS)
            store.meters.withheld.set(len(store.toolbox.withheld))
        await asyncio.sleep(1)


async def drain(store: Store) -> None:
    """Return once no write that passed its sealed gate, or that it inherited, can still land."""
    gate = store.gate
    await gate.opened()
    while True:
        await gate.keep_claim()
        if not gate.writes:
            if not await ask_ledger(store):
                break
            await _sweep(store)
        await asyncio.sleep(0.02 if gate.writes else STATUS_SECONDS)
    await gate.give_up_claim()
    gate.drained.set()
