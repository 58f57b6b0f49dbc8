"""How the JSON values that the CEL runtime cannot hold get through it."""

import math
import re
from decimal import Decimal
from typing import Any

import orjson

from gateway.wire import jsontext
from gateway.wire.jsontext import Number

# The CEL runtime ends a string at NUL, and takes no lone surrogate and no long number. Each
# crosses it as text behind this noncharacter, so that equal values, and only they, stay equal.
_MARK = "\ufdd0"
_UNSAFE = re.compile(f"[\0\ud800-\udfff{_MARK}]")
_MARKED = re.compile(f"{_MARK}([0-9a-f]{{4}})")


def as_evaluated(value: Any) -> Any:
    """What the runtime would give back for a value: it spells some numbers in its own way."""
    if isinstance(value, str):
        return value
    crossed, marked = crossing(value)
    return jsontext.map_scalars(crossed, unmark) if marked else value


def crossing(value: Any) -> tuple[Any, bool]:
    """The value in a form that the runtime takes, and whether that took any marks."""
    return (value, False) if plain(value) else (jsontext.map_scalars(value, mark), True)


def plain(value: Any) -> bytes | None:
    """The value as JSON, if the runtime takes it as it is."""
    try:
        raw = orjson.dumps(value)
    except orjson.JSONEncodeError:
        return None
    return raw if raw.find(b"\\u0000") < 0 and raw.find(b"\xef\xb7\x90") < 0 else None


def mark(value: Any) -> Any:
    if isinstance(value, str):
        return _UNSAFE.sub(lambda found: f"{_MARK}{ord(found[0]):04x}", value)
    if isinstance(value, Number):
        short = len(value.text) < 22 and math.isfinite(value)
        if short and Decimal(value.text) == Decimal(repr(float(value))):
            return float(value)
        return f"{_MARK}#{value.text}"
    return value


def unmark(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if re.fullmatch(f"{_MARK}#[-+.0-9eE]+", value):
        return Number(value[2:])
    return _MARKED.sub(lambda found: chr(int(found[1], 16)), value)
