"""Clients that read a note and correct it, choosing a replica anew for every call."""

import asyncio
import time

import aiohttp

from tests.faults.history import Call, Read
from tests.faults.memory import ISOLATION, KEYS
from tests.support.agent import REPORT

_PATIENCE = 1.5  # Then a client goes on at another replica.


class Client:
    """`agents` has, for each store, an agent for each replica."""

    def __init__(self, agents, history, random):
        self._agents, self._history, self._random = agents, history, random
        self._outstanding = []

    async def correct(self):
        random = self._random
        await asyncio.sleep(random.uniform(0, 0.1))
        store, key = random.choice(list(ISOLATION)), random.choice(KEYS)
        if not (read := await self._read(store, key)):
            return
        await asyncio.sleep(random.uniform(0, 0.05))
        text = self._unique()
        # Only a write with an idempotency key may be repeated without a new read.
        headers = {"Idempotency-Key": text} if random.random() < 0.5 else {}
        for _ in range(3 if headers else 1):
            report = await self._write(read, text, headers)
            if report and report["outcome"] not in ("unknown", "busy", "unavailable"):
                return

    def _unique(self):
        return f"{self._random.getrandbits(128):032x}"

    async def _read(self, store, key):
        agent = self._random.choice(self._agents[store])
        result = await _result(agent, _PATIENCE, "read_note", name=key)
        if not result or result.get("isError"):
            return None
        revision = _report(result)["items"][0].get("revision")
        self._history.reads.append(Read(store, key, result["structuredContent"]["text"], revision))
        return self._history.reads[-1]

    async def _write(self, read, text, headers):
        agents = self._agents[read.store]
        call = Call(self._unique(), read, text, self._random.randrange(len(agents)))
        self._history.calls[call.trace] = call
        # Hanging up cancels a write that has not begun, so most calls are left open instead.
        seconds = _PATIENCE if self._random.random() < 0.2 else 30
        sending = asyncio.create_task(self._send(agents[call.replica], seconds, call, headers))
        self._outstanding.append(sending)
        await asyncio.wait([sending], timeout=_PATIENCE)
        return call.report

    async def _send(self, agent, seconds, call, headers):
        result = await _result(
            agent,
            seconds,
            "write_note",
            name=call.read.key,
            text=call.text,
            if_match=call.read.revision,
            _meta={"traceparent": f"00-{call.trace}-{'1' * 16}-01"},
            _headers=headers,
        )
        if result:
            call.report, call.answered = _report(result), time.time()

    async def finish(self):
        await asyncio.gather(*self._outstanding)


async def _result(agent, seconds, tool, **arguments):
    try:
        async with asyncio.timeout(seconds):
            return (await agent.call(tool, **arguments)).result
    except (aiohttp.ClientError, TimeoutError):
        return None


def _report(result):
    """A client without a gateway takes the backend's word."""
    return result.get("_meta", {}).get(REPORT, {"outcome": "applied", "items": [{}]})
