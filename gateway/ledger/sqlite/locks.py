"""What one gateway keeps in memory: its locks, the open intents under them, and its claims."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from gateway.ledger.base import Lock
from gateway.ledger.rows import Intent
from gateway.ledger.sqlite.queue import LockQueue
from gateway.wire.jsontext import loads


class Lease(Struct):
    """A lock's open intents, by id, and the time by which their writes must have landed."""

    until: float = 0
    intents: dict[str, Intent] = {}


class Locks:
    def __init__(self, intents: Iterable[tuple[str, str, bytes, float, bytes]]) -> None:
        """`intents` has the rows of that table. Their locks are held until their time is up."""
        self.queues: defaultdict[str, LockQueue] = defaultdict(LockQueue)
        self._leases: defaultdict[str, dict[str, Lease]] = defaultdict(dict)  # by store and lock
        self._claims: dict[str, tuple[str, float]] = {}  # by memory: the store, and until when
        locks = {}
        for _, store, shape, until, stored in intents:
            intent, (mode, keys, *_) = Intent.from_json(loads(stored)), loads(shape)
            locks[intent.lock] = lock = Lock(store, mode, frozenset(keys), str(intent.lock))
            lease = self.lease(lock)
            lease.until, lease.intents[intent.entry.id] = max(lease.until, until), intent
        for lock in locks.values():
            self.queues[lock.store].hold(lock)
            self.release(lock)

    def holds(self, lock: Lock) -> bool:
        return lock.id in self.queues[lock.store].ids

    def lease(self, lock: Lock) -> Lease:
        return self._leases[lock.store].setdefault(lock.id, Lease())

    def intents(self, store: str, *, locked: bool) -> list[Intent]:
        ids, leases = self.queues[store].ids, self._leases[store]
        wanted = leases.keys() & ids if locked else leases.keys() - ids
        return [each for lock_id in sorted(wanted) for each in leases[lock_id].intents.values()]

    def in_doubt(self, store: str) -> int:
        doubted = filter(None, map(self._leases[store].get, self.queues[store].in_doubt))
        return sum(len(each.intents) for each in doubted)

    def strays(self, served: Collection[str]) -> list[Intent]:
        others = [store for store in self._leases if store not in served]
        return [intent for store in others for intent in self.intents(store, locked=False)]

    def claim(self, memory: str, store: str, seconds: float) -> str | None:
        holder, until = self._claims.get(memory, (store, 0))
        if not seconds:
            if holder == store:
                self._claims.pop(memory, None)
            return None
        if holder != store and until > time.monotonic():
            return holder
        for name in self._leases.keys() - {store}:
            if any(each.memory == memory for each in self.intents(name, locked=True)):
                return name
        self._claims[memory] = store, time.monotonic() + seconds
        return None

    def release(self, lock: Lock) -> None:
        queue, begun = self.queues[lock.store], self._leases[lock.store].get(lock.id)
        if begun and (left := begun.until - time.time()) > 0:
            queue.mark(lock.id, "doubt")
            asyncio.get_running_loop().call_later(left, self.release, lock)
        else:
            queue.drop(lock.id)

    def withdraw(self, lock: Lock, lease: Lease, unrecorded: Iterable[Intent]) -> None:
        """Forget intents that Begin has not recorded."""
        for each in unrecorded:
            lease.intents.pop(each.entry.id, None)
        if not lease.intents:
            self._leases[lock.store].pop(lock.id, None)

    def closed(self, store: str, ids: Sequence[str], under: Lock | None) -> None:
        """Forget intents that have an outcome, and end each lock that has no other."""
        leases = self._leases[store]
        for lock_id in [under.id] if under else list(leases):
            if lease := leases.get(lock_id):
                for entry_id in ids:
                    lease.intents.pop(entry_id, None)
                if lease.intents:
                    continue
                del leases[lock_id]
            self.queues[store].drop(lock_id)
