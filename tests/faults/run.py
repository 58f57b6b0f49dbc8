"""One run: gateways on a ledger, five backends, eight clients, crowds, and faults."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from random import Random

import aiohttp

from gateway.config.load import load
from gateway.ledger.opening import open_journal
from tests.faults import memory
from tests.faults.clients import SUSPECT, Client
from tests.faults.faults import Faults, Traps
from tests.faults.history import History
from tests.faults.ledgers import Cluster, Watched
from tests.faults.memory import CROWDED_KEYS, STORES, Memory
from tests.faults.peers import over_http, over_stdio
from tests.support.agent import Agent
from tests.support.processes import ROOT, Processes, eventually
from tests.support.replica import Replica
from tests.support.wire import Wire

TIMEOUTS = {"read": 10, "write": 1, "settle": 2, "lock": 1}
HOLD = TIMEOUTS["write"] + TIMEOUTS["settle"]
CLIENTS = 8


async def without_gateway(seed, rounds):
    async def work(number):
        client = Client(number, agents, history, Random(f"{seed} {number}"))
        for _ in range(rounds):
            await client.correct()
        await client.finish()

    history = History(HOLD)
    backend = over_http(Memory("file", history, Traps().pause).serve)
    async with backend as store, aiohttp.ClientSession() as http:
        agents = {"file": ("", [Agent(http, store["url"])])}
        await asyncio.gather(*map(work, range(CLIENTS)))
    return history


class Run:
    """`code` is the checkout whose gateway runs; with `released`, without history or merging."""

    def __init__(self, directory, ledger, *, code=ROOT, released=False, min_replicas=0):
        self._directory, self._ledger = directory, ledger
        self._code, self._released = code, released
        self.history = History(
            HOLD,
            merging=frozenset(s for s, kind in STORES.items() if kind.merge and not released),
            contained=frozenset(s for s, kind in STORES.items() if kind.contained),
            min_replicas=min_replicas,
        )
        self.traps, self.no_clients = Traps(), asyncio.Lock()
        # As the gateways know them. No released pack can have `combine`.
        self.names = {s: s for s, kind in STORES.items() if code == ROOT or not kind.lists}
        self.redis, self.replicas, self._backends = None, [], {}

    def stores(self):
        return {
            self.names[store]: way | memory.settings(store, self._released) | {"timeouts": TIMEOUTS}
            for store, way in self._backends.items()
        }

    def client(self, number, random, principal=None, replica=None):
        replicas = [each.agent(principal or f"agent{number}") for each in self.replicas]
        agents = {store: (f"{store}_", replicas) for store in self.names}
        return Client(number, agents, self.history, random, not self._released, replica)

    async def _crowd(self, random):
        """Writers of different notes come to one replica at once, and so make a group.

        Now and then one of them hangs up at once, or sends what the server will refuse.
        """
        serial = [store for store in self.names if STORES[store].isolation == "serial"]
        store, replica = random.choice([*serial, serial[-1]]), random.randrange(len(self.replicas))
        clients, reading = [], []
        for number, key in enumerate(random.sample(CROWDED_KEYS, len(CROWDED_KEYS))):
            clients.append(self.client(number, random, SUSPECT if number == 1 else None, replica))
            bad = STORES[store].lists and random.random() < 0.05
            seconds = random.uniform(0.005, 0.05) if random.random() < 0.1 else None
            reading.append(clients[-1].prepare(store, key, bad=bad, seconds=seconds))
        await asyncio.gather(*(write() for write in await asyncio.gather(*reading) if write))
        return clients

    async def suffer(self, seed, *schedules):
        """Each schedule gives (fault, *arguments) in turn, and they run side by side."""
        over = asyncio.Event()

        async def work(number):
            client = self.client(number, Random(f"{seed} {number}"))
            while not over.is_set():
                async with self.no_clients:
                    pass
                await client.correct()
            await client.finish()

        async def crowds():
            random, clients = Random(f"{seed} crowds"), []
            while not over.is_set():
                async with self.no_clients:
                    await asyncio.sleep(random.uniform(0, 0.2))
                clients += await self._crowd(random)
            await asyncio.gather(*(client.finish() for client in clients))

        async def inflict(number, schedule):
            random = Random(f"{seed} faults {number}")
            for name, *arguments in schedule:
                await asyncio.sleep(random.uniform(0.2, 0.6))
                try:
                    await getattr(Faults(self, random), name)(*arguments)
                except TimeoutError:
                    self.history.complaints.append(("no write came for a fault to strike", name))
                    return
                if name != "rest":
                    self.history.faults.append(" ".join((name, *arguments)))

        async with self._started():
            async with asyncio.TaskGroup() as group:
                for number in range(CLIENTS):
                    group.create_task(work(number))
                group.create_task(crowds())
                await asyncio.wait([group.create_task(inflict(*s)) for s in enumerate(schedules)])
                await self._recovered()
                over.set()
            await self._collect()
        return self.history

    @asynccontextmanager
    async def _started(self):
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            for store in self.names:
                kind = STORES[store]
                serve = Memory(store, self.history, self.traps.pause).serve
                self._backends[store] = await enter(
                    (over_stdio if kind.stdio else over_http)(serve)
                )
            http = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
            place = stack.enter_context(Processes()), self._directory
            if self._ledger == "sentinel":
                wires = [await enter(Wire()) for _ in range(3)]
                self.redis = await asyncio.to_thread(Watched, *place, wires)
            elif self._ledger == "cluster":
                self.redis = await asyncio.to_thread(Cluster, *place)
            ledgers = [self.redis.setting(n) for n in range(3)] if self.redis else [{}]
            for ledger in ledgers:
                if self.history.min_replicas:
                    ledger["min_replicas"] = self.history.min_replicas
                self.replicas.append(
                    Replica(http, *place, self.stores(), self._code, ledger=ledger)
                )
            await asyncio.gather(*(replica.start() for replica in self.replicas))
            yield

    async def until_renamed(self, store):
        async def renamed():
            with suppress(aiohttp.ClientError):
                lists = [(await each.api("stores"))["stores"] for each in self.replicas]
                return all(self.names[store] in [s["name"] for s in each] for each in lists)

        await eventually(renamed, 60)

    async def _recovered(self):
        """Until every replica has applied a write to every store again, with nobody's help."""
        since = time.time()
        pairs = {(replica, store) for replica in range(len(self.replicas)) for store in self.names}

        def stuck():
            recent = (call for call in self.history.calls.values() if (call.answered or 0) > since)
            applied = (call for call in recent if call.report["outcome"] == "applied")
            return pairs - {(call.replica, call.read.store) for call in applied}

        with suppress(AssertionError):
            await eventually(lambda: not stuck(), 60)
        for replica, store in stuck():
            self.history.complaints.append(("takes no writes", f"{store} on replica {replica}"))

    async def _collect(self):
        """Writes in doubt get time to be closed; longest, those under a name that is gone."""
        history = self.history

        async def closed():
            await asyncio.sleep(0.5)
            history.journal = await self.replicas[0].journal()
            known = history.forgotten | {entry.get("traceId") for entry in history.journal}
            return all(each.trace in known for each in history.arrivals)

        with suppress(AssertionError):
            await eventually(closed, 60)
        if not self._released:
            history.kept = await self._kept()
        for replica in self.replicas:
            if "please report this" in (log := replica.log.read_text()):
                line = next(each for each in log.splitlines() if "please report this" in each)
                history.complaints.append(("a gateway logged a bug", line))

    async def _kept(self):
        ledger, kept = open_journal(load(self.replicas[0].config).settings.ledger), {}
        for entry in self.history.journal:
            if "sent" in entry:
                (version,) = await ledger.versions(entry["store"], list(entry["before"].items()))
                kept[entry["id"]] = version and version.content
        await ledger.close()
        return kept
