"""The private stores of every store that has `per_principal`."""

import asyncio
import time
from contextlib import suppress
from weakref import WeakValueDictionary

from gateway.config.load import Config
from gateway.config.private import canonical
from gateway.config.private import family as family_of
from gateway.stores.private.lifecycle import Capacity, Lifecycle
from gateway.stores.store import Commons, Store
from gateway.upstream.channel import NotSent

IDLE_CHECK_SECONDS = 1


class PrivateStores:
    def __init__(self, commons: Commons, config: Config) -> None:
        self._commons, self._config, self._capacity = commons, config, Capacity()
        self._families: dict[str, Store] = {}
        # Each is kept while it is awake or can still be woken, so a name never has two.
        self._lifecycles: WeakValueDictionary[tuple[object, str], Lifecycle] = WeakValueDictionary()

    def store(self, name: str, family: Store, config: Config) -> Store:
        """By its name in the ledger. Nothing is started until it is `in_use`."""
        # The request may have begun under an earlier configuration.
        if (current := self._families.get(family.name)) and current.gate is family.gate:
            family, config = current, self._config
        if not (lifecycle := self._lifecycles.get((family.gate, name))):
            lifecycle = self._lifecycles[family.gate, name] = Lifecycle(
                name, family, config, self._capacity
            )
        return lifecycle.store

    def named(self, name: str) -> Store | None:
        family = self._families.get(family_of(name))
        if not family or not name.partition("/")[2]:
            return None
        return self.store(canonical(name), family, self._config)

    def awake(self) -> list[Store]:
        return sorted(
            (lifecycle.store for lifecycle in self._capacity.awake), key=lambda store: store.name
        )

    def follow(self, config: Config, stores: dict[str, Store]) -> None:
        """A configuration has come into force."""
        self._config = config
        self._families = {name: s for name, s in stores.items() if s.settings.per_principal}
        for family in self._families.values():
            self._sum_up(family)
            for lifecycle in self._of(family):
                lifecycle.follow(family, config)

    def _of(self, family: Store) -> list[Lifecycle]:
        return [
            lifecycle for (gate, _), lifecycle in self._lifecycles.items() if gate is family.gate
        ]

    def _sum_up(self, family: Store) -> None:
        """They share their family's series, so each gauge speaks for all that are awake."""

        def members() -> list[Store]:
            return [store for store in self.awake() if store.label == family.name]

        def answers() -> bool:
            failing = [s.upstream.problem and not s.upstream.starting for s in members()]
            return not failing or not all(failing)

        meters, owed = family.meters, self._commons.unrecorded
        self._commons.metrics.store_up.labels(family.name).set_function(answers)
        meters.in_doubt.set_function(lambda: sum(each.in_doubt for each in members()))
        meters.ledger_up.set_function(
            lambda: not any(each.ledger_problem for each in (family, *members()))
        )
        meters.unrecorded.set_function(
            lambda: sum(count for name, count in owed.items() if family_of(name) == family.name)
        )
        meters.withheld.set_function(
            lambda: max((len(each.toolbox.withheld) for each in members()), default=0)
        )

    async def drain(self, family: Store) -> None:
        """Once its gate is sealed: returns when no write of its private stores can still land."""
        lifecycles = self._of(family)
        await asyncio.gather(*(lifecycle.drain() for lifecycle in lifecycles))
        for lifecycle in lifecycles:
            self._commons.chores.detach(lifecycle.retire())

    async def stop_idle(self) -> None:
        while True:
            await asyncio.sleep(IDLE_CHECK_SECONDS)
            for lifecycle in self._capacity.awake:
                if (
                    lifecycle.idle
                    and time.monotonic() > lifecycle.last_used + lifecycle.store.timeouts.idle
                ):
                    self._commons.chores.detach(lifecycle.rest())

    async def recover(self, served: set[str]) -> set[str]:
        """Wake each that has a dead gateway's write, as its principal may never call again.

        It stays awake until its watcher has closed that write. Returns the names of those.
        """
        strays = await self._commons.ledger.strays(served) if self._families else []
        stores = {store for intent in strays if (store := self.named(intent.entry.store))}
        for store in stores:
            self._commons.chores.detach(_wake(store))
        return {store.name for store in stores}

    async def close(self) -> None:
        await asyncio.gather(*(lifecycle.stop() for lifecycle in list(self._capacity.awake)))


async def _wake(store: Store) -> None:
    with suppress(NotSent):  # It is tried again, for as long as the write has no outcome.
        async with store.in_use():
            pass
