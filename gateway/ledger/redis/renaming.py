"""What a store leaves on Redis under a name that it no longer has: a claim, and intents."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from gateway.ledger.base import new_id
from gateway.ledger.redis.journal import key
from gateway.ledger.redis.steps import INTENT_KEYS, Steps
from gateway.ledger.rows import NO_STORE, Intent, slot
from gateway.wire.jsontext import Json, loads

STRAY_SECONDS = 30  # A replica that serves a store closes its orphans within a second.


def intents(stored: list[bytes]) -> list[Intent]:
    return [Intent.from_json(loads(each)) for each in stored]


class Renaming:
    def __init__(self, steps_of: Callable[[str], Steps]) -> None:
        self._steps_of, self._replica = steps_of, new_id()
        self._strayed: dict[str, float] = {}  # when each stray was first seen

    async def claim(self, memory: str, store: str, seconds: float) -> str | None:
        steps, names = self._steps_of(NO_STORE), [f"claims:{slot(memory)}"]
        call: Json = {"replica": self._replica, "store": store, "settled": []}
        call["ms"] = math.ceil(seconds * 1000)
        made, found = await steps.run("claim", call, names)
        others = {name.decode(): name.decode().partition(" ")[2] for name in found}
        if not made:
            return str(*others.values())
        if not seconds or not others:
            return None
        for other in sorted(set(others.values())):
            _, unsettled = await self._open(other)
            if any(each.memory == memory for each in unsettled):
                await steps.run("claim", call | {"ms": 0}, names)
                return str(other)
        await steps.run("claim", call | {"settled": list(others)}, names)
        return None

    async def strays(self, stores: Sequence[str]) -> list[Intent]:
        async def ask(client: Any) -> Any:
            pipeline = client.pipeline(transaction=False)
            for store in stores:
                pipeline.exists(key(store, "intents"))
            return await pipeline.execute()

        found, now = [], time.monotonic()
        for store in compress(stores, await self._steps_of(NO_STORE).link.run(ask)):
            found += (await self._open(store))[0]
        self._strayed = {each.entry.id: self._strayed.get(each.entry.id, now) for each in found}
        return [each for each in found if now - self._strayed[each.entry.id] >= STRAY_SECONDS]

    async def _open(self, store: str) -> list[list[Intent]]:
        """Its orphans, and its other intents."""
        found = await self._steps_of(store).chore("intents", {"in_flight": True}, INTENT_KEYS)
        return [*map(intents, found)]
