"""Which writes an operator means to undo."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from gateway.config.load import Config
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.ledger import journal
from gateway.ledger.journal import Query, Reader, parse_time, timestamp
from gateway.model import Model
from gateway.operations.history.past import NotFound, Past, may_have_changed, revision_in
from gateway.policy.outcome import Outcome
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

Text = Annotated[str, Field(min_length=1)]
StoreName = Annotated[str, AfterValidator(canonical)]
# An age is made a time at once, so that a preview and its revert mean the same.
Time = Annotated[str, AfterValidator(lambda text: timestamp(parse_time(text)))]

_FORMS = (
    {"principal", "since"},
    {"principal", "since", "until"},
    {"entry"},
    {"key", "at"},
    {"key", "revision"},
    {"key", "revision", "current"},
)


class Selection(Model):
    store: StoreName
    principal: Text | None = None
    since: Time | None = None
    until: Time | None = None
    entry: Text | None = None
    key: str | None = None
    at: Time | None = None
    revision: Text | None = None
    current: Text | None = None  # the revision that the key must still have

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.to_json().keys() - {"store"} not in _FORMS:
            raise ValueError(
                "give `principal` with `since` and perhaps `until`; or `entry`; "
                "or `key` with `at` or `revision`"
            )
        if self.since and self.until and self.until < self.since:
            raise ValueError("`until` is earlier than `since`")
        return self

    def to_json(self) -> Json:
        return self.model_dump(include=set(Selection.model_fields), exclude_none=True)


class Left(NamedTuple):
    """Writes that are not undone."""

    key: str | None
    entries: list[str]
    reason: str


@dataclass
class Target:
    """One item's share of a revert: the writes to undo, or else the revision to go back to."""

    key: str
    since: int = 0
    entries: list[str] = field(default_factory=list)
    revision: str | None = None
    current: str | None = None


@dataclass
class Chosen:
    selection: Json  # narrowed to what was found, so that asking again finds no more
    targets: dict[str, Target] = field(default_factory=dict)  # in the order of their first writes
    left: list[Left] = field(default_factory=list)
    note: str | None = None


async def choose(config: Config, store: Store, selection: Selection) -> Chosen:
    chosen = Chosen(selection.to_json())
    if selection.key is not None:
        at = parse_time(selection.at) if selection.at else None
        past = Past(config, store.ledger, store.name, selection.key)
        state = await past.state(at, selection.revision)
        if state["state"] == "unknown":
            chosen.left.append(Left(selection.key, [], state["reason"]))
        else:
            target = Target(selection.key, revision=state["revision"], current=selection.current)
            chosen.targets[target.key], chosen.note = target, state.get("note")
            chosen.selection = {"store": store.name, "key": target.key, "revision": target.revision}
    elif selection.entry:
        if not (entry := await journal.find(store.ledger, selection.entry, store.name)):
            raise NotFound(
                f"the store {store.name} has no entry `{selection.entry}`; "
                "`journal` gives each entry's id"
            )
        if not may_have_changed(entry):
            raise Failure(f"that entry ({entry['outcome']}) wrote nothing, so it cannot be undone")
        await _add(store, chosen, entry)
    else:
        await _add_writes_of(store, chosen, selection)
    return chosen


async def _add_writes_of(store: Store, chosen: Chosen, selection: Selection) -> None:
    assert selection.since
    since = parse_time(selection.since)
    until = parse_time(selection.until) if selection.until else Query.until
    # Asked first, so that a write that ends meanwhile is found in one place or the other.
    view = await store.ledger.view(store.name, [], in_flight=True)
    unfinished = {
        intent.entry.id
        for intent in (*view.in_flight, *view.orphans)
        if intent.entry.principal == selection.principal
        and parse_time(intent.entry.sent or selection.since) <= until
    }
    chosen.selection["until"] = selection.since
    query = Query(store.name, principal=selection.principal, since=since, until=until)
    async for entry in Reader(store.ledger, query).entries():
        unfinished.discard(entry["id"])
        if may_have_changed(entry):
            chosen.selection["until"] = entry["time"]
            await _add(store, chosen, entry)
    if unfinished:
        reason = "it has no outcome yet; run this again when it has"
        chosen.left += [Left(None, [each], reason) for each in sorted(unfinished)]


async def _add(store: Store, chosen: Chosen, entry: Json) -> None:
    entry = await journal.with_whole_keys(store.ledger, entry)
    if reason := _unnamed_changes(store, entry):
        chosen.left.append(Left(None, [entry["id"]], reason))
    # Items are put back in the opposite order, and what went with an item may refer to it.
    for key in [*entry.get("taken", ()), *entry["keys"]]:
        target = chosen.targets.setdefault(key, Target(key, parse_time(entry["time"])))
        if target.entries[-1:] != [entry["id"]]:
            target.entries.append(entry["id"])


def _unnamed_changes(store: Store, entry: Json) -> str | None:
    rules = store.pack.tools.get(entry["tool"], []) if store.pack else []
    revisions = (
        revision_in(entry, side, key) for key in entry["keys"] for side in ("before", "after")
    )
    if entry.get("forgotten") and all(revisions):
        return "it wrote to a key that was forgotten"
    if not entry["keys"] and (not rules or any(rule.kind == "bulk" for rule in rules)):
        return f"{entry['tool']} is a bulk write, so what it changed is not on record"
    if entry["outcome"] != Outcome.UNCHANGED and any(r.cascades and not r.takes for r in rules):
        return f"{entry['tool']} may also have removed items that the pack cannot name"
    return None
