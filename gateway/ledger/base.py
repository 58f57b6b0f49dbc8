"""What every ledger does. Keys reach it only as digests, and never any memory content."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gateway.wire.jsontext import Json

FORMAT = 1

_random = random.Random()  # Ids must differ, and need not be secret.

# Each lane has a size limit of its own, so that a flood of one kind pushes out no other.
Lane = Literal["writes", "conflicts", "refusals"]
LANES: tuple[Lane, ...] = ("writes", "conflicts", "refusals")

# Milliseconds on the ledger's clock, and the order within one.
Position = tuple[int, int]


class LedgerDown(Exception):
    """The step may or may not have happened. The message completes "the ledger ..."."""


class LedgerUnusable(Exception):
    """It must not be used at all. The message says why, and what to do."""


def newer_format(found: int) -> LedgerUnusable:
    return LedgerUnusable(
        f"the ledger has format {found}, and this gateway knows only {FORMAT}; upgrade the gateway"
    )


def new_id() -> str:
    return f"{time.time_ns() // 1_000_000:012x}{_random.getrandbits(48):012x}"


@dataclass(slots=True, eq=False)
class Lock:
    """`read` is shared, `store` excludes every other, and `keys` any but those on other keys.

    Locks are granted in the order of asking. A write's lock has the id of its journal entry.
    """

    store: str
    mode: Literal["read", "store", "keys"]
    keys: frozenset[str] = frozenset()
    id: str = field(default_factory=new_id)


class Record(NamedTuple):
    """The last that is known of one key."""

    facts: Json
    keep: bool = False  # outlives the journal entry that wrote it
    tick: int = 0  # the store's tick when it was written


class Binding(NamedTuple):
    """What an idempotency key stands for. With no `value`, the key is freed."""

    name: str
    value: Json | None


@dataclass(slots=True)
class Closing:
    """All that changes together with one journal entry."""

    entry: Json
    lane: Lane = "writes"
    records: dict[str, Record] = field(default_factory=dict)
    generation: str | None = None
    binding: Binding | None = None


@dataclass(slots=True)
class View:
    generation: str  # changes whenever every older record stops proving anything
    tick: int  # rises with each of the store's entries
    records: dict[str, Record]
    orphans: list[Json]  # intents that have lost their lock, and have no outcome
    in_flight: list[Json]  # the other intents, if asked for
    binding: Json | None


class Status(NamedTuple):
    secret: bytes  # random, and the same on every replica
    in_doubt: int
    orphans: int
    paused: float  # seconds until a write may begin


class Row(NamedTuple):
    position: Position
    entry: bytes


class Journal(ABC):
    """The part of a ledger that can be read without serving."""

    @abstractmethod
    async def streams(self, store: str | None) -> list[str]:
        """The names of the streams that hold this store's entries, or all entries."""

    @abstractmethod
    async def rows(
        self, stream: str, low: Position, high: Position, count: int, newest_first: bool
    ) -> list[Row]:
        """Up to `count` rows from `low` to `high`, both included."""

    @abstractmethod
    async def close(self) -> None: ...


class Ledger(Journal):
    """Each step is atomic, and raises LedgerDown if the ledger cannot be reached."""

    @abstractmethod
    async def status(self, store: str, hold: float) -> Status:
        """Comes before any other step on a store. `hold` is how long its writes may take."""

    @abstractmethod
    async def acquire(self, lock: Lock, seconds: float) -> bool:
        """False if the time ran out, or if a read would have to wait for a write in doubt."""

    @abstractmethod
    def release(self, lock: Lock) -> None:
        """Give a lock up. One that has an intent is in doubt instead, and lasts its time out."""

    @abstractmethod
    async def view(
        self, store: str, keys: Sequence[str], binding: str | None = None, in_flight: bool = False
    ) -> View: ...

    @abstractmethod
    async def begin(
        self, lock: Lock, intent: Json, hold: float, binding: Binding | None
    ) -> Literal["begun", "lost", "bound"]:
        """The fence: if the lock is still ours, record the intent and keep the lock for `hold`."""

    @abstractmethod
    async def finish(self, lock: Lock, closing: Closing) -> bool:
        """Record the outcome and release the lock; or, if the lock was lost, do nothing."""

    @abstractmethod
    async def settle(self, store: str, closing: Closing) -> bool:
        """Give an intent its outcome without holding its lock. False if it already has one."""

    @abstractmethod
    async def append(self, store: str, closing: Closing, under: Lock | None = None) -> bool:
        """Record what had no intent: a refusal, or drift. Does nothing if `under` was lost."""

    @abstractmethod
    async def prune(self) -> dict[str, float]:
        """Apply retention. Returns the age in seconds of each store's oldest entry."""

    @abstractmethod
    async def take(self, store: str, bucket: str, calls: int, seconds: float) -> float:
        """Spend one of `calls` per `seconds`. Returns 0, or how long until one can be spent."""

    @abstractmethod
    async def remember(self, store: str, notes: dict[str, str], seconds: float) -> None:
        """Keep short notes for a while, as best it can."""

    @abstractmethod
    async def recall(self, store: str, names: Sequence[str]) -> list[str | None]: ...
