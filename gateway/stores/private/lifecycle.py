"""One principal's private store: started when it is used, and stopped when it is idle."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.config import private
from gateway.config.load import Config
from gateway.stores import upkeep
from gateway.stores.gate import Gate
from gateway.stores.scan import schedule
from gateway.stores.store import Store
from gateway.tasks import Tasks
from gateway.upstream.channel import NotSent
from gateway.upstream.server import Upstream
from gateway.wire.digest import digest

_POLL_SECONDS = 0.02
_CHANGING_OVER = "is changing over to a new configuration"


class Capacity:
    """Limits how many private stores run at once. Each counts until its server has exited."""

    def __init__(self) -> None:
        self.awake: set[Lifecycle] = set()

    async def admit(self, lifecycle: "Lifecycle", most: int) -> None:
        """Wait until fewer than `most` run, stopping an idle one if there is any."""
        while len(self.awake) >= most:
            idle = [each for each in self.awake if each.idle]
            if not idle or not await min(idle, key=lambda each: each.last_used).rest():
                await asyncio.sleep(_POLL_SECONDS)
        self.awake.add(lifecycle)


class Lifecycle:
    """Starts and stops one private store. `family` is the configured store that it copies."""

    def __init__(self, name: str, family: Store, config: Config, capacity: Capacity) -> None:
        self._name, self._capacity = name, capacity
        settings = private.filled(family.settings, name)
        self._upstream = Upstream(name, settings, config.base, config.settings.limits.reply)
        self._gate = Gate(family.ledger, name, digest(settings.identity()), ())
        self._users, self._changing, self._watcher = 0, asyncio.Lock(), Tasks()
        self._scanner = Tasks()
        self.awake, self.last_used = False, 0.0
        self.store = self._describe(family, config)

    def follow(self, family: Store, config: Config) -> None:
        """Take a configuration that leaves the server and the locks as they are."""
        secret, self.store = self.store.secret, self._describe(family, config)
        self.store.secret = secret
        if self.awake:
            earlier, self._scanner = self._scanner, Tasks()
            family.commons.chores.detach(earlier.finish(0))
            schedule.start(self.store, config.base, self._scanner)

    def _describe(self, family: Store, config: Config) -> Store:
        self._family, self._config, name = family, config, self._name
        store = Store(name, config.including(name), self._upstream, self._gate, family.commons)
        store.lifecycle = self
        return store

    @property
    def idle(self) -> bool:
        return self.awake and not (self._users or self._gate.writes or self._changing.locked())

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Start its server if need be, and keep it running meanwhile. Raises NotSent."""
        self._users += 1
        try:
            async with self._changing:
                if not self.awake:
                    await self._wake()
            yield
        finally:
            self._users, self.last_used = self._users - 1, time.monotonic()

    async def _wake(self) -> None:
        if self._family.gate.sealed:
            raise NotSent(_CHANGING_OVER)
        self._prepare()
        try:
            await self._take_a_place()
            await upkeep.ask_ledger(self.store)
            if self._family.gate.sealed:
                raise NotSent(_CHANGING_OVER)
        except BaseException:
            self._capacity.awake.discard(self)
            raise
        self.awake = True
        self._upstream.start()
        self._watcher.detach(upkeep.watch_ledger(lambda: self.store))
        schedule.start(self.store, self._config.base, self._scanner)

    async def _take_a_place(self) -> None:
        problem = _CHANGING_OVER
        try:
            async with asyncio.timeout(self.store.timeouts.lock):
                await self._family.gate.opened()
                problem = "cannot be started, as too many others are busy (limits.private_stores)"
                await self._capacity.admit(self, self._config.settings.limits.private_stores)
        except TimeoutError:
            raise NotSent(problem) from None

    def _prepare(self) -> None:
        own = self.store.settings.identity()
        if any(other.identity() == own for other in self._config.settings.stores.values()):
            problem = "would be the same memory as a shared store; an operator must keep them apart"
            raise NotSent(problem, lasting=True)
        try:
            private.make_directories(self._family.settings, self._name, self._config.base)
        except OSError as error:
            raise NotSent(f"could not be given its directory ({error.strerror})") from None

    async def rest(self) -> bool:
        """Stop it, if nothing is under way. That goes on if the caller is cancelled."""
        return bool(await asyncio.shield(self.store.commons.chores.detach(self._rest())))

    async def _rest(self) -> bool:
        if not self.idle:
            return False
        async with self._changing:
            if await upkeep.ask_ledger(self.store):  # Its server is needed to close those writes.
                self.last_used = time.monotonic()
                return False
            await self.stop()
        return True

    async def drain(self) -> None:
        """After its family's gate is sealed: returns once none of its writes can still land."""
        self._gate.sealed = True
        await self._scanner.finish(0)
        if self.awake:
            await upkeep.drain(self.store)

    async def retire(self) -> None:
        while self.awake and not await self.rest():
            await asyncio.sleep(_POLL_SECONDS)

    async def stop(self) -> None:
        await self._watcher.finish(0)
        await self._scanner.finish(0)
        await self._upstream.close()
        await self._gate.give_up_claim()
        self.awake = False
        self._capacity.awake.discard(self)
