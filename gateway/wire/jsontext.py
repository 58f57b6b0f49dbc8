"""JSON that leaves as it came.

The fast parsers round long numbers, reject lone surrogates or keep the last of two equal
keys. A proxy may do none of these, so a fast parse counts only if it gives back the very text,
apart from the space between its tokens.
"""

import asyncio
import json
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec
import orjson

Json = dict[str, Any]

MAX_NESTING = 200

_LARGE = 256 * 1024
_QUICK = 16 * 2**20  # The fast parser holds Python's lock throughout.
_LONGEST_NUMBER = 4000  # The Python SDK drops a request with a number of over 4300 digits.


class BadJson(ValueError):
    """Bytes that are not one unambiguous JSON value. The message never quotes them."""


class TooDeep(BadJson):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it nests deeper than {limit} levels")


class Number(float):
    """A number that a float or a 64-bit integer would not write back as it was spelled."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text


def _integer(text: str) -> int | Number:
    if len(text) <= 20 and text != "-0" and -(2**63) <= (value := int(text)) < 2**63:
        return value
    return Number(text)


def _fraction(text: str) -> float:
    value = float(text)
    # Writers differ in how they spell an exponent.
    return value if repr(value) == text and "e" not in text else Number(text)


def _object(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) != len(pairs):
        raise BadJson("an object has the same key twice")
    return value


def _constant(name: str) -> NoReturn:
    raise BadJson(f"{name} is not a JSON value")


_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_integer, parse_float=_fraction, parse_constant=_constant
).decode
_decode_quickly = msgspec.json.Decoder(float_hook=_fraction).decode


def loads(raw: bytes | str, nesting: int = MAX_NESTING) -> Any:
    if len(raw) <= _QUICK:
        try:
            value = _decode_quickly(given := raw.encode() if isinstance(raw, str) else raw)
            again = orjson.dumps(value, _spelling, orjson.OPT_STRICT_INTEGER)
            exact = again == given or again == msgspec.json.format(given, indent=-1)
        except (ValueError, RecursionError, orjson.JSONEncodeError):
            return _parse_exactly(raw, nesting)
        if exact and (again.count(b"{") + again.count(b"[") <= nesting or _within(value, nesting)):
            return value
    return _parse_exactly(raw, nesting)


def _parse_exactly(raw: bytes | str, nesting: int) -> Any:
    try:
        text = raw if isinstance(raw, str) else raw.decode().removeprefix("\ufeff")
        value = _decode(text)
    except UnicodeDecodeError as error:
        raise BadJson(f"byte {error.start} is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadJson(f"{error.msg} (line {error.lineno}, column {error.colno})") from None
    except RecursionError:
        raise TooDeep(nesting) from None
    if text.count("{") + text.count("[") > nesting and not _within(value, nesting):
        raise TooDeep(nesting)
    return value


async def loads_aside(raw: bytes, nesting: int = MAX_NESTING) -> Any:
    """A long text is parsed on another thread, so that other callers get their turns."""
    if len(raw) > _LARGE:
        return await asyncio.to_thread(loads, raw, nesting)
    return loads(raw, nesting)


def _within(value: Any, nesting: int) -> bool:
    """orjson writes no more than 255 levels, and finds that out far sooner than `depth` does."""
    padded = value
    for _ in range(256 - nesting):
        padded = [padded]
    try:
        orjson.dumps(padded, _spelling)
    except orjson.JSONEncodeError:
        return depth(value) <= nesting
    return True


def depth(value: Any) -> int:
    """How many objects and arrays enclose the innermost value."""
    levels, level = 0, [value]
    while level := [each for each in level if isinstance(each, (dict, list))]:
        levels += 1
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]
    return levels


def dumps(value: Any, *, sort: bool = False) -> bytes:
    try:
        return orjson.dumps(value, _spelling, orjson.OPT_SORT_KEYS if sort else None)
    except orjson.JSONEncodeError:
        # A lone surrogate is legal JSON, but only as an escape, which orjson does not write.
        return _written(value, sort, _in_ascii).encode()


def for_a_server(value: Any) -> bytes:
    """Unlike `dumps`, never longer than the text that it came as. Raises BadJson."""
    try:
        return orjson.dumps(value, lambda number: orjson.Fragment(_as_it_came(number)))
    except orjson.JSONEncodeError:
        return _written(value, False, _as_it_came).encode(errors="backslashreplace")


def has_lone_surrogate(value: Any) -> bool:
    try:
        orjson.dumps(value, _spelling)
    except orjson.JSONEncodeError:
        return True
    return False


def text(value: Any) -> str:
    return dumps(value).decode()


def _spelling(value: object) -> orjson.Fragment:
    if isinstance(value, Number):
        return orjson.Fragment(value.text)
    raise TypeError


def _in_ascii(scalar: Any) -> str:
    return scalar.text if isinstance(scalar, Number) else json.dumps(scalar)


def _as_it_came(scalar: Any) -> str:
    if not isinstance(scalar, Number):
        return json.dumps(scalar, ensure_ascii=False)
    if len(scalar.text) > _LONGEST_NUMBER:
        raise BadJson(f"a number has more than {_LONGEST_NUMBER} digits")
    return scalar.text


def _written(value: Any, sort: bool, spell: Callable[[Any], str]) -> str:
    if isinstance(value, dict):
        keys = sorted(value) if sort else value
        return "{" + ",".join(f"{spell(k)}:{_written(value[k], sort, spell)}" for k in keys) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(_written(each, sort, spell) for each in value) + "]"
    return spell(value)


def map_scalars(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with `change` applied to every key and every value that holds no others."""
    if isinstance(value, dict):
        return {change(key): map_scalars(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_scalars(each, change) for each in value]
    return change(value)


def member(value: Any, key: str) -> Json:
    """`value[key]` if that is an object, else an empty one."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def without(value: Json, *keys: str) -> Json:
    return {key: each for key, each in value.items() if key not in keys}
