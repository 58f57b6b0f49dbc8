"""One store's locks, inside one process."""

import asyncio
from collections import Counter
from dataclasses import dataclass

from gateway.ledger.base import Lock


@dataclass(slots=True)
class _Place:
    lock: Lock
    turn: asyncio.Future[bool] | None  # None once it is granted
    in_doubt: bool = False


class LockQueue:
    """A lock is granted when none that was asked for earlier conflicts with it."""

    def __init__(self) -> None:
        self._places: dict[str, _Place] = {}
        self._modes = {"read": 0, "store": 0, "keys": 0}
        self._claimed: Counter[str] = Counter()
        self._waiting = 0

    def __contains__(self, lock_id: str) -> bool:
        return lock_id in self._places

    @property
    def in_doubt(self) -> int:
        return sum(place.in_doubt for place in self._places.values())

    def hold(self, lock: Lock) -> None:
        self._places[lock.id] = _Place(lock, None)
        self._modes[lock.mode] += 1
        for key in lock.keys:
            self._claimed[key] += 1

    async def acquire(self, lock: Lock, seconds: float) -> bool:
        alone = lock.mode != "store" and self._modes[lock.mode] == len(self._places)
        free = not self._places or (alone and self._claimed.keys().isdisjoint(lock.keys))
        self.hold(lock)
        if free:
            return True
        self._waiting += 1
        turn = self._places[lock.id].turn = asyncio.get_running_loop().create_future()
        self._advance()
        granted = False
        try:
            async with asyncio.timeout(None if turn.done() else seconds):
                granted = await turn
        except TimeoutError:
            pass
        finally:
            self._waiting -= 1
            if not granted:
                self.drop(lock.id)
        return granted

    def doubt(self, lock_id: str) -> None:
        if place := self._places.get(lock_id):
            place.in_doubt = True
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
        reading = writing = whole = doubt = False
        taken: set[str] = set()
        for place in self._places.values():
            lock, turn = place.lock, place.turn
            if turn and not turn.done():
                if lock.mode == "read":
                    free = not writing
                elif lock.mode == "store":
                    free = not (reading or writing)
                else:
                    free = not (reading or whole) and taken.isdisjoint(lock.keys)
                if free or (doubt and lock.mode == "read"):
                    turn.set_result(free)
                    place.turn = None
            reading |= lock.mode == "read"
            writing |= lock.mode != "read"
            whole |= lock.mode == "store"
            doubt |= place.in_doubt
            taken |= lock.keys
            if whole and not doubt:
                break
