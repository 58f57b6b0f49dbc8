"""The place of each line of a text, which is the Markdown headings above it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import pyromark

from gateway.merge.alignment import MAX_LINES

BOM = "\ufeff"
_MOST_CHARACTERS = 200  # of one line that the parser is given, since a line's start says what it is


class TooComplex(Exception):
    """The text is too long to outline. The message quotes no content."""


class Heading(NamedTuple):
    level: int
    title: str


Place = tuple[Heading, ...]  # The outermost heading comes first.
FRONT_MATTER: Place = (Heading(0, "---"),)


class Outline(NamedTuple):
    """Lines are numbered from 0."""

    places: list[Place]
    """One for each line. A heading's own lines are in the place that it opens."""
    headings: dict[int, int]
    """For each line of a heading, its underline included, the number of the heading's first."""
    fenced: frozenset[int]
    """The lines of fenced code, with the fences."""


def bare(lines: Sequence[str]) -> list[str]:
    """Return the lines as they are compared: without line ends, and without a leading BOM."""
    found = [line.removesuffix("\n").removesuffix("\r") for line in lines]
    return [found[0].removeprefix(BOM), *found[1:]] if found else []


def outline(lines: Sequence[str]) -> Outline:
    """Outline a text, given as its lines with or without their ends. Raises TooComplex."""
    if len(lines) > MAX_LINES + 1:
        raise TooComplex(f"the text has more than {MAX_LINES:,} lines")
    plain = bare(lines)
    skipped = _front_matter(plain)
    places = [FRONT_MATTER] * skipped
    headings: dict[int, int] = {}
    fenced: set[int] = set()
    place: Place = ()
    for level, start, end in _blocks([""] * skipped + plain[skipped:]):
        if not level:
            fenced.update(range(start, end))
            continue
        places += [place] * (start - len(places))
        underlined = end - start > 1
        title = (
            " ".join(plain[start : end - 1]).strip() if underlined else plain[start].strip("# \t")
        )
        place = (*(above for above in place if above.level < level), Heading(level, title))
        headings.update(dict.fromkeys(range(start, end), start))
    return Outline(places + [place] * (len(plain) - len(places)), headings, frozenset(fenced))


def _front_matter(plain: list[str]) -> int:
    """Count the lines of YAML front matter, which CommonMark would take for a heading."""
    if len(plain) > 2 and plain[0] == "---" and ":" in plain[1] and "---" in plain[2:]:
        return plain.index("---", 2) + 1
    return 0


def _blocks(plain: list[str]) -> Iterator[tuple[int, int, int]]:
    """Give each heading's level, or 0 for fenced code, with its first line and the one after it."""
    given = [*map(_shortened, plain)]
    starts = [0, *accumulate(len(line) + 1 for line in given)]
    # The parser counts bytes, and takes a lone carriage return for a line end.
    text = "\n".join([*given, ""]).encode("ascii", "replace").decode().replace("\r", " ")
    event: Any
    for event, span in pyromark.events_with_range(text):
        if "Start" in event and isinstance(block := event["Start"], dict):
            if "Heading" in block:
                level = int(block["Heading"]["level"][1])
            elif "Fenced" in block.get("CodeBlock", ()):
                level = 0
            else:
                continue
            first, after = (bisect_right(starts, at) for at in (span["start"], span["end"] - 1))
            yield level, first - 1, after


def _shortened(line: str) -> str:
    """Keep the end as well, which may close an HTML comment."""
    if len(line) <= 2 * _MOST_CHARACTERS:
        return line
    return line[:_MOST_CHARACTERS] + line[-_MOST_CHARACTERS:]
