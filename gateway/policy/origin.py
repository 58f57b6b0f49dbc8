"""Where a write comes from. Every origin takes the same steps, and differs only in these values."""

from collections.abc import Callable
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

    content: Callable[[Item], Any]  # None for an absent item. May raise Collision.
    reverts: list[str]  # the entries that it undoes


Origin = Agent | Restore

AGENT = Agent()
