"""What every ledger does."""

import asyncio
import random
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple

from msgspec import Struct, field

from gateway.config.settings import History
from gateway.ledger.erasure import Erasure
from gateway.ledger.oversight import Oversight
from gateway.ledger.rows import Binding, Entry, Intent, Notes, Record, Version, slot
from gateway.ledger.versions import Packed, unpack
from gateway.wire.jsontext import Json, loads

FORMAT = 3

_random = random.Random()  # Ids must differ, and need not be secret.

# Each lane has a size limit of its own, so that a flood of one kind pushes out no other.
Lane = Literal["writes", "conflicts", "refusals", "actions"]
LANES: tuple[Lane, ...] = ("writes", "conflicts", "refusals", "actions")

Mark = Literal["slow", "doubt"]

Fact = Literal["scan", "complete"]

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


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id() -> str:
    return f"{now_ms():012x}{_random.getrandbits(48):012x}"


class Lock(Struct, eq=False):
    """`read` is shared, `store` excludes every other, and `keys` any but those on other keys.

    Locks are granted in the order of asking. One lock may cover several writes' intents.
    """

    store: str
    mode: Literal["read", "store", "keys"]
    keys: frozenset[str] = frozenset()
    id: str = field(default_factory=new_id)


class Turn(Enum):
    """How asking for a lock ended."""

    GRANTED = auto()
    LATE = auto()  # The time ran out; or it is a read, and would wait for a slow write.
    DOUBT = auto()  # It would have to wait for a write in doubt.


class Fence(Enum):
    """How Begin ended for one write. Unless it is BEGUN, nothing of that write was recorded."""

    BEGUN = auto()
    LOST = auto()  # the lock
    BOUND = auto()  # the idempotency key, by another call
    SUSPENDED = auto()  # the principal


class Opening(Struct, frozen=True):
    """All that Begin tests and records for one write."""

    intent: Intent
    binding: Binding | None = None  # must be free
    versions: Sequence[Version] = ()  # those that the write replaces
    principal: str | None = None  # must not be suspended


class Closing(Struct):
    """All that changes together with one journal entry.

    In the lane `conflicts`, `versions` are what the write tried. Give each the entry's id as its
    revision, so that none can pass for something that its item has held.
    """

    entry: Entry
    lane: Lane = "writes"
    records: dict[str, Record] = {}  # by slot
    generation: str | None = None
    binding: Binding | None = None
    versions: Sequence[Version] = ()
    notes: Notes | None = None


class View(Struct):
    generation: str  # changes whenever every older record stops proving anything
    tick: int  # rises with each of the store's entries
    records: dict[str, Record]  # by slot
    orphans: list[Intent]  # those that have lost their lock, and have no outcome
    in_flight: list[Intent]  # the others, if asked for
    binding: Json | None
    notes: dict[str, str]  # the reader's, by slot


class Status(NamedTuple):
    secret: bytes  # random, and the same on every replica
    in_doubt: int  # intents, as `orphans` are
    orphans: int
    paused: float  # seconds until a write may begin


class Row(NamedTuple):
    position: Position
    entry: bytes


class Journal(ABC):
    """The part of a ledger that can be read without serving."""

    @abstractmethod
    async def streams(self, store: str | None, indexed: bool = False) -> list[str]:
        """The names of the streams that hold this store's entries, or all entries.

        Those that are `indexed` are named "store:lane", and can be read by a term.
        """

    @abstractmethod
    async def rows(
        self,
        stream: str,
        low: Position,
        high: Position,
        count: int,
        newest_first: bool,
        term: str | None = None,
    ) -> list[Row]:
        """The first rows from `low` to `high`, both included: `count`, or fewer if they are large.

        With a `term`, rows that do not have it may be passed over.
        """

    @abstractmethod
    async def packed(self, store: str, wanted: Sequence[tuple[str, str]]) -> list[bytes | None]:
        """For each slot and revision, the version as it is stored."""

    async def versions(self, store: str, wanted: Sequence[tuple[str, str]]) -> list[Version | None]:
        """For each whole key and revision, the version, if it is kept."""
        found = await self.packed(store, [(slot(key), revision) for key, revision in wanted])

        def unpacked() -> list[Version | None]:
            pairs = zip(wanted, found, strict=True)
            return [unpack(revision, body) if body else None for (_, revision), body in pairs]

        large = sum(len(body or b"") for body in found) > 2048
        return await asyncio.to_thread(unpacked) if large else unpacked()

    @abstractmethod
    def kept(self, store: str, *, newest: bool, bodies: bool = True) -> AsyncIterator[list[Packed]]:
        """Yield in batches, in no order, each version that is there throughout.

        With `newest`, only what the items hold as far as is known. Attempts are left out.
        """

    @abstractmethod
    async def fact(self, store: str, name: Fact) -> bytes | None:
        """Return one of the few things that are kept of a store as a whole, as JSON."""

    async def last_scan(self, store: str) -> Json | None:
        found = await self.fact(store, "scan")
        return loads(found) if found else None

    async def complete_since(self, store: str) -> int:
        """Return the millisecond from which no write or drift is missing; 0 if none ever went.

        Formats 1 and 2 did not note what they dropped, so unless a migration could show
        otherwise, it is there that of the oldest entry.
        """
        if found := await self.fact(store, "complete"):
            return int(found)
        oldest = await self.rows(f"{store}:writes", (0, 0), (2**47, 0), 1, False)
        return oldest[0].position[0] if oldest else now_ms()

    @abstractmethod
    async def suspended(self) -> frozenset[str]:
        """The principals that are."""

    @abstractmethod
    async def close(self) -> None: ...


class Ledger(Journal, Oversight, Erasure):
    """Each step is atomic, and raises LedgerDown if the ledger cannot be reached."""

    @abstractmethod
    async def status(self, store: str, hold: float) -> Status:
        """Comes before any other step on a store. `hold` is how long its writes may take."""

    @abstractmethod
    async def claim(self, memory: str, store: str, seconds: float) -> str | None:
        """Say, for this long, that this gateway writes to a memory under this store's name.

        Locks belong to names, so a memory must have one at a time. While another name has a
        claim on it, from any replica, or an intent that still holds its lock, that name is
        returned and nothing is claimed. With `seconds` 0, this gateway's claim ends.
        """

    @abstractmethod
    async def acquire(self, lock: Lock, seconds: float) -> Turn:
        """Unless it is granted, however this ends, nothing is left to release."""

    @abstractmethod
    def mark(self, lock: Lock, state: Mark) -> None:
        """Keep the lock, but let no read wait for it; or, in doubt, nobody at all."""

    @abstractmethod
    def release(self, lock: Lock) -> None:
        """Give a lock up. One that has an intent is in doubt instead, and lasts its time out."""

    @abstractmethod
    async def view(
        self,
        store: str,
        slots: Sequence[str],
        binding: str | None = None,
        in_flight: bool = False,
        reader: str | None = None,
    ) -> View: ...

    @abstractmethod
    async def begin(self, lock: Lock, openings: Sequence[Opening], hold: float) -> list[Fence]:
        """If the lock is still ours, record each write that passes its own tests.

        If any did, the lock is kept for `hold` seconds, or until its last intent has an outcome.
        """

    @abstractmethod
    async def finish(self, lock: Lock, closings: Sequence[Closing]) -> bool:
        """Record the outcomes in this order, and release the lock if no intent is left under it.

        Does nothing if the lock was lost, or if one of these intents has an outcome already.
        """

    @abstractmethod
    async def conclude(self, store: str, closing: Closing) -> bool:
        """Give an intent its outcome, whoever has its lock. False if it has one.

        A lock ends with its last intent.
        """

    @abstractmethod
    async def append(self, store: str, closing: Closing, under: Lock | None = None) -> bool:
        """Record what had no intent. Does nothing if `under` was lost."""

    @abstractmethod
    async def set_last_scan(self, store: str, state: Json) -> None:
        """Keep times and counts, and no key or content: neither `prune` nor `forget` reaches it."""

    @abstractmethod
    async def prune(self, histories: Mapping[str, History | None]) -> dict[str, float]:
        """Apply retention, and each served store's `history`: with None, it keeps no version.

        Returns the age in seconds of each store's oldest entry.
        """

    @abstractmethod
    async def strays(self, served: Collection[str]) -> list[Intent]:
        """The orphans of other stores than these, unless another replica may be about to close
        them. `conclude` takes them with no `status` before it."""

    @abstractmethod
    async def take(
        self, store: str, bucket: str, calls: int, seconds: float, count: int = 1
    ) -> float:
        """Spend `count` of `calls` per `seconds`. Returns 0, or how long until they can be."""

    @abstractmethod
    async def remember(self, store: str, notes: Notes) -> None:
        """Keep notes for seven days. Once this returns, they outlast a kill of the gateway."""

    @abstractmethod
    async def suspend(self, principal: str, suspended: bool, entry: Entry) -> None:
        """On every store, those that come later included. `entry` goes in the `actions` lane."""
