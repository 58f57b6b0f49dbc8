"""What an operator asks a revert to do, and each item's share of that."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from gateway.config.private import canonical
from gateway.ledger.journal import parse_time, timestamp
from gateway.model import Model
from gateway.packs.lookup import Address
from gateway.wire.jsontext import Json


def _store_name(text: str) -> str:
    if not (name := canonical(text)).isprintable():  # No ledger can look up a lone surrogate.
        raise ValueError("no store's name has such characters")
    return name


Text = Annotated[str, Field(min_length=1)]
StoreName = Annotated[str, AfterValidator(_store_name)]
# An age is made a time at once, so that a preview and its revert mean the same.
Time = Annotated[str, AfterValidator(lambda text: timestamp(parse_time(text)))]

# The fields that each form needs, and those that it may have besides.
_FORMS: tuple[tuple[set[str], set[str]], ...] = (
    ({"principal", "since"}, {"until", "both"}),
    ({"chat"}, {"principal", "since", "until", "both"}),
    ({"entry"}, {"both"}),
    ({"key", "at"}, set()),
    ({"key", "revision"}, {"current"}),
    ({"all", "at"}, {"until"}),
)


class Selection(Model):
    store: StoreName
    principal: Text | None = None
    chat: Text | None = None
    since: Time | None = None
    until: Time | None = None  # With `all`: an item that was written later than this is left.
    entry: Text | None = None
    key: str | None = None
    all: StrictBool = False
    at: Time | None = None
    revision: Text | None = None
    current: Text | None = None  # the revision that the key must still have
    both: StrictBool = False

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = self.to_json().keys() - {"store"}
        if not any(needed <= given <= needed | more for needed, more in _FORMS):
            raise ValueError(
                "give `principal` with `since`, or `chat`, and perhaps `until`; or `entry`; "
                "or `key` with `at` or `revision`; or `all` with `at`. "
                "`both` goes with the first three"
            )
        if self.since and self.until and self.until < self.since:
            raise ValueError("`until` is earlier than `since`")
        return self

    def to_json(self) -> Json:
        return self.model_dump(include=set(Selection.model_fields), exclude_defaults=True)


class Left(NamedTuple):
    """Writes that are not undone. With no key, what they changed is not known."""

    key: str | None
    entries: list[str]
    reason: str


@dataclass(eq=False, slots=True)
class Target:
    """One item's share of a revert: the writes to undo, or else the revision to go back to."""

    key: str
    entries: list[str] = field(default_factory=list)
    revision: str | None = None
    current: str | None = None  # the revision that it must still have, to go back
    versions: list[str] = field(default_factory=list)  # whose records say where the item is
    goes: bool = False  # It is expected to end up absent.
    address: Address | None = None
    unscanned: bool = False  # It is only read, to see that it still is as on record.


@dataclass
class Chosen:
    selection: Json  # narrowed to what was found, so that asking again finds no more
    since: int | None = None  # the time of the first write to undo
    targets: dict[str, Target] = field(default_factory=dict)  # in the order of their first writes
    left: list[Left] = field(default_factory=list)
    note: str | None = None
    ends: dict[str, str] = field(
        default_factory=dict
    )  # a revision of each that others may refer to
