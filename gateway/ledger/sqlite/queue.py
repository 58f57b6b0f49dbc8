"""One store's locks, inside one process."""

import asyncio
from collections import Counter

from msgspec import Struct

from gateway.ledger.base import Lock, Mark, Turn


class _Place(Struct):
    lock: Lock
    turn: asyncio.Future[Turn] | None = None  # None once it is granted
    mark: Mark | None = None


class _Ahead(Struct):
    """Some of the locks before a place in the queue."""

    modes: set[str] = set()
    keys: set[str] = set()

    def add(self, lock: Lock) -> None:
        self.modes.add(lock.mode)
        self.keys |= lock.keys

    def blocks(self, lock: Lock) -> bool:
        if lock.mode == "store":
            return bool(self.modes)
        return not (self.modes <= {lock.mode} and self.keys.isdisjoint(lock.keys))


class LockQueue:
    """A lock is granted when none that was asked for earlier conflicts with it."""

    def __init__(self) -> None:
        self._places: dict[str, _Place] = {}
        self.ids = self._places.keys()  # of the locks that are held or waited for
        self._modes = {"read": 0, "store": 0, "keys": 0}
        self._claimed: Counter[str] = Counter()
        self._waiting = 0

    @property
    def in_doubt(self) -> list[str]:
        return [lock_id for lock_id, place in self._places.items() if place.mark == "doubt"]

    def hold(self, lock: Lock) -> None:
        self._places[lock.id] = _Place(lock)
        self._modes[lock.mode] += 1
        for key in lock.keys:
            self._claimed[key] += 1

    async def acquire(self, lock: Lock, seconds: float) -> Turn:
        alone = lock.mode != "store" and self._modes[lock.mode] == len(self._places)
        free = not self._places or (alone and self._claimed.keys().isdisjoint(lock.keys))
        self.hold(lock)
        if free:
            return Turn.GRANTED
        self._waiting += 1
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[Turn] = loop.create_future()
        self._places[lock.id].turn = turn
        self._advance()
        ended, timer = Turn.LATE, loop.call_later(seconds, _give_up, turn)
        try:
            ended = await turn
        finally:
            timer.cancel()
            self._waiting -= 1
            if ended is not Turn.GRANTED:
                self.drop(lock.id)
        return ended

    def mark(self, lock_id: str, mark: Mark) -> None:
        if (place := self._places.get(lock_id)) and place.mark != "doubt":
            place.mark = mark
            self._advance()

    def drop(self, lock_id: str) -> None:
        if place := self._places.pop(lock_id, None):
            self._modes[place.lock.mode] -= 1
            for key in place.lock.keys:
                if (claims := self._claimed.pop(key)) > 1:
                    self._claimed[key] = claims - 1
            if self._waiting:
                self._advance()

    def _advance(self) -> None:
        ahead, in_doubt, slow = _Ahead(), _Ahead(), False
        for place in self._places.values():
            lock, turn = place.lock, place.turn
            if turn and not turn.done():
                if not ahead.blocks(lock):
                    turn.set_result(Turn.GRANTED)
                    place.turn = None
                elif in_doubt.blocks(lock):
                    turn.set_result(Turn.DOUBT)
                elif slow and lock.mode == "read":
                    turn.set_result(Turn.LATE)
            if place.turn and place.turn.done():  # It is leaving.
                continue
            ahead.add(lock)
            if place.mark == "doubt":
                in_doubt.add(lock)
            slow |= place.mark is not None
            if lock.mode == "store" and not slow:
                break


def _give_up(turn: asyncio.Future[Turn]) -> None:
    if not turn.done():
        turn.set_result(Turn.LATE)
