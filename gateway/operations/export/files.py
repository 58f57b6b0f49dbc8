"""An item's content as a file, and back."""

import re
from typing import Any

import orjson

from gateway.operations.export.manifest import Line
from gateway.wire import jsontext

_BOM = "\ufeff"
_NESTING = 256
_READABLE = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
_MARKERS = (rb"(?m)^<{7} ", rb"(?m)^={7}\r?$", rb"(?m)^>{7} ")


def form(content: Any) -> dict[str, bool]:
    """The fields of a manifest's line that say how its file holds this content."""
    if not isinstance(content, str) or jsontext.has_lone_surrogate(content):
        return {"structured": True}
    return {"crlf": "\r\n" in content, "bom": content.startswith(_BOM)}


def encoded(content: Any) -> bytes:
    """Structured content has a line for each element, so that git shows what changed."""
    if isinstance(content, str) and "structured" not in form(content):
        return content.encode()
    try:
        return orjson.dumps(content, lambda number: orjson.Fragment(number.text), _READABLE)
    except orjson.JSONEncodeError:  # It has half of a surrogate pair.
        return jsontext.dumps(content) + b"\n"


def decoded(raw: bytes, line: Line) -> Any:
    """Takes away the CRLF and the BOM of a checkout or an editor. Raises ValueError."""
    text = raw.decode("utf-8-sig")
    if not line.structured:
        return _BOM * line.bom + (text if line.crlf else text.replace("\r\n", "\n"))
    if (content := jsontext.loads(text, _NESTING)) is None:
        raise ValueError("it holds no item")
    return content


def has_conflict(raw: bytes) -> bool:
    return all(re.search(marker, raw.removeprefix(_BOM.encode())) for marker in _MARKERS)
