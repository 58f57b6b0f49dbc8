"""How an entry is bounded, and found again by a key that it had to shorten."""

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from gateway.ledger.rows import Entry, slot
from gateway.wire.jsontext import Json, dumps

_WRITE_BYTES = 2**20
_REFUSED_KEYS = 8  # A refusal costs its caller nothing, so what one can store is small.
_LONGEST, _REFUSED_BYTES = 4096, 4096
_LENGTHS = (_LONGEST, 1024, 256, 64, 16, 0)
_SHORTENED = re.compile(r"(.*)…#([0-9a-f]{24})", re.DOTALL)

TERM = 12  # characters


class Filed(Struct, frozen=True):
    """An entry as it is stored, with the terms that it is indexed by."""

    body: bytes
    terms: list[str]


def split(stored: str) -> tuple[str, str | None]:
    """What an entry has of a key; and, if that is only its start, the whole key's slot."""
    found = "…#" in stored and _SHORTENED.fullmatch(stored)
    return (found[1], found[2]) if found else (stored, None)


def stored_slot(stored: str) -> str:
    return split(stored)[1] or slot(stored)


def term(text: str) -> str:
    """What the journal's index has for a key or a principal. Others may share it."""
    return slot(text)[:TERM]


def terms(entry: Json) -> list[str]:
    found = {stored_slot(key)[:TERM] for key in entry["keys"]}
    return sorted(found if entry["principal"] is None else found | {term(entry["principal"])})


def with_keys(entry: Json, change: Callable[[str], str | None]) -> Json:
    """A copy with each key changed wherever it is named. One that becomes None is left out."""

    def pairs(keys: Iterable[str]) -> list[tuple[str, str]]:
        return [(key, new) for key in keys if (new := change(key)) is not None]

    changed = dict(entry)
    for name in entry.keys() & {"keys", "taken", "notKept", "tried"}:
        changed[name] = [new for _, new in pairs(entry[name])]
    for name in entry.keys() & {"before", "after", "again"}:
        changed[name] = {new: entry[name][key] for key, new in pairs(entry[name])}
    return changed


def filed(entry: Entry, lane: str) -> Filed:
    fields, most, whole = entry.to_json(), _WRITE_BYTES, None
    if lane in ("conflicts", "refusals"):
        first = set(entry.keys[:_REFUSED_KEYS])
        fields = with_keys(fields, lambda key: key if key in first else None)
        if entry.rivals:
            fields["rivals"] = entry.rivals[:_REFUSED_KEYS]
        whole = next(iter(entry.keys), "")
        most = _REFUSED_BYTES + len(dumps(whole[:_LONGEST]))
    body = dumps(fields)
    if len(body) <= most and "…#".encode() not in body and b"\\u2026#" not in body:
        return Filed(body, terms(fields))
    slots = {key: slot(key) for key in fields["keys"]}

    def shortened(key: str) -> str:
        kept = _LONGEST if key == whole else length
        # A key that only looks shortened must not pass for the one that it points to.
        if len(key) <= max(kept, 26) and not split(key)[1]:
            return key
        return f"{key[:kept]}…#{slots.get(key) or slot(key)}"

    for length in _LENGTHS:  # noqa: B007
        if len(body := dumps(short := with_keys(fields, shortened))) <= most:
            break
    return Filed(body, terms(short))
