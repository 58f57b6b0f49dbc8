"""Writes a scratch item that holds a marker, and finds the read that gives it back."""

import asyncio
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gateway.authoring.client import Client, Say
from gateway.authoring.drafting import cel, replies
from gateway.authoring.drafting.actions import Action, Verb, is_scope
from gateway.authoring.drafting.arguments import FILLER, name_of
from gateway.authoring.drafting.cel import Slot
from gateway.authoring.drafting.naming import Naming
from gateway.authoring.drafting.replies import Place
from gateway.authoring.probe.evidence import brief
from gateway.authoring.probe.scratch import PREFIX
from gateway.wire import jsontext
from gateway.wire.jsontext import Json
from gateway.wire.messages import result_text

_PAUSES = (0, 1, 3)  # seconds before each round of reads, for a store that shows a write late
_TICK = 1.1  # seconds between two reads, so that a clock in the reply moves
_PADDING = " and so on" * 30  # A read that cuts an item short must not become the lookup.


def new_marker() -> str:
    return f"marker{secrets.token_hex(5)}"


@dataclass
class Reader:
    """A read that finds one item by its key."""

    action: Action
    place: Place
    absent: str
    missing: Json  # its reply for a missing item
    searches: bool  # it also gives items with other keys
    seen: list[Any] = field(default_factory=list)  # the item, each time that it was read


class Item:
    """The scratch item, and the calls that are aimed at it."""

    def __init__(self, client: Client, naming: Naming) -> None:
        self._client, self.naming = client, naming
        self.name, self.id = PREFIX + secrets.token_hex(6), ""
        self.may_exist = self.was_made = False
        self.visible_within = 0

    def evaluate(self, source: str, result: Json | None = None, **more: Any) -> Any:
        return cel.value(source, result, **{"name": self.name, "key": self.id} | more)

    @property
    def key(self) -> str:
        return str(self.evaluate(self.naming.scratch_key))

    @property
    def spelled(self) -> str:
        """Its name or id, as a record of it has it."""
        return self.id if self.naming.created else self.name + self.naming.suffix

    async def send(self, action: Action, given: dict[Slot, str], **more: Any) -> tuple[Json, Json]:
        """The arguments that `given` makes, and the result."""
        arguments = self.evaluate(action.arguments.source(given), **more)
        if arguments is None:
            return {}, {"isError": True}
        return arguments, await self._client.call_to_the_end(action.tool, arguments)

    async def create(self, value: str) -> tuple[Json, Json]:
        creator = self.naming.creator
        assert creator.value
        given = creator.chosen | self.naming.creation() | {creator.value: "value"}
        self.may_exist = True
        arguments, result = await self.send(creator, given, value=value)
        self.may_exist = self.was_made = not result.get("isError")
        return arguments, result

    async def read(self, action: Action, **other: str) -> Json | None:
        """None if the read needs something that the trial cannot know."""
        given = self.naming.of_scratch(action)
        if given is None or not all(map(is_scope, action.arguments.needed(given))):
            return None
        return (await self.send(action, given, **other))[1]


@dataclass
class Found:
    item: Item
    reader: Reader
    creation: tuple[Json, Json]  # the arguments and the result


class Search:
    """For one way to make an item. `shown_by` are the reads that gave the marker back."""

    def __init__(self, item: Item, actions: list[Action], say: Say) -> None:
        self._item, self._say = item, say
        readers = (each for each in actions if each.verb in (Verb.FETCH, Verb.SEARCH))
        self._readers = sorted(readers, key=lambda each: _rank(each, item.naming.creator))
        self.shown_by: list[tuple[Naming, Action, str]] = []  # with the item's id
        self._marker = new_marker()

    async def run(self) -> Found | None:
        item = self._item
        value = f"{item.name}{_PADDING} {self._marker}"
        creation = await item.create(value)
        if not item.may_exist:
            self._say(f"{item.naming.creator} refused: {brief(result_text(creation[1]))}")
            return None
        self._say(f"{item.naming.creator} made {item.name}")
        ways = list(self._ways(item.naming, creation[1]))
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            item.visible_within = 5 * pause
            for naming, action in ways:
                item.naming = naming
                item.id = naming.created and item.evaluate(naming.created, creation[1])
                if reader := await self._as_lookup(action):
                    return Found(item, reader, creation)
            if self.shown_by:
                break
        self._say("no read gives it back by its key, and tells a missing item from an error")
        return None

    def _ways(self, plain: Naming, result: Json) -> Iterator[tuple[Naming, Action]]:
        """Reads by a name first, then by an id that the server gave, and searches last."""
        named, creator = bool(plain.creation()), plain.creator
        texts = [s for s in creator.arguments.needed({}) if creator.arguments.leaves[s].is_text]
        texts = [slot for slot in texts if slot not in (creator.key, creator.value)]
        by_key = [each for each in self._readers if each.key and each.verb is Verb.FETCH]
        for action in by_key if named else ():
            needs = {name_of(slot) for slot in action.arguments.needed({})}
            scopes = tuple(name_of(s) for s in texts if is_scope(s) or name_of(s) in needs)
            yield replace(plain, scopes=scopes, joined=not {*scopes} <= needs), action
        for source in replies.assigned_keys(result):
            yield from ((replace(plain, created=source), action) for action in by_key)
        if named and not any(map(is_scope, texts)):
            yield from ((plain, action) for action in self._readers if action not in by_key)

    async def shows(self, action: Action) -> bool:
        return self._marker in jsontext.text(await self._item.read(action))

    async def _as_lookup(self, action: Action) -> Reader | None:
        item, marker = self._item, self._marker
        result = await item.read(action)
        if not result or not (place := replies.locate(result, marker, item.spelled)):
            return None
        self.shown_by.append((item.naming, action, item.id))
        searches = action.verb is Verb.SEARCH or bool(action.query)
        missing = []
        for other in self._other_names():
            reply = await item.read(action, **other) or {}
            searches |= marker in jsontext.text(reply) and bool(place.key_field)
            missing.append((reply, item.evaluate(item.naming.scratch_key, None, **other)))
        if item.naming.scopes and not item.naming.joined:
            missing.append((await self._read_elsewhere(action), item.key))
        if searches and not place.key_field:
            return None
        tests = [replies.absence(*each, place, searches=searches) for each in missing]
        # One test for a missing item, and one more for a missing place, but not one for each key.
        if not all(tests) or (tests[0] != tests[1] and not searches):
            return None
        absent = " || ".join(dict.fromkeys(filter(None, tests)))
        reader = Reader(action, place, absent, missing[0][0], searches)
        await asyncio.sleep(_TICK)
        first, second = (
            item.evaluate(place.item("key"), each, key=item.spelled)
            for each in (result, await item.read(action))
        )
        steady = cel.pick("item", place.value[:1])
        if cel.value(steady, item=first) != cel.value(steady, item=second):
            self._say(f"{action} gives it back, but differently each time")
            return None
        if item.evaluate(absent, result, key=item.key):
            return None
        reader.seen += [first, second]
        self._say(f"{action} gives it back in {place.source}; it is missing if {absent}")
        return reader

    def _other_names(self) -> list[dict[str, str]]:
        """One that is nothing like the item's, and one that a search would take for it."""
        name, key = self._item.name, self._item.id
        if not key:
            return [{"name": f"{FILLER}-{secrets.token_hex(7)}"}, {"name": name[:-1]}]
        if key.isdecimal():
            return [{"key": str(int(key) + far)} for far in (987_654, 876_543)]
        return [{"key": re.sub(r"\w(?=.{0,5}$)", digit, key)} for digit in "98"]

    async def _read_elsewhere(self, action: Action) -> Json:
        given, nowhere = self._item.naming.of_scratch(action) or {}, f"{self._item.name}-nowhere"
        moved = {s: cel.literal(nowhere) for s, each in given.items() if FILLER in each}
        return (await self._item.send(action, given | moved))[1]


def _rank(reader: Action, creator: Action) -> tuple[bool, bool, bool, bool]:
    deprecated = "deprecated" in str(reader.definition.get("description")).lower()
    other_thing = bool(reader.nouns - creator.nouns)
    return deprecated, other_thing, not {"read", "get"} & {*reader.words}, bool(reader.query)
