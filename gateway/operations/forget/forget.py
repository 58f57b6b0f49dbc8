"""Erases a text or a key from the ledger, and finds the items in the store that still hold it."""

from gateway.config.private import family
from gateway.failure import Failure
from gateway.ledger.forget import Findings, erase, holds, preview
from gateway.operations import actions
from gateway.operations.history.past import is_family, require_past
from gateway.operations.history.present import address, read_now, served
from gateway.operations.readers.gaps import coverage
from gateway.operations.review.queue import tell_forgotten
from gateway.policy.outcome import Event
from gateway.policy.snapshot import Item
from gateway.stores.reads import kept_for
from gateway.stores.runtime import Runtime
from gateway.wire.jsontext import Json


async def forget(
    runtime: Runtime, operator: str, store: str, match: str | None, key: str | None, dry_run: bool
) -> Json:
    """The admin API's answer. The journal says that it happened, and not what was erased."""
    await require_past(runtime.config, runtime.ledger, store)
    if store not in runtime.stores:
        private = runtime.store(store)
        await runtime.ledger.status(store, private.hold if private else 0)
    if not dry_run and (its := runtime.store(store)) and (seconds := kept_for(its.settings)):
        await coverage(its, seconds)  # Reads that still wait would reach the ledger afterwards.
    found = await (preview if dry_run else erase)(runtime.ledger, store, match=match, key=key)
    if not dry_run:
        count = found.versions + found.entries + len(found.holds)
        await actions.record(runtime, Event.FORGOT, operator, store=store, count=count)
        await tell_forgotten(runtime, found.holds)
    caveats = [found.caveat]
    if is_family(runtime.config, store):
        caveats.append(f"No private store was searched: forget in each, as in {store}/alice.")
    items = await _items_now(runtime, store, found)
    live = [
        name
        for name, item in items.items()
        if item.present and (match is None or holds(match, name, item.content))
    ]
    settings = runtime.config.settings.stores.get(family(store))
    if live and settings and settings.history and settings.history.scan:
        caveats.append("The next scan takes in again what the store still has.")
    return {
        "versions": found.versions,
        "entries": found.entries,
        "holds": [each.id for each in found.holds],
        "keys": found.keys,
        "items": [each.key for each in found.items],
        "live": live,
        "unchecked": sorted({*found.keys, *(each.key for each in found.items)} - items.keys()),
        "pending": found.pending,
        "caveat": " ".join(filter(None, caveats)) or None,
    }


async def _items_now(runtime: Runtime, name: str, found: Findings) -> dict[str, Item]:
    """Those that can be read. A store that is down does not keep its past from being erased."""
    if not found.items:
        return {}
    try:
        async with served(runtime, name) as store:
            places = {each.key: address(store, each.lookup, each.target) for each in found.items}
            items = await read_now(store, {key: place for key, place in places.items() if place})
    except Failure:
        return {}
    return {key: item for key, item in items.items() if isinstance(item, Item)}
