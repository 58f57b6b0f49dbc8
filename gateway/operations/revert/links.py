"""Items that refer to others, as a relation does to its entities."""

from collections.abc import Collection, Mapping
from typing import Any

from gateway.ledger.rows import Version
from gateway.operations.history.present import locate, read_now
from gateway.operations.revert.selection import Target
from gateway.operations.scan.holdings import versions_of
from gateway.packs.lookup import Address
from gateway.policy.snapshot import Item
from gateway.stores.store import Store


def kinds_that_refer(store: Store) -> dict[str, list[str]]:
    """By the name of each lookup whose items go with others: the fields that name those."""
    rules = store.pack.rules() if store.pack else ()
    return {rule.takes.lookup.name: rule.takes.linked for rule in rules if rule.takes}


def name_of(version: Version) -> str:
    return str(version.target.get("name", version.key))


def named_in(fields: Collection[str], content: Any) -> list[str]:
    return [str(content.get(each)) for each in fields] if isinstance(content, dict) else []


async def is_absent(store: Store, target: Target) -> bool:
    address = (await locate(store, {target.key: target.versions}))[target.key]
    if isinstance(address, str):
        return False
    item = (await read_now(store, {target.key: address}))[target.key]
    return isinstance(item, Item) and item.absent


async def missing_ends(store: Store, ends: Mapping[str, str], names: set[str]) -> dict[str, str]:
    """Of the items in `ends` with one of these names, return the key of each that is absent."""
    keys = {
        key: name_of(version)
        async for key, version in versions_of(store.ledger, store.name, [*ends.items()])
        if version and name_of(version) in names and version.lookup not in kinds_that_refer(store)
    }
    found = await locate(store, {key: [ends[key]] for key in keys})
    items = await read_now(
        store, {k: each for k, each in found.items() if isinstance(each, Address)}
    )
    return {keys[key]: key for key, item in items.items() if isinstance(item, Item) and item.absent}
