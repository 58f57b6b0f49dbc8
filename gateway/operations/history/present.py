"""From an item's history to what the store holds now."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress

from gateway.ledger.base import Lock, Turn
from gateway.operations.history.past import ABSENT, Unavailable, require_one, require_past
from gateway.packs.lookup import Address
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Item
from gateway.stores.lookup import look_up
from gateway.stores.runtime import Runtime
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import NotSent
from gateway.wire.jsontext import Json


@asynccontextmanager
async def served(runtime: Runtime, name: str) -> AsyncIterator[Store]:
    """The store, awake, and with its tools listed if its server answers."""
    await require_past(runtime.config, runtime.ledger, name)
    require_one(runtime.config, name)
    if not (store := runtime.store(name)):
        raise Unavailable(f"the store {name} is no longer in the config")
    try:
        async with store.in_use():
            with suppress(Refusal):
                await store.list_tools()
            yield store
    except NotSent as error:
        raise Unavailable(f"the store {name} {error}") from None


def address(store: Store, kind: str, target: Json) -> Address | None:
    """None if the pack no longer has this kind of item."""
    lookup = store.policy.lookups.get(kind) if store.policy else None
    return Address(lookup, target) if lookup else None


async def address_of(store: Store, key: str, revisions: Iterable[str | None]) -> Address | None:
    """By the first of these versions that is kept."""
    for revision in revisions:
        if revision and revision != ABSENT:
            [version] = await store.ledger.versions(store.name, [(key, revision)])
            if version:
                return address(store, version.lookup, version.target)
    return None


async def read_now(store: Store, addresses: Mapping[str, Address]) -> dict[str, Item | str]:
    """Each item, or why it cannot be read. Raises Unavailable if none can be read for now."""
    if not addresses:
        return {}
    try:
        items = await _between_writes(store, addresses)
    except Refusal as refusal:
        if refusal.report.outcome == Outcome.UNAVAILABLE:
            raise Unavailable(refusal.report.message) from None
        if len(addresses) == 1:
            return dict.fromkeys(addresses, refusal.report.message)
        found: dict[str, Item | str] = {}
        for key in addresses:
            found |= await read_now(store, {key: addresses[key]})
        return found
    moved = "its name now leads to another item"
    return {
        key: item._replace(key=key) if item.key == key or item.absent else moved
        for key, item in items.items()
    }


async def _between_writes(store: Store, addresses: Mapping[str, Address]) -> Mapping[str, Item]:
    """A read in the middle of a write may be torn, and would be reported as the truth."""
    serial = store.pack and store.pack.isolation == "serial"
    lock, trace = Lock(store.name, "read"), Trace()
    if serial and await store.ledger.acquire(lock, store.timeouts.lock) is not Turn.GRANTED:
        raise Unavailable(
            f"a slow or unanswered write holds the store {store.name}; try again soon"
        )
    try:
        return (await look_up(store, addresses, trace)).named
    finally:
        if serial:
            store.ledger.release(lock)
