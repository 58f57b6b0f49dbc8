"""Three-way merges. A wrong merge is worse than a needless conflict, so doubt is a collision."""

from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from gateway.merge.alignment import MAX_LINES, hunks, kept, lines, too_long
from gateway.wire.jsontext import dumps

_MISSING: Any = object()  # a field that a map does not have
_TWICE = "both made the same change"


class Collision(Exception):
    """Two changes do not merge. The message says why, and quotes no content."""


class _Edit(NamedTuple):
    """The base's lines from `start` to `end` became `lines`."""

    start: int
    end: int
    lines: list[str]


def same(one: Any, other: Any) -> bool:
    """Equal as JSON, in which `true` is not 1."""
    if one != other:
        return False
    return one is other or isinstance(one, str) or dumps(one, sort=True) == dumps(other, sort=True)


def merge_text(base: str, theirs: str, mine: str) -> str:
    """The text with both changes. `theirs` is the earlier writer's. Raises Collision."""
    merged: str = merge_content(base, theirs, mine, (), agree=False)
    return merged


def merge_content(base: Any, theirs: Any, mine: Any, sets: Collection[str], *, agree: bool) -> Any:
    """Text merges by line, maps by field, and the fields named in `sets` by element.

    None is an absent item. `agree` is for undoing a change: what both sides did is then done
    once, and changes on adjacent lines merge, as where a line was added after the one to go.
    """
    if not agree and same(mine, base) and not same(theirs, base):
        raise Collision("the write puts back the very content that it started from")
    return _merge(base, theirs, mine, sets, agree)


def untouched(base: str, now: str, *parts: str) -> bool:
    """Whether each part is in each text once, on whole lines that neither changed nor moved."""
    if too_long(base, now):
        return False
    pairs = set(kept(*_closed(base, now)))
    for part in parts:
        then_at, now_at = only_place(base, part), only_place(now, part)
        if then_at is None or now_at is None:
            return False
        i, j = base.count("\n", 0, then_at), now.count("\n", 0, now_at)
        if not all((i + n, j + n) in pairs for n in range(part.count("\n", 0, -1) + 1)):
            return False
    return True


def only_place(text: str, part: str) -> int | None:
    """Not by `rfind`, which can take quadratic time, and holds the GIL meanwhile."""
    first = text.find(part)
    return first if part and first >= 0 and text.find(part, first + 1) < 0 else None


def only_added(base: Any, now: Any, sets: Collection[str]) -> bool:
    """Whether every line, field and element of `base` is still in `now`."""
    if base is None or same(base, now):
        return True
    if isinstance(base, str) and isinstance(now, str):
        return not too_long(base, now) and _in_order(*_closed(base, now))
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


def facts(content: Any, path: tuple[str, ...] = ()) -> Iterator[object]:
    """What a change can add or remove: the item itself, and each field, element and line."""
    if content is None:
        return
    yield path
    if isinstance(content, dict):
        for name, value in content.items():
            yield from facts(value, (*path, name))
    elif isinstance(content, str) and not too_long(content):
        yield from ((path, line) for line in map(str.rstrip, lines(content)) if line)
    else:
        values = content if isinstance(content, list) else [content]
        yield from ((path, _spelled(value)) for value in values)


def are_sets(name: str, sets: Collection[str], *values: Any) -> bool:
    return name in sets and all(isinstance(value, list) for value in values)


def elements(values: list[Any]) -> dict[bytes, Any]:
    return {_spelled(value): value for value in values}


def _spelled(value: Any) -> bytes:
    return dumps(value, sort=True)


def _in_order(some: Iterable[object], among: Iterable[object]) -> bool:
    rest = iter(among)
    return all(each in rest for each in some)


def _merge(
    base: Any, theirs: Any, mine: Any, sets: Collection[str], agree: bool, field: str = ""
) -> Any:
    if same(theirs, base):
        return mine
    if same(mine, base):
        return theirs
    if same(theirs, mine):
        if agree:
            return theirs
        raise Collision(_TWICE)
    sides = base, theirs, mine
    if all(isinstance(side, str) for side in sides):
        return _merge_lines(base, theirs, mine, agree)
    if are_sets(field, sets, *sides):
        return _merge_sets(base, theirs, mine, agree)
    if all(isinstance(side, dict) for side in sides):
        merged = {}
        for name in theirs | mine | base:
            was, their, my = (side.get(name, _MISSING) for side in sides)
            if (value := _merge(was, their, my, sets, agree, name)) is not _MISSING:
                merged[name] = value
        return merged
    if base is None or base is _MISSING:
        raise Collision("both made it, with different content")
    if any(side is None or side is _MISSING for side in sides):
        raise Collision("one removed what the other changed")
    raise Collision("both changed the same value")


def _merge_sets(base: list[Any], theirs: list[Any], mine: list[Any], agree: bool) -> list[Any]:
    was, their, my = elements(base), elements(theirs), elements(mine)
    if not agree and (was.keys() ^ their.keys()) & (was.keys() ^ my.keys()):
        raise Collision(_TWICE)
    removed = was.keys() - my.keys()
    added = [value for name, value in my.items() if name not in was and name not in their]
    return [value for value in theirs if _spelled(value) not in removed] + added


def _merge_lines(base: str, theirs: str, mine: str, agree: bool) -> str:
    if too_long(base, theirs, mine):
        raise Collision(f"the text has more than {MAX_LINES:,} lines")
    was, their, my = _closed(base, theirs, mine)
    edits = [
        _Edit(hunk.start, hunk.end, side[hunk.new_start : hunk.new_end])
        for side in ((my, their) if agree else (their, my))  # Lines put back are the older.
        for hunk in hunks(was, side)
    ]
    edits.sort(key=lambda edit: (edit.start, edit.end))
    if agree:
        edits = edits[:1] + [edit for last, edit in pairwise(edits) if edit != last]
    for first, second in pairwise(edits):
        _check_apart(first, second, agree)
    merged, done = [], 0
    for edit in edits:
        merged += was[done : edit.start] + edit.lines
        done = edit.end
    merged += was[done:]

    text = "".join(merged)
    decides = theirs if _is_open(theirs) != _is_open(base) else mine
    open_ends = [side[-1] for raw, side in ((theirs, their), (mine, my)) if _is_open(raw)]
    if _is_open(decides) and merged and merged[-1] in open_ends:
        return text.removesuffix(_ending(base, theirs, mine))
    return text


def _check_apart(first: _Edit, second: _Edit, agree: bool) -> None:
    if first.end < second.start:
        return
    if first == second:
        raise Collision(_TWICE)
    if first.end > second.start:
        raise Collision("both changed the same lines, or lines that cannot be told apart")
    if not agree and first.start != second.end:  # Equal only where both insert at one place.
        raise Collision("the two changes are on adjacent lines")
    if any(line.strip() or not agree for line in set(first.lines).intersection(second.lines)):
        raise Collision("both added the same line at one place")


def _is_open(text: str) -> bool:
    return text[-1:] not in ("", "\n")


def _ending(*texts: str) -> str:
    return "\r\n" if any("\r\n" in text for text in texts) else "\n"


def _closed(*texts: str) -> list[list[str]]:
    """The lines of each, all ended, so that adding a line after the last does not change it."""
    ending = _ending(*texts)
    return [lines(text + ending if _is_open(text) else text) for text in texts]
