"""Three-way merges. A wrong merge is worse than a needless conflict, so doubt is a collision."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from gateway.merge.alignment import MAX_LINES, hunks, lines, too_long
from gateway.merge.check import fault
from gateway.wire.jsontext import dumps

_BOM = "\ufeff"
_TWICE = "both made the same change"
# A guess at a line that heads those below it. It only settles an order, which is then checked.
_OPENER = re.compile(r"(#{1,6}) .*|(=+)|--+|\[[^]]+\]|\*\*[^*]+\*\*:?|.*:")


class Collision(Exception):
    """Two changes do not merge. The message says why, and quotes no content."""


class Edit(NamedTuple):
    """The base's lines from `start` to `end` became `lines`, which have no line ends."""

    start: int
    end: int
    lines: tuple[str, ...]


def same(one: Any, other: Any) -> bool:
    """Equal as JSON, in which `true` is not 1."""
    if one != other:
        return False
    return one is other or isinstance(one, str) or dumps(one, sort=True) == dumps(other, sort=True)


def merge_text(base: str, theirs: str, mine: str) -> str:
    """Return the text with both changes. `theirs` is the earlier writer's. Raises Collision."""
    if too_long(base, theirs, mine):
        raise Collision(f"the text has more than {MAX_LINES:,} lines")
    their_edits, my_edits = edits(base, theirs), edits(base, mine)
    if their_edits and not my_edits:
        raise Collision("the write puts back the very content that it started from")
    merged = _spliced(base, theirs, mine, their_edits, my_edits)
    refuse(fault(base, theirs, mine, merged))
    return merged


def refuse(problem: str | None) -> None:
    """Raise Collision if a check has found a problem."""
    if problem:
        raise Collision(problem)


def plain(text: str) -> str:
    """Return the text as it is compared: with no BOM, and with LF for CRLF."""
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def rows(text: str) -> list[str]:
    """Return the lines without their ends, so that adding one after the last changes no other."""
    return [line.removesuffix("\n") for line in lines(plain(text))]


def edits(base: str, side: str) -> list[Edit]:
    now = rows(side)
    found = hunks(rows(base), now)
    return [Edit(each.start, each.end, (*now[each.new_start : each.new_end],)) for each in found]


def only_added(base: Any, now: Any, sets: Collection[str]) -> bool:
    """Whether every line, field and element of `base` is still in `now`."""
    if base is None or same(base, now):
        return True
    if isinstance(base, str) and isinstance(now, str):
        return not too_long(base, now) and _in_order(rows(base), rows(now))
    if isinstance(base, list) and isinstance(now, list):
        return _in_order(map(_spelled, base), map(_spelled, now))
    if isinstance(base, dict) and isinstance(now, dict):
        return base.keys() <= now.keys() and all(
            elements(value).keys() <= elements(now[name]).keys()
            if are_sets(name, sets, value, now[name])
            else only_added(value, now[name], sets)
            for name, value in base.items()
        )
    return False


def are_sets(name: str, sets: Collection[str], *values: Any) -> bool:
    return name in sets and all(isinstance(value, list) for value in values)


def elements(values: list[Any]) -> dict[bytes, Any]:
    return {_spelled(value): value for value in values}


def _spelled(value: Any) -> bytes:
    return dumps(value, sort=True)


def _in_order(some: Iterable[object], among: Iterable[object]) -> bool:
    rest = iter(among)
    return all(each in rest for each in some)


def _spliced(
    base: str, theirs: str, mine: str, their_edits: list[Edit], my_edits: list[Edit]
) -> str:
    """Make one side's edits in the other's text, whose lines so keep their own ends."""
    sides = [(theirs, their_edits), (mine, my_edits)]
    if _ends(theirs) == _ends(base) != _ends(mine):
        sides.reverse()
    (kept, its_edits), (other, _) = sides
    both = sorted([*their_edits, *my_edits], key=lambda e: (e.start, e.end, _precedence(e.lines)))
    for first, second in pairwise(both):
        _check_apart(first, second)
    ending = "\r\n" if (_ends(kept) or _ends(other)) == {"\r\n"} else "\n"
    source = lines(kept.removeprefix(_BOM) + ending * _is_open(kept))
    merged, done, shift, made = [], 0, 0, set(its_edits)
    for edit in both:
        at = edit.start + shift
        if edit in made:
            shift += len(edit.lines) - (edit.end - edit.start)
            merged += source[done : edit.end + shift]
        else:
            merged += source[done:at] + [line + ending for line in edit.lines]
        done = edit.end + shift
    text = "".join(merged + source[done:])

    decides = theirs if _is_open(theirs) != _is_open(base) else mine
    open_ends = [rows(side)[-1:] for side in (theirs, mine) if _is_open(side)]
    if _is_open(decides) and rows(text)[-1:] in open_ends:
        text = text.removesuffix("\n").removesuffix("\r")
    decides = theirs if theirs.startswith(_BOM) != base.startswith(_BOM) else mine
    return _BOM * decides.startswith(_BOM) + text


def _precedence(inserted: tuple[str, ...]) -> tuple[bool, bool, int, bool, int]:
    """Of two insertions at one spot, the one that goes on with what is above comes first."""
    said = [line for line in inserted if line.strip()]
    openers = [(n, found) for n, line in enumerate(said) if (found := _OPENER.fullmatch(line))]
    level, at_once = 0, False
    if openers:
        n, found = openers[0]
        underlined = not found[0].strip("=-")
        level = len(found[1]) if found[1] else 1 if found[2] else 2 if underlined else 7
        at_once = n <= underlined
    first = inserted[0] if inserted else ""
    return bool(openers), at_once, -level, not first.strip(), len(first.lstrip()) - len(first)


def _check_apart(first: Edit, second: Edit) -> None:
    if first.end < second.start:
        return
    if first == second:
        raise Collision(_TWICE)
    if first.end > second.start:
        raise Collision("both changed the same lines, or lines that cannot be told apart")
    if first.start != second.end:  # Equal only where both insert at one place.
        raise Collision("the two changes are on adjacent lines")
    if any(map(str.strip, set(first.lines).intersection(second.lines))):
        raise Collision("both added the same line at one place")


def _is_open(text: str) -> bool:
    return text.removeprefix(_BOM)[-1:] not in ("", "\n")


def _ends(text: str) -> set[str]:
    """The kinds of line end that the text has."""
    crlf = text.count("\r\n")
    return {end for end, count in (("\r\n", crlf), ("\n", text.count("\n") - crlf)) if count}
