"""One replica's part in one store's locks on Redis."""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import dataclass

from gateway.ledger.base import LedgerDown, Lock, Mark, Turn
from gateway.ledger.redis.steps import Steps
from gateway.tasks import Tasks
from gateway.wire.jsontext import Json

log = logging.getLogger(__name__)

RENEW_SECONDS = 0.75  # a quarter of the lease
SHARE_SECONDS = 0.1


@dataclass(slots=True)
class _Shared:
    """A read lock that later reads join, with no round trip, until a writer wants the store.

    In case that word goes astray, none joins after SHARE_SECONDS.
    """

    id: str
    readers: int = 1


class Locks:
    def __init__(self, steps: Steps, tasks: Tasks) -> None:
        self._steps, self._tasks = steps, tasks
        self._ours: dict[str, str] = {}  # to be renewed, each with its mark
        self._turns: dict[str, asyncio.Future[Turn]] = {}
        self._wanted: set[str] = set()  # of those in _turns
        self._open: _Shared | None = None
        self._joined: dict[str, _Shared] = {}

    def place(self, lock: Lock) -> str:
        """The id that Redis knows the lock by."""
        return self._joined[lock.id].id if lock.id in self._joined else lock.id

    async def acquire(self, lock: Lock, seconds: float) -> Turn:
        self._steps.check()
        call: Json = {"id": lock.id, "mode": lock.mode, "keys": list(lock.keys)}
        if shared := self._open:
            if lock.mode == "read":
                shared.readers += 1
                self._joined[lock.id] = shared
                return Turn.GRANTED
            self._open = None
            if not shared.readers:
                self._ours.pop(shared.id, None)
                call["instead_of"] = shared.id
        ended = Turn.LATE
        self._turns[lock.id] = asyncio.get_running_loop().create_future()
        try:
            ended = await self._ask(lock, call, seconds)
            return ended
        finally:
            del self._turns[lock.id]
            self._wanted.discard(lock.id)
            if ended is not Turn.GRANTED:
                self._ours[lock.id] = ""
                self._release(lock.id)

    async def _ask(self, lock: Lock, call: Json, seconds: float) -> Turn:
        found, paused = await self._steps.run("acquire", call)
        if found == b"PAUSED":
            raise LedgerDown(
                f"may have lost state, so writes wait {math.ceil(paused / 1000)} s more "
                "for earlier ones to settle"
            )
        self._ours[lock.id] = ""
        shareable = lock.mode == "read" and not self._open and lock.id not in self._wanted
        if found == b"GRANTED" and shareable:
            self._open = self._joined[lock.id] = _Shared(lock.id)
            asyncio.get_running_loop().call_later(SHARE_SECONDS, self._stop_sharing, lock.id)
        if found != b"WAITING":
            return Turn[found.decode()]
        ended = Turn.LATE
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                ended = await self._turns[lock.id]
        if ended is Turn.LATE:
            self._steps.check()
        return ended

    def _stop_sharing(self, lock_id: str) -> None:
        if (shared := self._open) and shared.id == lock_id:
            self._open = None
            if not shared.readers:
                self._release(lock_id)

    def hear(self, word: str, lock_id: str) -> None:
        turn = self._turns.get(lock_id)
        if word == "WANTED":
            self._stop_sharing(lock_id)
            if turn:
                self._wanted.add(lock_id)
        elif turn and not turn.done() and word in Turn.__members__:
            turn.set_result(Turn[word])

    def mark(self, lock: Lock, state: Mark) -> None:
        if self._ours.get(lock.id, "doubt") != "doubt":
            self._ours[lock.id] = state
            self._tasks.detach(self._renew())

    def release(self, lock: Lock) -> None:
        if shared := self._joined.pop(lock.id, None):
            shared.readers -= 1
            if not shared.readers and shared is not self._open:
                self._release(shared.id)
        elif lock.mode != "read" or not self._is_shared(lock.id):
            self._release(lock.id)

    def _is_shared(self, lock_id: str) -> bool:
        return any(each and each.id == lock_id for each in (self._open, *self._joined.values()))

    def ended(self, lock_id: str) -> None:
        self._ours.pop(lock_id, None)

    def _release(self, lock_id: str) -> None:
        async def release() -> None:
            try:
                await self._steps.run("release", {"id": lock_id})
            except LedgerDown as error:  # `status` reports the outage.
                log.debug("a lock is left to run out, as the ledger %s", error)

        if self._ours.pop(lock_id, None) is not None:
            self._tasks.detach(release())

    async def keep_alive(self) -> None:
        """It also finds a dead holder, and a word that went astray."""
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            await self._renew()

    async def _renew(self) -> None:
        if ours := list(self._ours.items()):
            try:
                found = await self._steps.run("renew", {"locks": ours})
            except LedgerDown:  # Each waiter raises it.
                found = [b"LATE"] * len(ours)
            for (lock_id, _), word in zip(ours, found, strict=True):
                self.hear(word.decode(), lock_id)

    def close(self) -> None:
        if self._open:
            self._stop_sharing(self._open.id)
