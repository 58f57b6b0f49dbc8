"""What a ledger stores, and the JSON that it is stored as."""

import functools
from typing import Any, NamedTuple, Self

from msgspec import Struct, structs, to_builtins
from msgspec.structs import asdict, replace

from gateway.policy.outcome import Event, Outcome, Reason
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json, loads, text

NO_STORE = "*"  # the `store` of an entry that concerns the whole gateway

# By key. Null is an absent item; one whose state is not known is left out.
Revisions = dict[str, str | None]

_SPELLED = {
    "trace_id": "traceId",
    "not_kept": "notKept",
    "touched": "count",
    "approved_by": "approvedBy",
}


@functools.lru_cache(maxsize=2048)
def slot(key: str) -> str:
    """The name under which a ledger locks, records and indexes a key."""
    return digest(key, 12)


class Entry(Struct, frozen=True, omit_defaults=True, rename=_SPELLED):
    """One line of the journal. Its JSON is public: `journal` and the admin API give it."""

    id: str
    store: str
    principal: str | None
    tool: str | None
    outcome: Outcome | Event
    keys: list[str]
    trace_id: str | None = None
    sent: str | None = None
    before: Revisions | None = None
    after: Revisions | None = None
    mode: str | None = None
    reason: Reason | None = None
    convergent: bool | None = None
    rivals: list[str] | None = None
    merged: bool | None = None
    taken: list[str] | None = None  # those of `keys` that the call did not name
    not_kept: list[str] | None = None  # the keys with a version that was too large to keep
    reverts: list[str] | None = None  # the entries whose change to `keys` this write undoes
    subject: str | None = None  # the principal that an operator acted on
    touched: int | None = None  # how many things an operator's action did
    forgotten: bool | None = None  # some of its keys, or of their revisions, have been erased
    chat: str | None = None  # which of its principal's chats or windows made the write
    hold: str | None = None  # the id of the held write that this entry is about
    approved_by: str | None = None
    tried: list[str] | None = None  # the keys for which a conflict's attempt was kept
    # By key, what the write wrote although it was there: the places of a set's elements in the
    # version before, or null for the whole item.
    again: dict[str, list[int] | None] | None = None
    result: Json | None = None  # the counts and times of an operator's action

    def to_json(self) -> Json:
        fields: Json = to_builtins(self)
        return fields

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        given = {
            name: stored[spelled] for spelled, name in _ENTRY_FIELDS.items() if spelled in stored
        }
        outcome = given["outcome"]
        given["outcome"] = Event(outcome) if outcome in tuple(Event) else Outcome(outcome)
        if reason := given.get("reason"):
            given["reason"] = Reason(reason)
        return cls(**given)


_ENTRY_FIELDS = {each.encode_name: each.name for each in structs.fields(Entry)}


class Intent(Struct, frozen=True):
    """A write that has begun: all that a stranger needs to give it an outcome."""

    entry: Entry
    pack: str  # its fingerprint
    case: int  # the rule's place among its tool's
    targets: list[Json]
    wholesale: bool = False
    idempotency: list[str] | None = None  # the binding's name, and the call's digest
    lookups: list[str] | None = None  # the name of each target's; by default, the rule's
    child: str | None = None  # the processes that the write was sent to
    memory: str | None = None  # see Ledger.claim
    lock: str | None = None  # the id of its lock, which Begin fills in

    def to_json(self) -> Json:
        return asdict(self) | {"entry": self.entry.to_json()}

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        entry = Entry.from_json(stored["entry"])
        given: Json = {"lock": entry.id} | stored | {"entry": entry}  # One id until format 3.
        return cls(**given)


class Record(Struct, frozen=True, omit_defaults=True):
    """The last that is known of one key."""

    basis: str  # the pack and the generation under which it holds
    revision: str | None  # empty for an absent item; None if it is not known
    writer: str | None = None
    at: str | None = None
    drifted: bool | None = None
    successor: str | None = None
    version: str | None = None  # without a lookup: the entry that last wrote it
    wholesale: str | None = None  # without a lookup: the last write to the whole store
    trail: str | None = None  # digests of the item's last states, which are longer than revisions
    keep: bool = False  # outlives the entry that wrote it
    tick: int = 0  # the store's tick when it was written

    def facts(self) -> Json:
        """All but `keep` and `tick`, which a ledger stores beside these."""
        facts: Json = to_builtins(replace(self, keep=False, tick=0))
        return facts


class Version(Struct, frozen=True):
    """What one item held at one revision, and how the item is found."""

    key: str
    revision: str
    content: Any
    lookup: str
    target: Json


class Binding(NamedTuple):
    """What an idempotency key stands for. With no `value`, the key is freed."""

    name: str
    value: Json | None


class Notes(NamedTuple):
    """What one caller has seen. By slot; a value starts with a revision, and None forgets."""

    reader: str
    seen: dict[str, str | None]


class Hold(NamedTuple):
    """A write that waits for approval. Times here and below are milliseconds since 1970."""

    id: str
    store: str
    principal: str
    name: str  # a digest, which is the same for a repeat of the call
    at: int
    expires: int
    head: Json  # what a list of holds shows
    body: Json | None  # the call, and under "keys" all its items


class Read(NamedTuple):
    """When a caller was first and last given one revision of an item."""

    slot: str
    revision: str
    principal: str
    agent: str
    first: int
    last: int

    @property
    def name(self) -> str:
        """What sets it apart from the other reads of its slot."""
        return f"{self.revision} {text([self.principal, self.agent])}"

    @classmethod
    def named(cls, slot: str, name: str, first: int, last: int) -> Self:
        revision, _, reader = name.partition(" ")
        principal, agent = loads(reader)
        return cls(slot, revision, principal, agent, first, last)


class Notice(NamedTuple):
    """What a caller is to be told once, between `due` and `expires`."""

    to: str  # a digest that stands for the caller, or "*" for each caller
    name: str
    body: Json  # Under "keys" it has the keys that it names.
    due: int
    expires: int
