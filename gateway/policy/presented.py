"""What a writer has seen of each item: by its `if_match`, or by the notes of its reads."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gateway.policy.plan import Plan
from gateway.policy.revision import Token
from gateway.policy.snapshot import Item, Snapshot
from gateway.policy.trail import is_shared
from gateway.wire.jsontext import dumps


class Since(StrEnum):
    """What has become of a caller's own copy since its note was taken."""

    NOTHING = ""
    # It wrote the item, or has been shown more of it. The noted one is no base for a whole text.
    MOVED_ON = "+"
    TOLD_GONE = "!"


class Note(NamedTuple):
    revision: str
    since: Since = Since.NOTHING

    def __str__(self) -> str:
        return self.revision + self.since

    @classmethod
    def parse(cls, text: str) -> "Note":
        return cls(text[:16], Since(text[16:17]))


class Presented(Struct, frozen=True):
    """By canonical key."""

    tokens: Mapping[str, list[Token]] = {}
    notes: Mapping[str, Note] = {}  # also where the write is not tested against them
    bases: Mapping[str, Any] = {}  # the content that a stale item had, if the history has it
    by_notes: bool = False
    size: int = 0  # of the bases, as JSON

    @classmethod
    def of(cls, plan: Plan, found: Snapshot, notes: Mapping[str, Note] | None) -> "Presented":
        """`notes` is None on a store that keeps none. An `if_match` that is sent wins."""
        if notes is not None and not plan.if_match:
            tested = plan.rule.kind in ("correct", "upsert")
            tokens = {key: [Token(note.revision)] for key, note in notes.items() if tested}
            return cls(tokens, notes, by_notes=True)
        if not plan.if_match:
            return _NOTHING
        # A revision that is current for one item says nothing of another that looks like it.
        owners = {item.revision: item.key for item in found.named.values()}
        tokens = {}
        for item in found.named.values():
            candidates = plan.if_match.candidates(item.key)
            if own := [t for t in candidates if owners.get(t.revision, item.key) == item.key]:
                tokens[item.key] = own
        return cls(tokens, notes or {})

    def current(self, item: Item) -> list[Token]:
        tokens = []
        for each in self.tokens.get(item.key, ()):
            if each.revision == item.revision and item.proof in (None, each.mark):
                tokens.append(each)
        return tokens

    def stale(self, found: Snapshot) -> list[tuple[str, str]]:
        """The key and base revision of each item that has changed since one known revision."""
        return [
            (item.key, tokens[0].revision)
            for item in found.named.values()
            if (tokens := self.tokens.get(item.key))
            and not self.current(item)
            and len({each.revision for each in tokens}) == 1
            and not is_shared(item.trail, tokens[0].revision)
        ]

    def with_bases(self, bases: Mapping[str, Any]) -> "Presented":
        """A revision that the history has for one key is no other key's."""
        owners = {self.tokens[key][0].revision: key for key in bases}
        tokens = {
            key: own
            for key, given in self.tokens.items()
            if (own := [each for each in given if owners.get(each.revision, key) == key])
        }
        return replace(self, tokens=tokens, bases=bases, size=len(dumps([*bases.values()])))


_NOTHING = Presented()
