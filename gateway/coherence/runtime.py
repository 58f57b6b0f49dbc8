"""The stores of the configuration in force, and the work that goes on between requests."""

import asyncio
import logging
import math
from contextlib import suppress

from gateway.coherence import recovery
from gateway.coherence.store import Store
from gateway.coherence.traffic import Traffic
from gateway.config.load import Config
from gateway.ledger.base import Ledger, LedgerDown, LedgerUnusable
from gateway.ledger.opening import open_ledger
from gateway.tasks import Tasks
from gateway.telemetry import logs
from gateway.telemetry.metrics import Metrics
from gateway.upstream.channel import UpstreamError
from gateway.upstream.server import Upstream
from gateway.wire.messages import RpcError

log = logging.getLogger(__name__)

_STATUS_SECONDS = 0.5
_LIST_SECONDS = 5
_PRUNE_SECONDS = 5


class Runtime:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self.config, self.ledger = config, ledger
        self.metrics = Metrics()
        self.stores: dict[str, Store] = {}
        self.draining = False
        self.traffic = Traffic()
        self._earlier_traffic: list[Traffic] = []
        self._writes, self._chores, self._watchers = Tasks(), Tasks(), Tasks()

    @classmethod
    async def start(cls, config: Config) -> "Runtime":
        """Raises LedgerUnusable."""
        runtime = cls(config, await open_ledger(config.settings.ledger))
        try:
            await runtime.apply(config)
        except BaseException:
            await runtime.close()
            raise
        runtime._chores.detach(runtime._prune())
        return runtime

    async def apply(self, config: Config) -> None:
        """Put a configuration in force, at one instant. An unchanged server keeps running."""
        logs.hide(config.sources.secrets)
        stores = {}
        for name in config.settings.stores:
            upstream = self._upstream(name, config)
            parts = self.ledger, self.metrics, self._writes, self._chores
            stores[name] = Store(name, config, upstream, *parts)
            if name in self.stores:
                stores[name].secret = self.stores[name].secret
        await asyncio.gather(*map(self._ask_ledger, stores.values()))

        old_stores, old_watchers = self.stores, self._watchers
        earlier = [each for each in (*self._earlier_traffic, self.traffic) if each.count]
        self.config, self.stores, self._watchers = config, stores, Tasks()
        self.traffic, self._earlier_traffic = Traffic(), earlier
        for name, store in stores.items():
            if name not in old_stores or old_stores[name].upstream is not store.upstream:
                store.upstream.start()
            health = self.metrics.store_up.labels(name)
            health.set_function(lambda upstream=store.upstream: upstream.problem is None)
            self._watchers.detach(self._watch_ledger(store))
            self._watchers.detach(self._watch_tools(store))
        await old_watchers.finish(0)
        for name, old in old_stores.items():
            if name not in stores or stores[name].upstream is not old.upstream:
                self._chores.detach(self._retire(old, earlier))

    @property
    def in_flight(self) -> int:
        return self.traffic.count + sum(each.count for each in self._earlier_traffic)

    def _upstream(self, name: str, config: Config) -> Upstream:
        settings, limit = config.settings.stores[name], config.settings.limits.reply
        if (old := self.stores.get(name)) and old.upstream.serves(settings, limit):
            return old.upstream
        return Upstream(name, settings, config.base, limit)

    async def _retire(self, store: Store, users: list[Traffic]) -> None:
        try:
            while any(each.count for each in users):
                await asyncio.sleep(0.05)
            await self._writes.wait(self.grace(store))
        finally:
            await store.upstream.close()
        if store.name not in self.stores:
            self.metrics.forget(store.name)

    async def _ask_ledger(self, store: Store) -> int:
        """Returns how many intents are orphaned."""
        problem, orphans = None, 0
        try:
            store.secret, store.in_doubt, orphans, paused = await self.ledger.status(
                store.name, store.hold
            )
            store.meters.in_doubt.set(store.in_doubt)
            if paused:
                problem = "may have lost state; writes wait until earlier ones have settled"
        except LedgerDown as error:
            problem = str(error)
        except LedgerUnusable as error:
            if not self.stores:
                raise
            problem = f"cannot be used: {error}"
        if problem and problem != store.ledger_problem:
            log.error("store %s: the ledger %s", store.name, problem)
        elif store.ledger_problem and not problem:
            log.info("store %s: the ledger takes writes again", store.name)
        store.ledger_problem = problem
        store.meters.ledger_up.set(problem is None)
        return orphans

    async def _watch_ledger(self, store: Store) -> None:
        sweeping = None
        while True:
            await asyncio.sleep(_STATUS_SECONDS)
            orphans = await self._ask_ledger(store)
            if orphans and not store.upstream.starting and (not sweeping or sweeping.done()):
                sweeping = self._chores.detach(self._sweep(store))

    async def _sweep(self, store: Store) -> None:
        await self._list_tools(store)
        with suppress(LedgerDown):
            await recovery.sweep(store)

    async def _watch_tools(self, store: Store) -> None:
        """Routing and pins then rest on a recent list, and no call waits for it."""
        while True:
            await self._list_tools(store)
            await asyncio.sleep(1)

    async def _list_tools(self, store: Store) -> None:
        with suppress(UpstreamError, RpcError):
            await store.upstream.catalogue.get(
                "tools/list", store.timeouts.read, at_least=_LIST_SECONDS
            )
            store.meters.withheld.set(len(store.toolbox.withheld))

    async def _prune(self) -> None:
        while True:
            with suppress(LedgerDown):
                ages = await self.ledger.prune()
                for name in self.stores:
                    self.metrics.oldest_entry.labels(name).set(ages.get(name, 0))
            await asyncio.sleep(_PRUNE_SECONDS)

    def grace(self, *stores: Store) -> int:
        """Seconds in which a write that has just been accepted ends, unless its lookups stall."""
        each = (store.timeouts.lock + store.hold for store in stores or self.stores.values())
        return math.ceil(max(each, default=0)) + 5

    async def close(self, seconds: float = 0) -> None:
        """Wait this long at most for the writes in flight, then stop everything."""
        await self._writes.finish(seconds)
        await self._watchers.finish(0)
        await self._chores.finish(0)
        await asyncio.gather(*(store.upstream.close() for store in self.stores.values()))
        await self.ledger.close()
