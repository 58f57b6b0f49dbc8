"""Clients that read a note and correct one line of it, choosing a replica anew for every call."""

import asyncio
import json
import re
import time

import aiohttp

from tests.faults.history import Call, Read
from tests.faults.memory import BAD, KEYS, LINES, STORES
from tests.support.agent import REPORT
from tests.support.gateways import token

_PATIENCE = 1.5  # Then a client goes on at another replica.
SUSPECT = "carol"  # the one principal that is ever suspended


class Client:
    """`agents` has, for each store, its tools' prefix and an agent for each replica.

    With `replica`, all its writes go to that one.
    """

    def __init__(self, number, agents, history, random, remembered=False, replica=None):
        self._line, self._agents, self._history, self._random = number, agents, history, random
        self._remembered, self._replica, self._outstanding = remembered, replica, []

    async def correct(self, store=None, meta=None):
        random = self._random
        await asyncio.sleep(random.uniform(0, 0.1))
        store = store or random.choice(list(self._agents))
        # Only its own write's Begin can have kept what a note that is never used again held.
        key = random.choice(KEYS) if random.random() < 0.9 else f"note-{self._unique()[:8]}"
        if write := await self.prepare(store, key, meta):
            await asyncio.sleep(random.uniform(0, 0.05))
            await write()

    async def prepare(self, store, key, meta=None, *, bad=False, seconds=None):
        """Read a note. Returns what sends the correction, and hangs up after `seconds`."""
        random, kind = self._random, STORES[store]
        # Each correction is an agent of its own, so that no later read moves its note.
        headers = {"Coherence-Agent": self._unique()}
        if not (read := await self._read(store, key, headers)):
            return None
        lines, unique = read.text.splitlines(keepends=True), self._unique()
        line = 1 + 2 * random.choice((self._line, self._line, LINES - 1))
        lines[line] = f"{unique}{f' {BAD}' * bad}\n"
        arguments = {"name": key, "text": "".join(lines), "if_match": read.revision}
        if self._remembered and kind.remembered and random.random() < 0.7:
            del arguments["if_match"]
        # Only a write with an idempotency key may be repeated without a new read. In a combined
        # call a write is known only by its text, so nothing would tell its tries apart.
        if keyed := random.random() < 0.5:
            headers["Idempotency-Key"] = unique

        async def write():
            for _ in range(3 if keyed and not kind.lists else 1):
                report = await self._write(read, arguments, headers, meta or {}, seconds)
                if report and report["outcome"] not in ("unknown", "busy", "unavailable"):
                    return

        return write

    def _unique(self):
        return f"{self._random.getrandbits(128):032x}"

    async def _read(self, store, key, headers):
        prefix, agents = self._agents[store]
        agent, asked = self._random.choice(agents), time.time()
        result = await _result(agent, _PATIENCE, prefix + "read_note", name=key, _headers=headers)
        if not result or result.get("isError"):
            return None
        revision = _report(result)["items"][0].get("revision")
        read = Read(store, key, result["structuredContent"]["text"], revision, asked)
        self._history.reads.append(read)
        return read

    async def _write(self, read, arguments, headers, meta, seconds):
        prefix, agents = self._agents[read.store]
        replica = self._random.randrange(len(agents)) if self._replica is None else self._replica
        call = Call(self._unique(), read, arguments["text"], replica)
        if meta:
            call.excusable += ("invalid",)
        if "if_match" not in arguments:  # A note may be lost, if that fails safe.
            call.excusable += ("precondition_required",)
        if BAD in call.text.split():
            call.excusable += ("failed",)
        if agents[0].token == token(SUSPECT):
            call.excusable += ("forbidden",)
        self._history.calls[call.trace] = call
        # Hanging up cancels a write that has not begun, so most calls are left open instead.
        seconds = seconds or (_PATIENCE if self._random.random() < 0.2 else 30)
        meta = meta | {"traceparent": f"00-{call.trace}-{'1' * 16}-01"}
        agent, tool = agents[call.replica], prefix + "write_note"
        if STORES[read.store].lists:
            note = {"name": read.key, "text": call.text}
            tool, arguments = f"{tool}s", {"notes": [note], "if_match": read.revision}

        async def send():
            result = await _result(agent, seconds, tool, **arguments, _meta=meta, _headers=headers)
            if result:
                call.report, call.answered = _report(result), time.time()
                call.heard_of = frozenset(re.findall(r"note-\w+", json.dumps(result)))

        self._outstanding.append(sending := asyncio.create_task(send()))
        await asyncio.wait([sending], timeout=_PATIENCE)
        return call.report

    async def finish(self):
        await asyncio.gather(*self._outstanding)


async def _result(agent, seconds, tool, **arguments):
    try:
        async with asyncio.timeout(seconds):
            reply = await agent.call(tool, **arguments)
    except (aiohttp.ClientError, TimeoutError):
        return None
    error = {"isError": True, "_meta": {REPORT: {"outcome": "a protocol error"}}}
    return reply.messages[-1].get("result", error)


def _report(result):
    """A client without a gateway takes the backend's word."""
    return result.get("_meta", {}).get(REPORT, {"outcome": "applied", "items": [{}]})
