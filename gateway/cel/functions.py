"""The functions that the gateway adds to CEL."""

import bisect
import functools
import hashlib
import os
import posixpath
import re
import unicodedata
from contextlib import suppress
from itertools import compress
from typing import Any

import re2
from cel_expr_python import cel

from gateway.cel.marks import crossing, mark, unmark
from gateway.paths import stored_name
from gateway.wire.jsontext import Json, dumps, loads

ON_DISK = ("realpath", "respelled")  # Only these can give another answer to the same question.

_LONGEST_PATH = 4096


def _normpath(path: str) -> str:
    # POSIX keeps exactly two leading slashes; no server means another file by them.
    return posixpath.normpath("/" + path.lstrip("/") if path.startswith("//") else path)


def _normpath_under(path: str, root: str) -> str:
    whole = _normpath(posixpath.join(root, path))
    return whole.removeprefix(_normpath(root).rstrip("/") + "/")


def _realpath(path: str, root: str) -> str:
    """Like `normpath`, with the one name that a file has on the disk, if the disk is ours."""
    spelled = _normpath_under(path, root)
    if len(spelled) > _LONGEST_PATH:
        return spelled
    if not os.path.isdir(root):
        return _nfc(spelled)
    if spelled.startswith("/"):  # A caller may not learn of links outside the root.
        spelled = _normpath_under(spelled, os.path.realpath(root))
        if spelled.startswith("/"):
            return spelled
    found = root
    for name in spelled.split("/"):
        found = _entry(found, name)
        if os.path.islink(found) and os.path.exists(found):  # A write replaces a broken link.
            found, root = os.path.realpath(found), os.path.realpath(root)
    found = _normpath_under(found, root)
    return spelled if found.startswith("/") else found


def _entry(directory: str, name: str) -> str:
    """The entry of that name; failing that, the only one that Unicode takes for the same."""
    same, composed = [], _nfc(name)
    if composed != name or not unicodedata.is_normalized("NFD", name):
        with suppress(OSError, ValueError):
            same = [each for each in os.listdir(directory) if _nfc(each) == composed]
    return posixpath.join(directory, same[0] if len(same) == 1 else stored_name(directory, name))


def _respelled(path: str, root: str) -> bool:
    """Whether the file is on our disk, but only under another Unicode form of its name."""
    if path.isascii() or os.path.lexists(posixpath.join(root, _normpath_under(path, root))):
        return False
    return os.path.lexists(posixpath.join(root, _realpath(path, root)))


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _escape(text: str, sign: str) -> str:
    """A backslash goes before the last character of `sign`, also where it has some already."""
    head, last = sign[:-1], sign[-1:]
    if head not in text:
        return text
    return re.sub(rf"({re.escape(head)}\\*)(?={re.escape(last)})", r"\1\\", text)


def _substitute(text: str, pattern: str, replacement: str) -> str:
    """On bytes, since RE2 takes half of a surrogate pair in no other form."""
    raw, new = (unmark(each).encode(errors="surrogatepass") for each in (text, replacement))
    changed: str = mark(_compiled(pattern).sub(lambda _: new, raw).decode(errors="surrogatepass"))
    return changed


@functools.lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode())


def _sections(text: str, separator: str, headings: list[str]) -> list[Json]:
    """What follows each heading, in a text that joins one section for each, in their order.

    A section is left out unless its heading and the next each start a section in one place only.
    """
    text, line = separator + text, re.compile(f"(?={re.escape(separator)}(.*))")
    lines = sorted((found[1], found.start()) for found in line.finditer(text))

    def place(heading: str) -> int | None:
        first = bisect.bisect_left(lines, (heading, 0))
        starts = [start for rest, start in lines[first : first + 2] if rest.startswith(heading)]
        return starts[0] if len(starts) == 1 else None

    places = [*map(place, headings), len(text)]
    return [
        {"heading": heading, "text": text[start + len(separator) + len(heading) : end]}
        for heading, start, end in zip(headings, places, places[1:], strict=False)
        if start is not None and end is not None
    ]


def _without(elements: list[Any], others: list[Any]) -> list[Any]:
    kept = set(identities := _identities(elements)).difference(_identities(others))
    return [*compress(elements, map(kept.__contains__, identities))]


def _identities(values: list[Any]) -> list[str | bytes]:
    return [each if type(each) is str else dumps(each, sort=True) for each in values]


def _sha256(text: str) -> str:
    return hashlib.sha256(unmark(text).encode(errors="surrogatepass")).hexdigest()


def _parse(text: str) -> Any:
    value, marked = crossing(loads(unmark(text)))
    if marked:  # Nothing would take the marks off again.
        raise ValueError("it holds a NUL, half of a surrogate pair or a very long number")
    return value


def declarations() -> list[cel.FunctionDecl]:
    text, many = cel.Type.STRING, cel.Type.LIST
    overloads: dict[str, list[tuple[Any, ...]]] = {
        "normpath": [(_normpath, text, text), (_normpath_under, text, text, text)],
        "realpath": [(_realpath, text, text, text)],
        "respelled": [(_respelled, cel.Type.BOOL, text, text)],
        "escape": [(_escape, text, text, text)],
        "substitute": [(_substitute, text, text, text, text)],
        "sections": [(_sections, many, text, text, many)],
        "lower": [(str.lower, text, text)],
        "sha256": [(_sha256, text, text)],
        "parse": [(_parse, cel.Type.DYN, text)],
        "without": [(_without, many, many, many)],
    }
    return [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"{name}_{len(takes)}", gives, takes, impl=function)
                for function, gives, *takes in forms
            ],
        )
        for name, forms in overloads.items()
    ]
