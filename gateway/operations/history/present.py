"""From an item's history to what the store holds now."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from msgspec.structs import replace

from gateway.cel.expression import ExpressionError
from gateway.ledger.base import Lock, Turn
from gateway.ledger.rows import Version
from gateway.operations.history.past import NOT_KEPT, Unavailable, require_one, require_past
from gateway.packs.lookup import Address
from gateway.policy import restore_calls
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Item
from gateway.stores.lookup import look_up
from gateway.stores.runtime import Runtime
from gateway.stores.scan.scan import address_of
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import NotSent
from gateway.wire.jsontext import Json

_VERSIONS = 200  # read at once
_UNREADABLE = "it could not be read from the store; an operator with `content` is shown why"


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


async def locate(store: Store, revisions: Mapping[str, Sequence[str]]) -> dict[str, Address | str]:
    """Return where each item is today, by the first of its versions that is kept; or why not."""
    found: dict[str, Address | str] = dict.fromkeys(revisions, NOT_KEPT)
    asking, tried = [key for key, each in revisions.items() if each], 0
    while asking:
        missing = []
        for start in range(0, len(asking), _VERSIONS):
            wanted = [(key, revisions[key][tried]) for key in asking[start : start + _VERSIONS]]
            kept = await store.ledger.versions(store.name, wanted)
            for (key, _), version in zip(wanted, kept, strict=True):
                if version:
                    found[key] = await _resolved(store, version)
                elif tried + 1 < len(revisions[key]):
                    missing.append(key)
        asking, tried = missing, tried + 1
    return found


async def _resolved(store: Store, version: Version) -> Address | str:
    """The name by which it was written may lead elsewhere today, as a symlink may."""
    try:
        if not (stored := address(store, version.lookup, version.target)):
            return "the pack no longer has this kind of item"
        if not stored.lookup.resolve:
            return address_of(store, version) or stored
        *earlier, last = restore_calls.resolved(stored, store.settings.vars)
    except ExpressionError as error:
        return str(error)
    for each in earlier:
        [item] = (await read_now(store, {each.target["key"]: each})).values()
        if isinstance(item, Item) and item.present:
            last = each
            break
    return last if last.target["key"] == version.key else restore_calls.ELSEWHERE


async def read_now(
    store: Store, addresses: Mapping[str, Address], *, quotes: bool = False
) -> dict[str, Item | str]:
    """Each item, or why it cannot be read. Raises Unavailable if none can be read for now.

    A server's errors may hold content, so they are given only with `quotes`.
    """
    if not addresses:
        return {}
    try:
        items = await _between_writes(store, addresses)
    except Refusal as refusal:
        if refusal.report.outcome == Outcome.UNAVAILABLE:
            raise Unavailable(refusal.report.message) from None
        if len(addresses) == 1:
            return dict.fromkeys(addresses, refusal.report.message if quotes else _UNREADABLE)
        found: dict[str, Item | str] = {}
        for key in addresses:
            found |= await read_now(store, {key: addresses[key]}, quotes=quotes)
        return found
    return {
        key: replace(item, key=key) if item.key == key or item.absent else restore_calls.ELSEWHERE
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
