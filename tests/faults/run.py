"""One run: three replicas, Redis behind Sentinels, two backends, eight clients, and faults."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from random import Random

import aiohttp

from tests.faults.clients import Client
from tests.faults.faults import Faults, Traps
from tests.faults.history import History
from tests.faults.memory import ISOLATION, Memory
from tests.support.agent import Agent
from tests.support.gateways import Gateway, write_config
from tests.support.processes import GATEWAY, Processes, eventually, free_port
from tests.support.redis import Sentinels

TIMEOUTS = {"read": 10, "write": 1, "settle": 2, "lock": 1}
CLIENTS = [f"agent{n}" for n in range(8)]
# Entries stay legible in the append-only files, which tell what a failover has lost.
_REDIS = ("--min-replicas-to-write", 1, "--rdbcompression", "no")
_REDIS += ("--auto-aof-rewrite-percentage", 0)


class Replica(Gateway):
    def __init__(self, http, processes, directory, stores, ledger):
        front, admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        config = directory / f"gateway-{front.partition(':')[2]}.yaml"
        write_config(config, stores, listen=front, admin={"listen": admin}, ledger=ledger)
        super().__init__(http, config, f"http://{front}", f"http://{admin}")
        self.log, self._processes = config.with_suffix(".log"), processes

    async def start(self):
        async def ready():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(aiohttp.ClientError):
                return await self.status("/readyz") == 200

        self.process = self._processes.start(*GATEWAY, "serve", "-c", self.config, log=self.log)
        await eventually(ready, 60)


@asynccontextmanager
async def _backends(traps):
    history = History(TIMEOUTS["write"] + TIMEOUTS["settle"])
    async with AsyncExitStack() as stack:
        memories = {name: await Memory(name, history, traps.pause).start() for name in ISOLATION}
        for memory in memories.values():
            stack.push_async_callback(memory.stop)
        yield history, memories, await stack.enter_async_context(aiohttp.ClientSession())


async def without_gateway(seed, rounds):
    async def work(client):
        for _ in range(rounds):
            await client.correct()
        await client.finish()

    async with _backends(Traps()) as (history, memories, http):
        agents = {name: [Agent(http, memory.url)] for name, memory in memories.items()}
        clients = [Client(agents, history, Random(f"{seed} {name}")) for name in CLIENTS]
        await asyncio.gather(*map(work, clients))
    return history


async def with_faults(directory, seed, *schedules, linger=0):
    """Each schedule gives (fault, *arguments) in turn, and they run side by side."""
    traps, over = Traps(), asyncio.Event()

    async def work(name):
        agents = {s: [each.agent(name, f"/mcp/{s}") for each in replicas] for s in memories}
        client = Client(agents, history, Random(f"{seed} {name}"))
        while not over.is_set():
            await client.correct()
        await client.finish()

    async def inflict(number, schedule):
        random = Random(f"{seed} {number}")
        faults = Faults(replicas, sentinels, traps, history, random)
        for name, *arguments in schedule:
            await asyncio.sleep(random.uniform(0.2, 1))
            if name == "rest":
                await asyncio.sleep(*arguments)
            else:
                await getattr(faults, name)(*arguments)
                history.faults.append(" ".join((name, *arguments)))

    async with _backends(traps) as (history, memories, http):
        with Processes() as processes:
            sentinels = await asyncio.to_thread(Sentinels, processes, directory, *_REDIS)
            stores = {name: memory.store(timeouts=TIMEOUTS) for name, memory in memories.items()}
            place = http, processes, directory
            replicas = [Replica(*place, stores, sentinels.ledger) for _ in range(3)]
            await asyncio.gather(*(replica.start() for replica in replicas))
            async with asyncio.TaskGroup() as group:
                for name in CLIENTS:
                    group.create_task(work(name))
                await asyncio.gather(
                    *(group.create_task(inflict(*s)) for s in enumerate(schedules))
                )
                await _recovered(history, len(replicas) * len(stores))
                over.set()
            await asyncio.sleep(linger)
            await _settled(sentinels.master.client)
            history.journal = await replicas[0].journal()
            for replica in replicas:
                assert "please report this" not in replica.log.read_text(), replica.log
    return history


async def _recovered(history, pairs):
    """Until every replica has applied a write to every store again, with nobody's help."""
    since = time.time()

    def writing():
        recent = (call for call in history.calls.values() if (call.answered or 0) > since)
        return {(c.replica, c.read.store) for c in recent if c.report["outcome"] == "applied"}

    await eventually(lambda: len(writing()) == pairs, 60)


async def _settled(client):
    intents = [f"coherence:{{{store}}}:intents" for store in ISOLATION]
    await eventually(lambda: not client.exists(*intents), 60)
