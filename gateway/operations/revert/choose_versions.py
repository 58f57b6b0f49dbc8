"""Finds the versions that a selection goes back to: one item's, or the whole store's."""

from contextlib import aclosing

from gateway.config.load import Config
from gateway.failure import Failure
from gateway.ledger.journal import Query, parse_time, timestamp
from gateway.operations.history.past import ABSENT, Past, revision_in
from gateway.operations.revert import links
from gateway.operations.revert.selection import Chosen, Left, Selection, Target
from gateway.operations.scan.holdings import changes, general_gaps, store_at, versions_of
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.scan import scan, terms
from gateway.stores.scan.state import unkept
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

SINCE_THE_PREVIEW = "it has changed since the preview"
_TOO_LARGE = "it exceeded `history.item` when it was last seen, and is not kept"


async def choose_key(config: Config, store: Store, selection: Selection) -> Chosen:
    key, chosen = selection.key, Chosen(selection.to_json())
    assert key is not None
    at = parse_time(selection.at) if selection.at else None
    state = await Past(config, store.ledger, store.name, key).state(at, selection.revision)
    if state["state"] == "unknown":
        chosen.left.append(Left(key, [], state["reason"]))
        return chosen
    revision, chosen.note = state["revision"], state.get("note")
    if state.get("asOf") not in (None, selection.at):
        seen = f"this is the item as it was last seen before then, at {state['asOf']}"
        chosen.note = "; ".join(filter(None, (seen, chosen.note)))
    chosen.selection = {"store": store.name, "key": key, "revision": revision}
    target = chosen.targets[key] = _target(key, revision, current=selection.current)
    removal = None
    async with aclosing(changes(store.ledger, Query(store.name, key, newest_first=True))) as found:
        async for entry in found:
            before, after = (revision_in(entry, side, key) for side in ("before", "after"))
            target.versions += [each for each in (after, before) if each and each != ABSENT]
            if target.versions and (after, before) != (ABSENT, ABSENT):
                removal = entry if after == ABSENT else None
                break
    if revision != ABSENT and links.kinds_that_refer(store):
        await _add_what_went_with_it(config, store, chosen, target, removal)
    return chosen


async def _add_what_went_with_it(
    config: Config, store: Store, chosen: Chosen, target: Target, removal: Json | None
) -> None:
    """An item that comes back brings back what referred to it, such as an entity's relations."""
    if not await links.is_absent(store, target):
        return
    went: dict[str, str] = {}
    at: int | None
    if removal and removal["principal"]:
        went = {key: removal["before"][key] for key in removal.get("taken", ())}
        at = parse_time(removal["time"]) - 1
    else:  # It was lost around the gateway, and the others may have been found missing earlier.
        at = await _before_drift(store, removal) if removal else None
    held = (await store_at(config, store.ledger, store.name, at)).present()
    [own] = await store.ledger.versions(store.name, [(target.key, target.versions[0])])
    name, named = own and links.name_of(own), set[str]()
    keys: dict[str, str] = {}  # by name
    kinds = links.kinds_that_refer(store)
    async for key, version in versions_of(store.ledger, store.name, [*(held | went).items()]):
        if version and version.lookup not in kinds:
            keys[links.name_of(version)] = key
        elif version:
            ends = links.named_in(kinds[version.lookup], version.content)
            if key in went or name in ends:
                went[key] = version.revision
                named.update(ends)
    chosen.ends = {keys[each]: held[keys[each]] for each in named & keys.keys()}
    for key, revision in went.items():
        chosen.targets.setdefault(key, _target(key, revision, current=ABSENT))


async def _before_drift(store: Store, drift: Json) -> int:
    """Return the moment before the unbroken row of drift entries that ends with this one."""
    first = until = parse_time(drift["time"])
    query = Query(store.name, until=until, newest_first=True, lane="writes")
    async with aclosing(changes(store.ledger, query)) as found:
        async for entry in found:
            if entry["principal"] or any(entry.get("after", {}).values()):
                break
            first = parse_time(entry["time"])
    return first - 1


async def choose_all(config: Config, store: Store, selection: Selection) -> Chosen:
    assert selection.at
    chosen, at = Chosen(selection.to_json()), parse_time(selection.at)
    scanned = await _scan_now(store)
    until = parse_time(selection.until) if selection.until else await _last_change(store)
    chosen.selection["until"] = timestamp(until)
    then = await store_at(config, store.ledger, store.name, at)
    now = (await store_at(config, store.ledger, store.name, None)).revisions
    later = {
        key
        async for entry in changes(store.ledger, Query(store.name, since=until + 1, lane="writes"))
        for key in entry["keys"]
        if entry["tool"] != "revert" and entry["before"].get(key) != entry.get("after", {}).get(key)
    }
    # What is outside `history.include` is no gap here, as each such item is read.
    gaps = await general_gaps(store.ledger, store.name, then.scan._replace(left_out=0), at)
    chosen.left += [Left(None, [], gap) for gap in gaps]
    large, _ = await unkept(store.ledger, store.name)
    for key in sorted(large):
        if then.revisions.get(key) in (None, ABSENT):
            then.revisions.pop(key, None)
            chosen.left.append(Left(key, [], _TOO_LARGE))
    reach = Reach(*terms(store)) if scanned and terms(store)[0].include else None
    for key, revision in then.revisions.items():
        current = now.get(key) or ABSENT
        if revision == current and (scanned or revision == ABSENT):
            if reach and current != ABSENT and not reach.takes(key):
                chosen.targets[key] = Target(key, [], current, current, [current], unscanned=True)
            continue
        if revision is None:
            chosen.left.append(Left(key, [], "what it held at that time is not on record"))
        elif key in later:
            chosen.left.append(Left(key, [], SINCE_THE_PREVIEW))
        else:
            chosen.targets[key] = _target(key, revision, current)
    chosen.note = (
        "a change that was made around the gateway counts from when it was found, "
        "which may be later than it was made"
    )
    return chosen


async def _scan_now(store: Store) -> bool:
    """Put on record what has been changed around the gateway, in a store that is scanned."""
    history = store.settings.history
    if not (history and history.scan) and not await store.ledger.last_scan(store.name):
        return False
    try:
        await scan(store)
    except Failure:  # The holdings' gaps say so.
        return False
    return True


async def _last_change(store: Store) -> int:
    query = Query(store.name, newest_first=True, lane="writes")
    async with aclosing(changes(store.ledger, query)) as found:
        entry = await anext(found, None)
    return parse_time(entry["time"]) if entry else 0


def _target(key: str, revision: str, *others: str, current: str | None = None) -> Target:
    versions = [each for each in (revision, *others) if each != ABSENT]
    return Target(key, [], revision, current, versions, goes=revision == ABSENT)
