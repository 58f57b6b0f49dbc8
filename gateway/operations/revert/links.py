"""Keeps a revert from bringing back what refers to an item that another has since deleted."""

from typing import Any

from gateway.ledger.journal import Query, Reader, with_whole_keys
from gateway.operations.history.present import address, read_now
from gateway.operations.revert.selection import Chosen
from gateway.packs.lookup import Address, Lookup
from gateway.policy.snapshot import Item
from gateway.stores.store import Store


class Links:
    def __init__(self, store: Store, chosen: Chosen) -> None:
        self._store, self._targets = store, chosen.targets.values()
        self._deleted: dict[str, dict[str, Address]] = {}  # by tool, then by name

    async def broken(self, lookup: Lookup, content: Any) -> str | None:
        """The key of an absent item whose deletion would have taken this one, had it been there."""
        assert self._store.pack
        for tool, rules in self._store.pack.tools.items():
            for takes in (rule.takes for rule in rules if rule.takes and rule.takes.linked):
                if takes.lookup.name != lookup.name or not isinstance(content, dict):
                    continue
                if tool not in self._deleted:
                    self._deleted[tool] = await self._deletions(tool)
                found = (self._deleted[tool].get(str(content.get(each))) for each in takes.linked)
                ends = {each.target["key"]: each for each in found if each}
                for key, item in (await read_now(self._store, ends)).items():
                    if isinstance(item, Item) and item.absent:
                        return key
        return None

    async def _deletions(self, tool: str) -> dict[str, Address]:
        """Those by this tool that are not being undone."""
        store, found = self._store, {}
        chosen = {entry for target in self._targets for entry in target.entries}
        query = Query(store.name, tool=tool, since=min(target.since for target in self._targets))
        async for stored in Reader(store.ledger, query).entries():
            if stored["id"] in chosen:
                continue
            entry = await with_whole_keys(store.ledger, stored)
            before, taken = entry.get("before", {}), set(entry.get("taken", ()))
            named = [(key, revision) for key, revision in before.items() if key not in taken]
            for version in await store.ledger.versions(store.name, [n for n in named if n[1]]):
                if version and (place := address(store, version.lookup, version.target)):
                    found[str(version.target.get("name", version.key))] = place
        return found
