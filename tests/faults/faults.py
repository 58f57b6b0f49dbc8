"""The faults. Each ends by putting right what it broke."""

import asyncio
import re
import signal
import time
from collections import defaultdict, deque

from tests.support.redis import until

STEPS = ("lookup", "write", "read-back")

_ON_DISK = re.compile(
    rb'("entry":)?\{"id":"\w+","store":"\w+","principal":"\w+","tool":"\w+","outcome":"(\w+)",'
    rb'"keys":\["\w+"\],"traceId":"(\w+)"'
)


class Traps:
    """Holds a write at one of its steps, so that a fault strikes just there."""

    def __init__(self):
        self._set = defaultdict(deque)

    async def catch(self, step, *, stall=0):
        """The next write to come to `step`, as (call, request). The backend holds it for `stall`.

        The backend answers only after the caller has next awaited something.
        """
        caught = asyncio.get_running_loop().create_future()
        self._set[step].append((caught, stall))
        async with asyncio.timeout(90):
            return await caught

    async def pause(self, step, call, seen):
        if self._set[step]:
            caught, stall = self._set[step].popleft()
            caught.set_result((call, seen))
            await asyncio.sleep(stall)


class Faults:
    def __init__(self, replicas, sentinels, traps, history, random):
        self._replicas, self._sentinels, self._traps = replicas, sentinels, traps
        self._history, self._random = history, random

    def _stall(self):
        """Longer than `timeouts.write`, and not as long as `settle` on top of it."""
        return self._random.uniform(0.4, 0.65) * self._history.hold

    async def _replica_at(self, step, stall=0):
        if step == "any time":
            return self._random.choice(self._replicas)
        call, _ = await self._traps.catch(step, stall=stall)
        return self._replicas[call.replica]

    async def kill_replica(self, step):
        replica = await self._replica_at(step, self._stall())
        replica.process.kill()
        await asyncio.to_thread(replica.process.wait)
        await replica.start()

    async def freeze_replica(self, step):
        """At a step, it is for long enough that its locks go to others."""
        replica = await self._replica_at(step)
        replica.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(self._random.uniform(5 if step in STEPS else 0.2, 6))
        replica.process.send_signal(signal.SIGCONT)

    async def stall_backend(self, step):
        await self._traps.catch(step, stall=(seconds := self._stall()))
        await asyncio.sleep(seconds)

    async def break_connection(self):
        """The write lands well after the gateway has lost sight of it."""
        _, seen = await self._traps.catch("write", stall=self._stall())
        if seen.http.transport:
            seen.http.transport.abort()

    async def restart_redis(self):
        master = await self._strike_master(lambda master: master.kill())
        await asyncio.to_thread(master.start)
        await asyncio.to_thread(self._sentinels.wait_until_whole)

    async def fail_over(self, how):
        """`planned` leaves the old master answering for a while, as a partition does."""
        sentinels = self._sentinels

        def order(_):
            until(lambda: sentinels.clients[0].sentinel_failover(sentinels.NAME))

        def replace(old):
            new = until(lambda: (found := sentinels.master) is not old and found)
            if how == "planned":
                time.sleep(1)
                old.kill()
            self._history.forgotten |= _forgotten(old, new)
            old.start("--replicaof", "127.0.0.1", new.port)
            sentinels.wait_until_whole()

        old = await self._strike_master(order if how == "planned" else lambda m: m.kill())
        await asyncio.to_thread(replace, old)

    async def _strike_master(self, harm):
        """While a write is on its way, and slow: only the gateway's pause then protects it."""
        master = await asyncio.to_thread(until, lambda: self._sentinels.master)
        await self._traps.catch("write", stall=self._stall())
        await asyncio.to_thread(harm, master)
        return master


def _on_disk(node):
    """Each (trace, outcome) in a node's append-only files. An intent's outcome is None."""
    found = set()
    for file in (node.directory / "appendonlydir").iterdir():
        for match in _ON_DISK.finditer(file.read_bytes()):
            found.add((match[3].decode(), None if match[1] else match[2]))
    return found


def _forgotten(old, new):
    kept = _on_disk(new)
    known = {trace for trace, _ in kept}
    lost = _on_disk(old) - kept
    return {trace for trace, outcome in lost if outcome or trace not in known}
