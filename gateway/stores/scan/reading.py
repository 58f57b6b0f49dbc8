"""Reads for a scan. Each takes its turn between writes, as an agent's read does."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from gateway.failure import Failure
from gateway.ledger.base import Lock, Turn
from gateway.packs.lookup import Address
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Item
from gateway.stores.lookup import look_up
from gateway.stores.store import NO_USE, Store
from gateway.telemetry.trace import Trace

_SINGLES = 8  # read at once, where each takes a call of its own
_FEWEST_RECORDS = 1000  # in one call, where a lookup takes many
_MOST_CALLS = 8  # of such a lookup, as each may cost the server as much as its whole store
_RETRY_SECONDS = 0.1


class ScanFailed(Failure):
    """The message quotes nothing from the store, and so may be logged. `detail` may."""

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


@asynccontextmanager
async def holding(store: Store, lock: Lock) -> AsyncIterator[None]:
    """Raises ScanFailed if the lock cannot be had within `timeouts.lock`."""
    deadline = time.monotonic() + store.timeouts.lock
    while await store.ledger.acquire(lock, store.timeouts.lock) is not Turn.GRANTED:
        if time.monotonic() > deadline:
            raise ScanFailed("a slow or unanswered write holds the store")
        await asyncio.sleep(_RETRY_SECONDS)
    try:
        yield
    finally:
        store.ledger.release(lock)


@asynccontextmanager
async def between_writes(store: Store) -> AsyncIterator[None]:
    if store.pack and store.pack.isolation == "serial":
        async with holding(store, Lock(store.name, "read")):
            yield
    else:
        yield


async def read_in_turns(
    store: Store, addresses: Mapping[str, Address]
) -> AsyncIterator[tuple[str, Item | str]]:
    """Each item, or why it cannot be read. Raises ScanFailed if the server is unavailable."""
    singles = [key for key, each in addresses.items() if not each.lookup.records]
    records = [key for key, each in addresses.items() if each.lookup.records]
    many = max(_FEWEST_RECORDS, len(records) // _MOST_CALLS + 1)
    for keys, size in ((records, many), (singles, _SINGLES)):
        for start in range(0, len(keys), size):
            some = {key: addresses[key] for key in keys[start : start + size]}
            async with between_writes(store):
                found = await read(store, some)
            for pair in found.items():
                yield pair


async def read(store: Store, addresses: Mapping[str, Address]) -> Mapping[str, Item | str]:
    """As `read_in_turns`, for a caller that holds a lock."""
    try:
        return (await look_up(store, addresses, Trace())).named
    except Refusal as refusal:
        why = refusal.report.message
        # What trying again cannot mend, such as a reply that is too large, is the item's fault.
        if refusal.report.outcome is Outcome.UNAVAILABLE and refusal.report.advice != NO_USE:
            raise ScanFailed(why.rstrip(".")) from None
    if len(addresses) == 1 or all(each.lookup.records for each in addresses.values()):
        return dict.fromkeys(addresses, why.split("could not be read from the store: ", 1)[-1])
    return {key: (await read(store, {key: each}))[key] for key, each in addresses.items()}
