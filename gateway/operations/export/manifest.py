"""An export's manifest: a heading, a line for each item and each deleted one, and an end.

It is made to be merged by keeping both sides' lines, so a key may have several.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import StrictBool, ValidationError

from gateway.failure import Failure
from gateway.model import Model
from gateway.operations.export.names import is_safe
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

MANIFEST = "manifest.jsonl"

_FORMAT = 1
_END = {"end": True}


class Heading(Model):
    export: Literal[1] = 1
    store: str  # Revisions depend on the store's name, and are all given under this one.
    sets: list[str] = []  # the fields that are lists in no order


class Line(Model):
    key: Any  # A string, which pydantic would refuse if it held half of a surrogate pair.
    file: str
    revision: str | None = None
    deleted: StrictBool = False  # `revision` is then the last that it had.
    lookup: str | None = None
    target: Json | None = None  # without the key; left out where the pack can work it out
    # How the file holds the content: as JSON; or as text that has CRLF, or a BOM, of its own.
    structured: StrictBool = False
    crlf: StrictBool = False
    bom: StrictBool = False


class Manifest(NamedTuple):
    heading: Heading
    lines: list[Line]


def read(directory: Path) -> Manifest:
    """Raises Failure, which names the line."""
    path, headings, lines, ended = directory / MANIFEST, [], [], False
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        raise Failure(f"{directory} is not an export: it has no {MANIFEST}") from None
    except (OSError, UnicodeError) as error:
        raise Failure(f"{path} cannot be read: {cause(error)}") from None
    for number, raw in enumerate(text.split("\n"), 1):
        try:
            given = jsontext.loads(raw) if raw.strip() else None
            if given == _END:
                ended = True
            elif isinstance(given, dict) and "export" in given:
                if isinstance(given["export"], int) and given["export"] > _FORMAT:
                    raise Failure(f"{path} has a newer format than {_FORMAT}; upgrade the gateway")
                headings.append(Heading.model_validate(given))
            elif raw.strip():
                lines.append(line := Line.model_validate(given))
                if not isinstance(line.key, str) or not is_safe(line.file):
                    raise ValueError("it needs a `key`, and a `file` in items/")
        except ValueError as error:
            why = "it is no line of a manifest" if isinstance(error, ValidationError) else error
            raise Failure(f"{path}:{number}: {why}; repair it, or take it from a copy") from None
    if not headings or not ended:
        raise Failure(f"{path} lacks its first or its last line; take it from a copy")
    return Manifest(headings[0], lines)


def written(heading: Heading, lines: Iterable[Line]) -> bytes:
    rows = [
        {name: value for name, value in line if value is not None and value is not False}
        for line in sorted(lines, key=lambda each: each.file)
    ]
    return b"".join(jsontext.dumps(row) + b"\n" for row in (heading.model_dump(), *rows, _END))


def cause(error: OSError | UnicodeError) -> str:
    return error.strerror or str(error) if isinstance(error, OSError) else "it is not UTF-8 text"
