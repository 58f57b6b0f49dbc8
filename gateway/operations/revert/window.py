"""The journal from the first write that is to be undone, read once and then kept up with."""

import asyncio

from gateway.ledger.journal import Query, Reader, with_whole_keys
from gateway.operations.history.past import ABSENT, may_have_changed
from gateway.operations.history.writes import Write, writes_in
from gateway.operations.revert.selection import Chosen
from gateway.stores.store import Store


class Window:
    def __init__(self, store: Store, chosen: Chosen) -> None:
        self._store, self._chosen = store, chosen
        self._reader = Reader(
            store.ledger, Query(store.name, since=chosen.since or 0, lane="writes")
        )
        self._turn, self._tick = asyncio.Lock(), -1
        self.writes: dict[str, list[Write]] = {}
        """For each item of the revert, its writes from the first that is to be undone."""
        self.spans: dict[str, tuple[str | None, str | None]] = {}
        """For each item that others have written, its revisions before and after all that."""
        self._undone = {entry for target in chosen.targets.values() for entry in target.entries}

    async def catch_up(self, tick: int | None = None) -> None:
        """Read what is new, unless the store's tick says that nothing is."""
        if self._chosen.since is None:
            return
        async with self._turn:
            if tick != self._tick:
                async for entry in self._reader.entries():
                    if may_have_changed(entry):
                        entry = await with_whole_keys(self._store.ledger, entry)
                        for key, write in writes_in(entry, self._store.pack):
                            self._add(key, write)
                self._tick = -1 if tick is None else tick

    def _add(self, key: str, write: Write) -> None:
        if target := self._chosen.targets.get(key):
            if key not in self.writes and write.id in self._undone:
                self.writes[key], target.goes = [], write.before == ABSENT
            self.writes.get(key, []).append(write)
        if key in self.spans or not (write.id in self._undone or write.restores):
            self.spans[key] = self.spans.get(key, write)[0], write.after
        if write.after == ABSENT and write.before and write.before != ABSENT:
            self._chosen.ends[key] = write.before
