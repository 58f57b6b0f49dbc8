"""Reads a server's replies: where an item lies in one, and what one says of a missing item."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.authoring.drafting import cel
from gateway.authoring.drafting.arguments import FILLER
from gateway.authoring.drafting.cel import EACH, Slot
from gateway.cel.expression import Scope
from gateway.wire.jsontext import Json
from gateway.wire.messages import result_text

_NOT_FOUND = re.compile(
    r"(?i)not[ _]?found|no such|(n.t|not) (exist|find)|\bENOENT\b|\bno (\w+ ){1,3}(found|with|for)"
)
_ID_FIELD = re.compile(r"(?i)(\w*_)?(id|uuid|hash|key)|[a-z]+(?-i:Id)")
_ID_IN_TEXT = re.compile(r"""(?i)((?:\b|_)(?:id|hash)["']?[:= ] ?[#"'`]?|#)([\w-]+)(.?)""", re.S)
FULL_PAGE = 5  # A search that gives this many other items may have cut its list.


@dataclass(frozen=True)
class Place:
    """Where a reply holds an item: all its text, one value in it, or one record of a list."""

    source: str  # CEL for that text, value or list
    value: Slot = ()  # the way from the item to what was written
    key_field: str = ""  # of a record
    numbered: bool = False  # its key is a number

    def key_of(self, record: str) -> str:
        key = cel.field(record, self.key_field)
        return f"string(int({key}))" if self.numbered else key

    def item(self, key: str, index: int = 0) -> str:
        if not self.key_field:
            return "null" if index else self.source
        return f"{self.source}.filter(r, {self.key_of('r')} == {key})[{index}]"


def data_of(result: Json) -> Any:
    return Scope(result).value("data")


def locate(result: Json, marker: str, key: str) -> Place | None:
    text = result_text(result)
    if result.get("isError"):
        return None
    for way, containers, value in scalars(data_of(result)):
        if isinstance(value, str) and marker in value and value != text:
            return _place(way, containers, key)
    return Place("text") if marker in text else None


def _place(way: Slot, containers: list[Any], key: str) -> Place | None:
    if EACH not in way:
        return Place(cel.pick("data", way[:-1]), way[-1:])
    start = way.index(EACH)
    if way.count(EACH) - (start + 1 < len(way)) > 1:
        return None
    record = containers[start + 1] if start + 1 < len(containers) else None
    for name, value in record.items() if isinstance(record, dict) else ():
        if type(value) in (str, int) and str(value) == key:
            return Place(cel.pick("data", way[:start]), way[start + 1 :], name, value != key)
    if way.count(EACH) > 1 or not start:
        return None
    return Place(cel.pick("data", way[: start - 1]), way[start - 1 :])


def scalars(
    value: Any, way: Slot = (), containers: tuple[Any, ...] = ()
) -> Iterator[tuple[Slot, list[Any], Any]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from scalars(each, (*way, name), (*containers, value))
    elif isinstance(value, list):
        for each in value:
            yield from scalars(each, (*way, EACH), (*containers, value))
    else:
        yield way, [*containers], value


def assigned_keys(result: Json) -> list[str]:
    """CEL for each thing in a write's result that looks like the new item's id."""
    found = []
    for way, _, value in scalars(data_of(result)):
        if way and EACH not in way and _ID_FIELD.fullmatch(way[-1]) and type(value) in (str, int):
            source = cel.pick("data", way)
            found.append(source if isinstance(value, str) else f"string(int({source}))")
    for before, _, after in _ID_IN_TEXT.findall(result_text(result)[:2000]):
        source = f"text.split({cel.literal(before)})[1]"
        found.append(f"{source}.split({cel.literal(after)})[0]" if after else source)
    return found[:3]


def absence(result: Json, key: str, place: Place, *, searches: bool) -> str | None:
    """CEL that knows this reply for a missing item, and no other error. None if nothing can."""
    text = result_text(result)
    if result.get("isError"):
        words = next(filter(_NOT_FOUND.search, _fixed_parts(text, key)), None)
        return words and f"error && text.contains({cel.literal(words)})"
    if place.key_field and isinstance(cel.value(place.source, result), list):
        if not searches:
            return f"size({place.source}) == 0"
        # A server that ignores case would write to the item that only differs in it.
        same = f"{place.key_of('r')}.lowerAscii() == key.trim().lowerAscii()"
        return f"size({place.source}) < {FULL_PAGE} && !{place.source}.exists(r, {same})"
    if place.source != "text":
        for source in (place.source, cel.pick(place.source, place.value[:1])):
            if source != "data" and cel.value(f"{source} == null", result):
                return f"{source} == null"
    return _same_words(text, key, empty_is_an_item=place.source == "text")


def _same_words(text: str, key: str, *, empty_is_an_item: bool) -> str | None:
    """An item may hold "not found" itself, so a success must match from its very start."""
    first, more, _ = text.partition("\n") if _NOT_FOUND.search(text.split("\n")[0]) else (text,) * 3
    if (empty_is_an_item and not text.strip()) or len(first) > 300:
        return None
    template = " + key + ".join(map(cel.literal, first.split(key))).removesuffix(' + ""')
    return f"text.startsWith({template})" if more and first != text else f"text == {template}"


def _fixed_parts(text: str, key: str) -> list[str]:
    """What lies between the words that name this item or its place."""
    named = rf"""[^\s"']*(?:{re.escape(key)}|{FILLER})[^\s"']*|\n"""
    return [part.strip(" \"':") for part in re.split(named, text[:1000]) if len(part) < 200]
