"""Where a write comes from. Every origin takes the same steps, and differs only in these values."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from gateway.policy.snapshot import Item


@dataclass(frozen=True, slots=True)
class Agent:
    """A caller's own call, under its grants, limits and suspension."""

    by_operator: ClassVar[bool] = False


@dataclass(frozen=True, slots=True)
class Restore:
    """An operator's write. It names the content to leave, and the pack's `restore` the calls."""

    by_operator: ClassVar[bool] = True

    content: Callable[[Item], Any]
    """Gives the content for the item as it is under the lock; None for an absent item. It may be
    called twice, and on another thread, and may raise Collision."""
    reverts: list[str]
    """The entries that it undoes."""
    tool: str = "revert"
    """Its name in the journal."""
    prepare: Callable[[Item, int], Awaitable[None]] | None = None
    """Awaited under the lock before `content`, with the item and the store's tick."""
    may_take: bool = True
    """False spares the search for what would go with the item, which can cost a listing of the
    whole store. The write is then a conflict if it turns out to need a call that takes any."""


@dataclass(frozen=True, slots=True)
class Approved:
    """A caller's call that was held for review. Its grants and suspension are those of today."""

    by_operator: ClassVar[bool] = False

    hold: str
    approver: str
    notes: Mapping[str, str] | None  # what its author had read by then, where that is remembered
    seen: Mapping[str, str | None]  # each item's revision when it was held
    claim: Callable[[], Awaitable[None]]  # Ends the hold, or raises Refusal if another has.


Origin = Agent | Approved | Restore

AGENT = Agent()
