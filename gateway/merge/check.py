"""Judges a merged text by counting its lines. It shares no code with what made the text."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from gateway.merge.outline import Place, TooComplex, bare, outline

_REPLACEMENT = "\ufffd"  # A server shows this in place of bytes that are not text.
_NOT_TEXT = "the text holds bytes that the server cannot show"
_TWO_VALUES = "both sides gave one label a value"
_BULLET = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(?:\[[ xX]\]\s+)?")
# A table's first cell; or what stands before `=`, or before a colon that is no time's or URL's.
_LABEL = re.compile(r"\|([^|]+)\||([^:=|]+)(?:=|:(?!//)(?!(?<=\d:)\d))")
_MOST_LABEL = 80  # characters
_EMPHASIS = str.maketrans("", "", "*`\"'")


class _Line(NamedTuple):
    text: str
    place: Place
    fenced: bool


def fault(base: str, theirs: str, mine: str, merged: str) -> str | None:
    """Say why `merged` is not the base with both sides' changes, or None if it is."""
    if _REPLACEMENT in theirs and _REPLACEMENT in merged:
        return _NOT_TEXT
    try:
        texts = [_placed(each) for each in (base, theirs, mine, merged)]
    except TooComplex as error:
        return str(error)
    counts = [Counter(each) for each in texts]
    differing = {line for each in counts[1:] for line, _ in each.items() ^ counts[0].items()}
    changed = [[line for line in differing for _ in range(each[line])] for each in counts]
    was, their, my, got = (Counter(line.text for line in each) for each in changed)
    if got + was != their + my:
        return "a line would be lost, repeated or joined to another"
    then, by_them, by_me, now = (Counter(filter(_says_something, each)) for each in changed)
    # A line that one side moved and the other removed is rightly missing from its new place.
    expected, removed = by_them + by_me - then, (was - their) + (was - my)
    missing = Counter(line.text for line in (expected - now).elements())
    if now - expected or missing - removed:
        return "a line would not be under the headings where its author put it"
    return _label_fault(texts, by_them - then, by_me - then)


def fault_in_additions(theirs: Iterable[str], mine: Iterable[str]) -> str | None:
    """As `fault`, for lines or elements that both sides added at what may be one spot."""
    given = _values(theirs)
    for label, values in _values(mine).items():
        if label in given and given[label] != values:
            return _TWO_VALUES
    return None


def fault_anywhere(base: str, theirs: str, added: str) -> str | None:
    """As `fault`, where it is not known at which line the server will put `added`."""
    if _REPLACEMENT in theirs:
        return _NOT_TEXT
    try:
        then, now, mine = map(_placed, (base, theirs, added))
    except TooComplex as error:
        return str(error)
    before, after = ([at for at, _ in groupby(each, _place) if at] for each in (then, now))
    if before != after or any(map(_place, mine)):
        return "a line might not be under the headings where its author put it"
    their_new = Counter(now) - Counter(then)
    return fault_in_additions((line.text for line in their_new), (line.text for line in mine))


def _placed(text: str) -> list[_Line]:
    rows = bare(text.split("\n"))
    if not rows[-1]:
        rows.pop()
    found = outline(rows)
    return [*map(_Line, rows, found.places, map(found.fenced.__contains__, range(len(rows))))]


def _place(line: _Line) -> Place:
    return line.place


def _says_something(line: _Line) -> bool:
    return bool(line.text.strip())


def _label_fault(
    texts: list[list[_Line]], their_new: Counter[_Line], my_new: Counter[_Line]
) -> str | None:
    """Two values at one spot collide. So do two in one place, unless the label recurs there."""
    if not (both := {*_labels(their_new)} & {*_labels(my_new)}):
        return None
    was, their, my = (Counter(_labels(each)) for each in texts[:3])
    if any(was[key] < min(2, their[key], my[key]) for key in both):
        return _TWO_VALUES
    new, merged = their_new + my_new, filter(_says_something, texts[3])
    for (is_new, _), run in groupby(merged, lambda line: (line in new, line.place)):
        spot = list(run) if is_new else []
        sides = ([line.text for line in spot if line in side] for side in (their_new, my_new))
        if fault_in_additions(*sides):
            return _TWO_VALUES
    return None


def _labels(lines: Iterable[_Line]) -> Iterator[tuple[Place, str]]:
    return ((line.place, found[0]) for line in lines if (found := _labelled(line.text)))


def _values(texts: Iterable[str]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for label, value in filter(None, map(_labelled, texts)):
        values[label].add(value)
    return values


def _labelled(text: str) -> tuple[str, str] | None:
    """Split `port: 1`, `- **Port** = 1` or `| port | 1 |` into its label and its value."""
    bullet = _BULLET.match(text)
    rest = text[bullet.end() if bullet else 0 :].translate(_EMPHASIS)
    found = _LABEL.match(rest, 0, _MOST_LABEL)
    if not found or not (label := (found[1] or found[2]).strip(" \t_-").casefold()):
        return None
    return label, rest[found.end() :].strip()
