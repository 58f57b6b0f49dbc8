"""The part of a ledger that keeps holds, reads and notices."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gateway.ledger.rows import Hold, Notice, Read
from gateway.wire.jsontext import loads

if TYPE_CHECKING:
    from gateway.ledger.base import Closing

HOLD_DEPTH = 256  # A call may be nested as deeply as the limits allow, and a hold wraps it.


def oldest_first(heads: Iterable[bytes]) -> list[Hold]:
    """Return the holds that are stored as these, without their bodies."""
    holds = (Hold._make([*loads(head), None]) for head in heads)
    return sorted(holds, key=lambda hold: (hold.at, hold.id))


class Oversight(ABC):
    """Each step is atomic, and raises LedgerDown if the ledger cannot be reached."""

    @abstractmethod
    async def hold(self, hold: Hold, most: int, closing: "Closing | None") -> str | None:
        """Keep the hold, record `closing`, and return the hold's id.

        Do neither if the store has a hold of that name, whose id is then returned; or if the
        principal has `most` there already, and then return None.
        """

    @abstractmethod
    async def holds(self) -> list[Hold]:
        """Return those of all stores, oldest first, without their bodies."""

    @abstractmethod
    async def held(self, hold_id: str) -> Hold | None:
        """Return one hold with its body."""

    @abstractmethod
    async def end_hold(
        self, store: str, hold_id: str, closing: "Closing | None", notices: Sequence[Notice]
    ) -> bool:
        """Remove the hold, record `closing` and post the notices, as durably as a Begin.

        If the hold is gone, do nothing and return False.
        """

    @abstractmethod
    async def add_reads(self, store: str, reads: Sequence[Read]) -> None:
        """A read that is kept already gets the earlier `first` and the later `last`."""

    @abstractmethod
    async def reads(self, store: str, slots: Sequence[str]) -> list[Read]:
        """Return the reads of these slots. One may outlast `history.reads` by a little."""

    @abstractmethod
    async def post(self, store: str, notices: Sequence[Notice]) -> None:
        """Each replaces the one with its `to` and `name`, so an expired one withdraws that."""

    @abstractmethod
    async def addressees(self, store: str) -> dict[str, int]:
        """Return, for each `to` that has a notice, when its first is due."""

    @abstractmethod
    async def take_notices(self, store: str, to: str) -> list[Notice]:
        """Return those that are due, for this caller or for all, and that it has not had yet."""
