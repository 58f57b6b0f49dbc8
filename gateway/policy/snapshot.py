"""What the items of a write held at one moment."""

from collections.abc import Mapping
from enum import Enum, auto
from operator import attrgetter
from typing import Any

from msgspec import Struct

from gateway.packs.lookup import Address
from gateway.policy import trail
from gateway.wire.jsontext import Json


class Presence(Enum):
    PRESENT = auto()
    ABSENT = auto()
    UNKNOWN = auto()  # It could not be read; or, without a lookup, the ledger never saw it.


_PRESENT, _ABSENT = Presence.PRESENT, Presence.ABSENT  # On Python 3.11 an enum is slow to ask.


class Author(Struct, frozen=True):
    name: str | None
    at: str | None


OUTSIDER = Author(None, None)  # whoever changed an item around the gateway


class Item(Struct, frozen=True):
    key: str  # canonical
    presence: Presence
    revision: str | None = None
    address: Address | None = None  # where it was read. Without one, `content` means nothing.
    content: Any = None
    size: int = 0  # of the content, as JSON
    author: Author | None = None
    successor: str | None = None
    hidden: bool = False  # from every read that a caller can make of it
    trail: str | None = None  # See policy/trail.py. It ends with this content, if there is one.

    @property
    def proof(self) -> str | None:
        """The suffix that its revision needs, if another of its contents has had that revision."""
        return trail.proof(self.trail) if self.trail and self.revision else None

    def trail_after(self, earlier: str | None) -> str | None:
        if self.address and self.revision:
            return trail.extended(earlier, self.revision, self.content)
        return earlier

    def holds_the_same(self, other: "Item") -> bool:
        return self.revision == other.revision and self.content == other.content

    @property
    def present(self) -> bool:
        return self.presence is _PRESENT

    @property
    def absent(self) -> bool:
        return self.presence is _ABSENT

    @property
    def has_content(self) -> bool:
        return self.presence is _PRESENT and self.address is not None


_KEY, _SIZE = attrgetter("key"), attrgetter("size")


class Snapshot(Struct, frozen=True):
    named: Mapping[str, Item] = {}  # by key, as the call spells it
    taken: Mapping[str, Item] = {}  # what the call removes with them

    def items(self) -> list[Item]:
        return [*self.named.values(), *self.taken.values()]

    def canonical_keys(self) -> list[str]:
        return [*dict.fromkeys(map(_KEY, self.items()))]

    def size(self) -> int:
        return sum(map(_SIZE, self.items()))

    def contents(self) -> Json:
        """The `before` or `after` of an expression: under each spelling, and the canonical key."""
        found = {}
        for spelled, item in self.named.items():
            if item.has_content:
                found[spelled] = found[item.key] = item.content
        return found

    def revisions(self) -> dict[str, str | None]:
        """None stands for an absent item. One whose state is not known is left out."""
        known: dict[str, str | None] = {}
        for item in self.items():
            if item.presence is _ABSENT:
                known[item.key] = None
            elif item.revision:
                known[item.key] = item.revision
        return known
