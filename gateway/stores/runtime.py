"""The stores of the configuration in force, and the change from one configuration to the next."""

import asyncio
import logging
import math
from collections import Counter
from contextlib import suppress
from functools import partial

from gateway.config.load import Config
from gateway.config.private import ByFamily, family
from gateway.ledger.base import Ledger, LedgerDown, LedgerUnusable
from gateway.ledger.opening import open_ledger
from gateway.stores import recovery, upkeep
from gateway.stores.gate import Gate
from gateway.stores.private.registry import PrivateStores
from gateway.stores.scan import schedule
from gateway.stores.store import Commons, Store
from gateway.stores.traffic import Traffic
from gateway.tasks import Tasks
from gateway.upstream.server import Upstream
from gateway.wire.digest import digest

log = logging.getLogger(__name__)

_PRUNE_SECONDS = 5
_SUSPENDED_SECONDS = 0.4  # A suspended principal's reads stop within a second.


class Runtime:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self.config, self.ledger = config, ledger
        self.commons = Commons(ledger)
        self.metrics = self.commons.metrics
        self.stores: dict[str, Store] = {}
        self.private = PrivateStores(self.commons, config)
        self.draining = False
        self.traffic = Traffic()
        self._earlier_traffic: list[Traffic] = []
        self._sealed: list[Gate] = []
        self._retiring: set[Store] = set()
        self._watchers = Tasks()

    @classmethod
    async def start(cls, config: Config) -> "Runtime":
        """Raises LedgerUnusable."""
        runtime = cls(config, await open_ledger(config.settings.ledger))
        runtime.commons.serving = True
        try:
            await runtime.apply(config)
            await runtime.learn_suspensions()
        except BaseException:
            await runtime.close()
            raise
        for chore in (runtime._prune, runtime._watch_suspensions, runtime.private.stop_idle):
            runtime.commons.chores.detach(chore())
        return runtime

    async def apply(self, config: Config) -> None:
        """Put a configuration in force, at one instant. An unchanged server keeps running."""
        old_stores, old_watchers = self.stores, self._watchers
        leaving = [old for old in old_stores.values() if not self._goes_on(old, config)]
        sealed = [gate for gate in self._sealed if not gate.drained.is_set()]
        sealed += [old.gate for old in leaving]
        for old in leaving:
            new = config.settings.stores.get(old.name)
            if new and old.settings.per_principal and not new.per_principal:
                self.metrics.forget(old.name)  # Its gauges would go on summing private stores.
        stores = {name: self._store(name, config, sealed) for name in config.settings.stores}
        asking = (upkeep.ask_ledger(store, starting=not old_stores) for store in stores.values())
        await asyncio.gather(*asking)

        earlier = [each for each in (*self._earlier_traffic, self.traffic) if each.count]
        self.config, self.stores, self._watchers = config, stores, Tasks()
        self.traffic, self._earlier_traffic, self._sealed = Traffic(), earlier, sealed
        for old in leaving:
            old.gate.sealed = True
            self._retiring.add(old)
            self.commons.chores.detach(self._retire(old, earlier))
        for name, store in stores.items():
            if name not in old_stores or old_stores[name].upstream is not store.upstream:
                store.upstream.start()
            health = self.metrics.store_up.labels(name)
            health.set_function(lambda upstream=store.upstream: upstream.problem is None)
            self._watchers.detach(upkeep.watch_ledger(partial(stores.__getitem__, name)))
            if not store.settings.per_principal:
                self._watchers.detach(upkeep.watch_tools(store))
                schedule.start(store, config.base, self._watchers)
        self.private.follow(config, stores)
        await old_watchers.finish(0)

    @property
    def in_flight(self) -> int:
        return self.traffic.count + sum(each.count for each in self._earlier_traffic)

    def store(self, name: str) -> Store | None:
        """As an operator names it. A store with `per_principal` is only its private ones."""
        store = self.stores.get(name)
        return store if store and not store.settings.per_principal else self.private.named(name)

    def _goes_on(self, old: Store, config: Config) -> bool:
        """Whether its writes would go to the same server, and take the same locks."""
        settings = config.settings.stores.get(old.name)
        if not settings or not old.upstream.serves(settings, config.settings.limits.reply):
            return False
        policy = config.policy(old.name)
        return (policy and policy.fingerprint) == (old.policy and old.policy.fingerprint)

    def _store(self, name: str, config: Config, sealed: list[Gate]) -> Store:
        settings, limit = config.settings.stores[name], config.settings.limits.reply
        old = self.stores.get(name)
        gate = Gate(self.ledger, name, digest(settings.identity()), sealed)
        if old and old.gate not in sealed:
            gate = old.gate
        if old and old.upstream.serves(settings, limit):
            upstream = old.upstream
        else:
            upstream = Upstream(name, settings, config.base, limit)
            upstream.before_start = gate.opened  # It may read its data only once, as it starts.
        store = Store(name, config, upstream, gate, self.commons)
        store.secret = old.secret if old else None
        return store

    async def _retire(self, store: Store, users: list[Traffic]) -> None:
        kept = any(each.upstream is store.upstream for each in self.stores.values())
        try:
            await self.private.drain(store)
            await upkeep.drain(store)
            while not kept and any(each.count for each in users):
                await asyncio.sleep(0.05)
        finally:
            self._retiring.discard(store)
            if not kept:
                await store.upstream.close()
        if store.name not in self.stores:
            self.metrics.forget(store.name)

    async def learn_suspensions(self) -> None:
        with suppress(LedgerDown, LedgerUnusable):  # The last that is known stays in force.
            self.commons.suspended = await self.ledger.suspended()

    async def _watch_suspensions(self) -> None:
        while True:
            await asyncio.sleep(_SUSPENDED_SECONDS)
            await self.learn_suspensions()

    async def _prune(self) -> None:
        problem = warned = None
        while True:
            stores = self.stores
            histories = ByFamily({name: s.settings.history for name, s in stores.items()})
            try:
                await self._recover_strays()
                if warned is not stores:  # once at the start, and after each reload
                    await self._warn_of_holds({n for n, each in histories.items() if not each})
                    warned = stores
                ages, problem = await self.ledger.prune(histories), None
                for name in self.stores:
                    own = (age for store, age in ages.items() if family(store) == name)
                    self.metrics.oldest_entry.labels(name).set(max(own, default=0))
            except (LedgerDown, LedgerUnusable) as error:
                self.metrics.prune_failures.inc()
                if problem != (problem := str(error)):
                    log.error("the ledger was not pruned: it %s", problem)
            await asyncio.sleep(_PRUNE_SECONDS)

    async def _warn_of_holds(self, without_history: set[str]) -> None:
        holds = await self.ledger.holds() if without_history else []
        for name, count in Counter(hold.store for hold in holds).items():
            if family(name) in without_history:
                dropped = f"{count:,} held {'write is' if count == 1 else 'writes are'} dropped"
                log.warning("store %s: it has no `history`, so %s", name, dropped)

    async def _recover_strays(self) -> None:
        """The writes of dead gateways in stores that nothing here watches."""
        served = {
            store.name for store in (*self.stores.values(), *self._retiring, *self.private.awake())
        }
        served |= await self.private.recover(served)
        await recovery.close_strays(self.ledger, served)

    def grace(self, *stores: Store) -> int:
        """Seconds in which a write that has just been accepted ends, unless its lookups stall."""
        each = (store.timeouts.lock + store.hold for store in stores or self.stores.values())
        return math.ceil(max(each, default=0)) + 5

    async def close(self, seconds: float = 0) -> None:
        """Wait this long at most for the writes in flight, then stop everything."""
        await self.commons.writes.finish(seconds)
        await self._watchers.finish(0)
        await self.commons.chores.finish(0)
        closing = (store.upstream.close() for store in self.stores.values())
        await asyncio.gather(*closing, self.private.close())
        await asyncio.gather(*(store.gate.give_up_claim() for store in self.stores.values()))
        await self.ledger.close()
