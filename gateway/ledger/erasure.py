"""The part of a ledger that forget.py works with."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from gateway.ledger.keys import Filed

if TYPE_CHECKING:
    from gateway.ledger.base import Row

# What a ledger holds besides entries. A row is named by its slot, by that and then its revision
# or reader, or as the ledger likes.
Table = Literal["versions", "notes", "records", "bindings", "intents", "reads", "notices"]


class Change(NamedTuple):
    name: str
    old: bytes
    new: bytes | None  # None removes the row.


class Erasure(ABC):
    """Each step is atomic, and raises LedgerDown if the ledger cannot be reached."""

    @abstractmethod
    def scan(self, store: str, table: Table) -> AsyncIterator[list[tuple[str, bytes]]]:
        """In batches, the name and value of each row that is there throughout."""

    @abstractmethod
    async def rewrite(self, store: str, table: Table, changes: Sequence[Change]) -> None:
        """Change each row that is still `old`, unless it is a version that an intent needs."""

    @abstractmethod
    async def refile(self, store: str, lane: str, changes: Sequence[tuple["Row", Filed]]) -> bool:
        """Replace each entry that is still as it was read. Returns whether all were."""

    @abstractmethod
    async def scrub(self, store: str) -> str | None:
        """Clear what was removed from the files. Returns a sentence on any copies that are left."""
