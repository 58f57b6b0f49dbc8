"""The faults. Each ends by putting right what it broke."""

import asyncio
import json
import resource
import signal
import time
from contextlib import suppress

from tests.faults.clients import SUSPECT
from tests.faults.ledgers import forgotten
from tests.faults.memory import CROWDED_KEYS, RELATED_TASK, STORES
from tests.support.processes import cli

STEPS = ("lookup", "write", "read-back")
GROUP_STEPS = tuple(f"group {step}" for step in STEPS)  # of writes that are combined
_OF_THE_MASTER = ("restart_redis", "fail_over", "cut_off_master")


class Traps:
    """Holds a write at one of its steps, so that a fault strikes just there."""

    def __init__(self):
        self._set = []

    async def catch(self, step, stores=STORES, *, stall=0):
        """The next write to come to `step`, as (call, request). The backend holds it for `stall`.

        The backend answers only after the caller has next awaited something. Writers contend for
        its note, unless the step is `only write`: the write of a note that no other touches.
        """
        caught = asyncio.get_running_loop().create_future()
        self._set.append(trap := (step, stores, caught, stall))
        try:
            async with asyncio.timeout(90):
                return await caught
        finally:
            with suppress(ValueError):
                self._set.remove(trap)

    async def pause(self, step, call, request):
        step = step if call.read.key in CROWDED_KEYS or "group" in step else f"only {step}"
        for trap in self._set:
            wanted, stores, caught, stall = trap
            if wanted == step and call.read.store in stores and not caught.done():
                caught.set_result((call, request))
                await asyncio.sleep(stall)
                return


class Faults:
    """Each method is a fault, and its arguments are words."""

    def __init__(self, run, random):
        self._run, self._random = run, random
        self._traps, self._history, self._redis = run.traps, run.history, run.redis

    def _stall(self):
        """Longer than `timeouts.write`, and not as long as `settle` on top of it."""
        return self._random.uniform(0.4, 0.65) * self._history.hold

    async def _slow_write(self, *stores):
        return await self._traps.catch("write", stores or STORES, stall=self._stall())

    async def rest(self, seconds):
        await asyncio.sleep(float(seconds))

    # Gateways

    async def _replica_at(self, step, stall=0):
        if step == "any time":
            return self._random.choice(self._run.replicas)
        call, _ = await self._traps.catch(step, stall=stall)
        return self._run.replicas[call.replica]

    async def kill_replica(self, step):
        replica = await self._replica_at(step, self._stall())
        await replica.kill()
        await replica.start()

    async def restart_replica(self):
        replica = await self._replica_at("write", self._stall())
        replica.process.terminate()
        await asyncio.to_thread(replica.process.wait, 60)
        await replica.start()

    async def freeze_replica(self, step):
        """At a step, it is for long enough that its locks go to others."""
        replica = await self._replica_at(step)
        replica.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._random.uniform(0.2 if step == "any time" else 5, 6))
        replica.process.send_signal(signal.SIGCONT)

    def _new_name(self, store):
        self._run.names[store] = f"{store}{len(self._history.renames) + 1}"
        return time.time()

    async def rename(self, store, when):
        """By a live reload, while a write is slow. Replicas reload `together` or `apart`."""
        call, _ = await self._slow_write(store)
        run, began = self._run, self._new_name(store)
        # The one that has the write on its way comes last.
        for replica in sorted(run.replicas, key=lambda each: each is run.replicas[call.replica]):
            replica.configure(run.stores())
            replica.reload()
            if when == "apart":
                await asyncio.sleep(self._history.hold * 0.7)
        await run.until_renamed(store)
        self._history.renames.append((store, began, time.time()))

    async def rename_while_down(self):
        """All are killed, and a child goes on with a write for longer than its lock is held."""
        await self._traps.catch("write", ["child"], stall=self._history.hold * 1.8)
        run, began = self._run, self._new_name("child")
        await asyncio.gather(*(replica.kill() for replica in run.replicas))
        for replica in run.replicas:
            replica.configure(run.stores())
        await asyncio.gather(*(replica.start() for replica in run.replicas))
        self._history.renames.append(("child", began, time.time()))

    async def fill_disk(self, seconds):
        """Between a write's Begin and its Finish. No file of the gateway can be written."""
        call, _ = await self._traps.catch("write", stall=0.1)
        replica, limit = self._run.replicas[call.replica], resource.RLIMIT_FSIZE
        room = resource.prlimit(replica.process.pid, limit)
        resource.prlimit(replica.process.pid, limit, (0, room[1]))
        await asyncio.sleep(2)
        async with self._run.no_clients:
            await asyncio.sleep(float(seconds) - 2)
            if await replica.metric("coherence_ledger_up") == len(self._run.names):
                self._history.complaints.append(("the ledger fails, and no metric says so", ""))
        resource.prlimit(replica.process.pid, limit, room)

    # Backends, bridges and children

    async def stall_backend(self, step):
        await self._traps.catch(step, stall=(seconds := self._stall()))
        await asyncio.sleep(seconds)

    async def break_connection(self):
        """The write lands well after the gateway has lost sight of it."""
        _, request = await self._slow_write("rows", "file")
        if request.peer.transport:
            request.peer.transport.abort()

    async def bridge_gives_up(self, store):
        _, request = await self._slow_write(store)
        request.answer(error={"code": -32001, "message": "Request timed out"})

    async def bridge_exits(self):
        _, request = await self._slow_write("bridged")
        request.peer.exit()

    async def log_line(self, store):
        """It ends as an answer to the write would."""
        _, request = await self._slow_write(store)
        request.peer.say(f"forwarding {json.dumps({'tool': 'write', 'id': request.message['id']})}")

    async def stall_child(self):
        """For longer than a lock is held for any other store."""
        await self._traps.catch("write", ["child"], stall=(seconds := self._history.hold * 1.8))
        await asyncio.sleep(seconds)

    async def freeze_child(self):
        _, request = await self._traps.catch("write", ["child"], stall=0.05)
        request.peer.say("freeze")
        if not await request.peer.gone(self._history.hold + 20):
            self._history.complaints.append(("a frozen child is not replaced", ""))
            request.peer.thaw()

    async def orphan_child(self):
        """Its gateway is killed, and it goes on with a write for longer than the lock is held."""
        call, _ = await self._traps.catch("write", ["child"], stall=self._history.hold * 2.5)
        await (replica := self._run.replicas[call.replica]).kill()
        await replica.start()

    async def odd_meta(self):
        client = self._run.client(0, self._random)
        for _ in range(3):
            await client.correct("child", {RELATED_TASK: "x"})
        await client.finish()

    # Groups

    async def half_lands(self):
        _, request = await self._traps.catch("group write", stall=0.01)
        request.most_notes = len(request.message["params"]["arguments"]["notes"]) // 2

    async def cannot_be_split(self):
        """That replica then combines nothing until it is restarted."""
        call, request = await self._traps.catch("group write", stall=0.01)
        request.chatty = True
        await asyncio.sleep(1)
        await (replica := self._run.replicas[call.replica]).kill()
        await replica.start()

    async def break_group_connection(self):
        _, request = await self._traps.catch("group write", stall=self._stall())
        if request.peer.transport:
            request.peer.transport.abort()

    async def suspend_member(self):
        """Between its group's lookup and its Begin."""
        call, _ = await self._traps.catch("group lookup", stall=self._stall())
        for command in ("suspend", "resume"):
            while (
                await cli(command, "-c", self._run.replicas[call.replica].config, SUSPECT)
            ).returncode:
                await asyncio.sleep(0.5)  # Another fault has struck its gateway or the ledger.
            await asyncio.sleep(1.5)

    # Redis. Each strikes while a write is slow: only the gateway's pause then protects it.

    async def _master_in_a_write(self):
        """In turns, a combined call and a lone write."""
        earlier = sum(fault.split()[0] in _OF_THE_MASTER for fault in self._history.faults)
        combined = "listed" in self._run.names and earlier % 2 == 0
        self._store, step = ("listed", "group write") if combined else ("rows", "write")
        master = await asyncio.to_thread(self._redis.master_of, self._run.names[self._store])
        await self._traps.catch(step, [self._store], stall=self._stall())
        return master

    async def _replace(self, old, linger=0):
        since = time.time() - self._history.hold
        new = await asyncio.to_thread(self._redis.successor, old, self._run.names[self._store])
        await asyncio.sleep(linger)
        old.kill()
        recent = {each.trace for each in self._history.arrivals if each.arrived > since}
        self._history.forgotten |= await asyncio.to_thread(forgotten, old, new, recent)
        return new

    async def restart_redis(self):
        (master := await self._master_in_a_write()).kill()
        await asyncio.to_thread(master.start)
        await asyncio.to_thread(self._redis.wait_until_whole)

    async def fail_over(self, how):
        """`planned` leaves the old master answering for a while."""
        old = await self._master_in_a_write()
        await asyncio.to_thread(self._redis.order_failover if how == "planned" else old.kill)
        new = await self._replace(old, linger=how == "planned")
        await asyncio.to_thread(self._redis.rejoin, old, new)

    async def cut_off_master(self, from_whom):
        """From `all`; or from its `peers`, while the gateways still reach it."""
        old = await self._master_in_a_write()
        wire = self._redis.wires[old]
        wire.cut(b"" if from_whom == "all" else b"REPLCONF|sentinel-")
        new = await self._replace(old, linger=2)
        wire.mend()
        await asyncio.to_thread(self._redis.rejoin, old, new)

    async def cut_off_replica(self, step):
        """A gateway loses Redis until its locks have gone to others, and keeps its backends."""
        call, _ = await self._traps.catch(step, stall=0.05)
        for wire in self._redis.wires.values():
            wire.cut(b"gateway-%d" % call.replica)
        await asyncio.sleep(self._random.uniform(4, 6))
        for wire in self._redis.wires.values():
            wire.mend()
