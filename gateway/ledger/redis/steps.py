"""Runs the steps in lua/ on one store's keys."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gateway.ledger.base import LedgerDown, LedgerUnusable, new_id
from gateway.ledger.redis.journal import key
from gateway.ledger.redis.link import Link, Script
from gateway.wire.jsontext import Json, dumps

VERSION_KEYS = (
    *("versions", "needs", "heads", "lasts", "weights", "ranked"),
    *("newest", "older", "last", "vanished", "attempt", "replaced"),
)
INTENT_KEYS = ("intents", "under")
NOTE_KEYS = ("notes", "noted")
HOLD_KEYS = ("holds", "held", "holders")
NOTICE_KEYS = ("notices", "due", "expiring", "heard")

_SCRIPT = Script.of("start", "locks", "versions", "journal", "steps", "oversight", "upkeep")


@functools.lru_cache(maxsize=256)
def _names(store: str, *keys: str) -> list[str]:
    return [key(store, name) for name in ("meta", "queue", "locks", *keys)]


@dataclass(slots=True)
class Steps:
    link: Link
    store: str
    hold_ms: int = 0
    origin: str = ""  # names the state that this replica last saw, so that it notices a flush
    problem: str | None = None  # why the last step of a call failed
    swept: str = ""  # the last read whose age this replica looked at

    @property
    def channel(self) -> str:
        return f"{key(self.store, 'meta')}:wake:{self.link.database}"

    def check(self) -> None:
        """A step that can wait fails at once until `status` has found Redis well again."""
        if self.problem:
            raise LedgerDown(self.problem)

    async def run(
        self, step: str, call: Json, keys: Sequence[str] = (), bodies: Sequence[bytes] = ()
    ) -> Any:
        return (await self.replicated(0, step, call, keys, bodies))[0]

    async def replicated(
        self, replicas: int, step: str, call: Json, keys: Sequence[str], bodies: Sequence[bytes]
    ) -> tuple[Any, bool]:
        """The step's result, and whether this many of Redis's replicas have what it wrote."""
        try:
            found = await self._send(replicas, step, call, keys, bodies)
        except (LedgerDown, LedgerUnusable) as error:
            self.problem = str(error)
            if step in ("status", "suspensions"):
                raise
            raise LedgerDown(self.problem) from None
        self.problem = None
        return found

    async def chore(
        self, step: str, call: Json, keys: Sequence[str] = (), bodies: Sequence[bytes] = ()
    ) -> Any:
        """A step whose failure stops no call."""
        try:
            return (await self._send(0, step, call, keys, bodies))[0]
        except LedgerUnusable as error:
            raise LedgerDown(f"cannot be used: {error}") from None

    async def _send(
        self, replicas: int, step: str, call: Json, keys: Sequence[str], bodies: Sequence[bytes]
    ) -> tuple[Any, bool]:
        known = {"origin": self.origin, "hold": self.hold_ms, "db": self.link.database}
        names = _names(self.store, *keys)
        arguments = [step.encode(), dumps(call | known | {"seed": new_id()}), *bodies]
        if replicas:
            (origin, result), copies = await self.link.replicated(
                _SCRIPT, names, arguments, replicas
            )
        else:
            (origin, result), copies = await self.link.call(_SCRIPT, names, arguments), 0
        self.origin = origin.decode()
        return result, copies >= replicas
