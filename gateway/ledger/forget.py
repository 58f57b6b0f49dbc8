"""Erases a text, or a key, from one store's part of a ledger.

A short secret can be guessed from its hash, so revisions, slots and the digests of calls go too.
Whatever shows what must go is erased last, so an erasure that was cut short can be run again.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.ledger import keys
from gateway.ledger.base import Ledger, Row
from gateway.ledger.erasure import Change, Table
from gateway.ledger.retention import BATCH
from gateway.ledger.rows import Hold, slot
from gateway.ledger.versions import contents, is_attempt
from gateway.wire import jsontext
from gateway.wire.jsontext import Json, dumps, loads

FORGOTTEN = "[forgotten]"  # stands for the key of a successor

_PATIENCE_SECONDS = 2
_MANY = 256  # Reading the whole journal takes less than asking its index for more slots.
_END = (2**52, 0)


class Address(NamedTuple):
    """How an item is looked up."""

    key: str
    lookup: str
    target: Json


@dataclass(slots=True)
class Findings:
    keys: list[str] = field(default_factory=list)  # those that are, or hold, what was asked for
    items: list[Address] = field(default_factory=list)  # those with a version that goes
    versions: int = 0
    entries: int = 0
    holds: list[Hold] = field(default_factory=list)  # the held writes that go, without their bodies
    pending: list[str] = field(default_factory=list)  # the writes under way that still hold it
    caveat: str | None = None  # where copies may be left, as a sentence


async def preview(
    ledger: Ledger, store: str, *, match: str | None = None, key: str | None = None
) -> Findings:
    """What `erase` would do. Give either a text that is not empty, or a whole key."""
    search = _Search(ledger, store, match, key)
    await search.survey()
    return search.findings(await search.pending())


async def erase(
    ledger: Ledger, store: str, *, match: str | None = None, key: str | None = None
) -> Findings:
    """A write under way keeps its intent and the versions that it replaces, as its outcome
    cannot be found without them. It is waited for briefly, and then listed as `pending`."""
    search = _Search(ledger, store, match, key)
    await search.survey()
    if waited_for := set(await search.pending()):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while waited_for & set(await search.pending()) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        await search.survey()
    await search.drop_holds()
    await search.rewrite("notices", search.notice)
    await search.rewrite("reads", search.version)
    await search.rewrite("notes", search.note)
    await search.rewrite("records", search.record)
    await search.rewrite("bindings", search.binding)
    while not await search.rewrite_entries():
        pass
    pending = await search.pending()
    await search.rewrite("versions", search.version)
    found = search.findings(sorted({*pending, *await search.pending()}))
    found.caveat = await ledger.scrub(store)
    return found


def holds(text: str, *values: Any) -> bool:
    """Whether the text is in any of these as a reader sees them, and so without escapes."""
    left = list(values)
    while left:
        value = left.pop()
        if isinstance(value, dict):
            left += [*value, *value.values()]
        elif isinstance(value, list):
            left += value
        elif isinstance(value, str):
            if text in value:
                return True
        elif value is not None:
            left.append(jsontext.text(value))
    return False


class _Search:
    def __init__(self, ledger: Ledger, store: str, match: str | None, key: str | None) -> None:
        if (match is None) == (key is None) or match == "":
            raise ValueError("give either a text that is not empty, or a key")
        self._ledger, self._store, self._text = ledger, store, match
        self._slots = set() if key is None else {slot(key)}  # of the keys that go
        self._keys: dict[str, str] = {}  # those of them that were found, by slot
        self._revisions: dict[str, set[str]] = {}  # of the versions that go, by slot
        self._items: dict[str, Address] = {}
        self._entries: set[str] = set()
        self._held: dict[str, Hold] = {}

    def findings(self, pending: list[str]) -> Findings:
        items = sorted(self._items.values(), key=lambda item: item.key)
        versions = sum(map(len, self._revisions.values()))
        named, held = sorted(self._keys.values()), [*self._held.values()]
        return Findings(named, items, versions, len(self._entries), held, pending)

    def _holds(self, *values: Any) -> bool:
        return self._text is not None and holds(self._text, *values)

    def _goes(self, key_slot: str, revisions: str | None) -> bool:
        doomed = self._revisions.get(key_slot, ())
        return key_slot in self._slots or any(each in (revisions or "") for each in doomed)

    async def survey(self) -> None:
        if self._text:
            # A lone surrogate makes the whole entry be written in ASCII.
            clues = dumps(self._text)[1:-1], dumps([self._text, "\ud800"])[2:-11]
            async for _, rows in self._rows([None]):
                for row in rows:
                    if any(clue in row.entry for clue in clues):
                        named = loads(row.entry)["keys"]
                        held = (key for key in named if self._text in keys.split(key)[0])
                        self._slots.update(map(keys.stored_slot, held))
        async for found in self._ledger.scan(self._store, "versions"):
            await asyncio.to_thread(self._examine, found)
        async for _, rows in self._rows(self._terms()):
            for row in rows:
                self._entry(row)
        for each in await self._ledger.holds():
            hold = await self._ledger.held(each.id) if each.store == self._store else None
            if hold and hold.body and self._in_hold(hold.body):
                self._held[hold.id] = each

    def _in_hold(self, body: Json) -> bool:
        """Whether its call is concerned, or rests on a revision that goes."""
        call, named = body.get("arguments"), body.get("keys", [])
        bases = jsontext.text([call, body.get("seen"), body.get("notes")])
        doomed = any(self._goes(slot(key), bases) for key in named)
        return doomed or self._concerns({"arguments": call, "keys": named})

    def _concerns(self, body: Json) -> bool:
        """Whether a call or a notice has the text, or names a key that goes."""
        named = map(slot, body.get("keys", ()))
        return self._holds(*body.values()) or not self._slots.isdisjoint(named)

    async def drop_holds(self) -> None:
        for hold_id in [*self._held]:
            if not await self._ledger.end_hold(self._store, hold_id, None, ()):
                del self._held[hold_id]

    def _examine(self, versions: list[tuple[str, bytes]]) -> None:
        for name, body in versions:
            key_slot, _, revision = name.partition(" ")
            if is_attempt(revision):
                [attempt] = contents(revision, body)
                if self._concerns({**attempt.target, "arguments": attempt.content}):
                    self._revisions.setdefault(key_slot, set()).add(revision)
                continue
            if not self._text and key_slot not in self._slots:
                continue
            version, *_ = held = contents(revision, body)
            if key_slot in self._slots or self._holds(version.key):
                self._slots.add(key_slot)
                self._keys[key_slot] = version.key
            elif not any(self._holds(each.content, *each.target.values()) for each in held):
                continue
            self._revisions.setdefault(key_slot, set()).add(revision)
            self._items[key_slot] = Address(version.key, version.lookup, version.target)

    async def pending(self) -> list[str]:
        found = [row async for rows in self._ledger.scan(self._store, "intents") for row in rows]
        return [entry_id for entry_id, stored in found if self._in_intent(loads(stored))]

    def _in_intent(self, intent: Json) -> bool:
        before = intent["entry"].get("before", {})
        return any(self._holds(*target.values()) for target in intent["targets"]) or any(
            self._holds(key) or self._goes(slot(key), before.get(key))
            for key in intent["entry"]["keys"]
        )

    def _terms(self) -> list[str | None]:
        slots = self._slots | self._revisions.keys()
        return [None] if len(slots) > _MANY else [*{each[: keys.TERM] for each in slots}]

    async def _rows(self, terms: list[str | None]) -> AsyncIterator[tuple[str, list[Row]]]:
        for stream in await self._ledger.streams(self._store, indexed=True):
            for term in terms:
                low = 0, 0
                while rows := await self._ledger.rows(stream, low, _END, BATCH, False, term):
                    yield stream.rpartition(":")[2], rows
                    low = rows[-1].position[0], rows[-1].position[1] + 1

    def _entry(self, row: Row) -> Json | None:
        """The entry as it is to be, if it must change."""
        entry = loads(row.entry)
        slots = {key: keys.stored_slot(key) for key in entry["keys"]}
        going = {key for key, key_slot in slots.items() if key_slot in self._slots}
        for key in going:
            self._keys.setdefault(slots[key], key)
        left = keys.with_keys(entry, lambda key: None if key in going else key)
        for side in left.keys() & {"before", "after"}:
            pairs = left[side].items()
            left[side] = {k: r for k, r in pairs if not self._goes(keys.stored_slot(k), r)}
        if left == entry:
            return None
        self._entries.add(entry["id"])
        return left | {"forgotten": True}

    async def rewrite_entries(self) -> bool:
        """False if another erasure changed one of them meanwhile."""
        done = True
        async for lane, rows in self._rows(self._terms()):
            changes = [
                (row, keys.Filed(dumps(entry), keys.terms(entry)))
                for row in rows
                if (entry := self._entry(row))
            ]
            if changes:
                done &= await self._ledger.refile(self._store, lane, changes)
        return done

    async def rewrite(self, table: Table, change: Callable[[str, bytes], bytes | None]) -> None:
        async for found in self._ledger.scan(self._store, table):
            changes = [Change(name, old, change(name, old)) for name, old in found]
            if changes := [each for each in changes if each.new != each.old]:
                await self._ledger.rewrite(self._store, table, changes)

    def note(self, name: str, value: bytes) -> bytes | None:
        return None if self._goes(name.partition(" ")[0], loads(value)) else value

    def notice(self, name: str, body: bytes) -> bytes | None:
        return None if self._concerns(loads(body)) else body

    def version(self, name: str, body: bytes) -> bytes | None:
        """A read is judged in the same way, as its name starts with a slot and a revision."""
        return None if self._goes(*name.split(" ", 1)) else body

    def record(self, key_slot: str, stored: bytes) -> bytes | None:
        """One that counts versions stays, as without it the item's first revision would be valid
        again. So does one that names a successor, which keeps its item from being corrected."""
        facts = loads(stored)
        left, successor = dict(facts), facts.get("successor")
        if successor and (self._holds(successor) or slot(successor) in self._slots):
            left["successor"] = FORGOTTEN
        if key_slot in self._slots or key_slot in self._revisions:
            left.pop("trail", None)
        if "version" not in facts and self._goes(key_slot, facts["revision"]):
            if not successor:
                return None
            left["revision"] = None
        return stored if left == facts else dumps(left)

    def binding(self, name: str, stored: bytes) -> bytes:
        """The idempotency key stays bound, to its first outcome, for any arguments."""
        bound = loads(stored)
        items = bound.get("items", [])
        left = [
            item
            for item in items
            if not (self._goes(slot(item["key"]), item.get("revision")) or self._names(item))
        ]
        if left == items and bound.get("entry") not in self._entries:
            return stored
        kept = {each: bound[each] for each in ("outcome", "entry", "reason") if each in bound}
        return dumps({"call": None, **kept, **({"items": left} if "items" in bound else {})})

    def _names(self, item: Json) -> bool:
        successor = item.get("successor")
        return self._holds(*item.values()) or bool(successor and slot(successor) in self._slots)
