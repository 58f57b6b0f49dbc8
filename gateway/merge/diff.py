"""What changed in an item, as text for a model or an operator."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from rapidfuzz.distance import Postfix, Prefix

from gateway.merge.alignment import MAX_LINES, Hunk, hunks, lines, too_long
from gateway.merge.three_way import are_sets, elements, plain, same
from gateway.wire import jsontext

_WIDTH = 1000  # characters shown of a line that changed
_MARGIN = 60  # and of what it shares with the line that replaced it, at each end
_CONTEXT_WIDTH = 160
_ROWS = 2000
_ABRIDGED = "\\ Some changes are not shown"
_MISSING: Any = object()


def changes(old: Any, new: Any, sets: Collection[str] = (), context: int = 1) -> str:
    """In the style of a unified diff, and empty if nothing changed. None is an absent item.

    A row starts with `-`, `+`, a space, `@@` or a backslash. In structured content each row
    names its field, and a list has a row for each element.
    """
    if same(old, new):
        return ""
    rows = _rows(
        "", _MISSING if old is None else old, _MISSING if new is None else new, sets, context
    )
    shown = list(islice(rows, _ROWS))
    cut = next(rows, None) is not None or any(len(row) > _WIDTH for row in shown)
    heading = ["@@ created @@"] if old is None else ["@@ removed @@"] if new is None else []
    shown = heading + [_start(row, _WIDTH) for row in shown] + ([_ABRIDGED] if cut else [])
    return "\n".join(shown) or "\\ Only the order changed"


def abridged(diff: str) -> bool:
    """Whether a result of `changes` leaves out something that changed."""
    return diff.rpartition("\n")[2] == _ABRIDGED


def _rows(path: str, old: Any, new: Any, sets: Collection[str], context: int) -> Iterator[str]:
    present = [side for side in (old, new) if side is not _MISSING]
    if same(old, new):
        return
    if all(isinstance(side, dict) for side in present) and any(present):
        old, new = ({} if side is _MISSING else side for side in (old, new))
        for name in old | new:
            was, now = old.get(name, _MISSING), new.get(name, _MISSING)
            label = name if name.isprintable() else jsontext.text(name)
            inner = f"{path}.{label}" if path else label
            if are_sets(name, sets, was, now):
                yield from _set_rows(inner, elements(was), elements(now))
            else:
                yield from _rows(inner, was, now, sets, context)
    elif all(isinstance(side, list) for side in present) and any(present):
        was, now = (
            [] if side is _MISSING else [_field(path, each) for each in side] for side in (old, new)
        )
        for hunk in _hunks(was, now):
            yield from _changed(was[hunk.start : hunk.end], now[hunk.new_start : hunk.new_end])
    elif all(isinstance(side, str) for side in present) and (
        not path or any("\n" in side for side in present)
    ):
        old, new = ("" if side is _MISSING else side for side in (old, new))
        yield from _text_rows(path, old, new, context)
    else:
        was, now = ([] if side is _MISSING else [_field(path, side)] for side in (old, new))
        yield from _changed(was, now)


def _field(path: str, value: Any) -> str:
    return f"{path}{': ' if path else ''}{jsontext.dumps(value, sort=True).decode()}\n"


def _set_rows(path: str, was: dict[bytes, Any], now: dict[bytes, Any]) -> Iterator[str]:
    for sign, these, others in (("-", was, now), ("+", now, was)):
        for name, value in these.items():
            if name not in others:
                yield sign + _field(path, value).removesuffix("\n")


def _text_rows(path: str, old: str, new: str, context: int) -> Iterator[str]:
    respelled = plain(old) == plain(new) and old != new
    old, new, skipped = plain(old), plain(new), 0
    if respelled:
        yield f"\\ Only line ends or a BOM changed{path and ' in '}{path}"
    if too_long(old, new):  # Splitting it all would hold the GIL, so show from the first change.
        start = old.rfind("\n", 0, Prefix.similarity(old, new)) + 1
        skipped = old.count("\n", 0, start)
        old, new = old[start:], new[start:]
    whole = not too_long(old, new)
    was, now = (lines(text if whole else text[:MAX_LINES]) for text in (old, new))
    for group in _groups(_hunks(was, now), context):
        first, last = group[0], group[-1]
        before, after = min(context, first.start), min(context, len(was) - last.end)
        old_span = _span(skipped + first.start - before, skipped + last.end + after)
        new_span = _span(skipped + first.new_start - before, skipped + last.new_end + after)
        yield f"@@ -{old_span} +{new_span} @@ {path}".rstrip()
        done = first.start - before
        for hunk in group:
            yield from _unchanged(was[done : hunk.start])
            yield from _changed(was[hunk.start : hunk.end], now[hunk.new_start : hunk.new_end])
            done = hunk.end
        yield from _unchanged(was[done : done + after])
    if not whole:
        yield _ABRIDGED


def _hunks(was: list[str], now: list[str]) -> Iterator[Hunk]:
    """A stretch that was too long to align is at least trimmed to where it differs."""
    for start, end, new_start, new_end in hunks(was, now, sure=False):
        while start < end and new_start < new_end and was[start] == now[new_start]:
            start, new_start = start + 1, new_start + 1
        while start < end and new_start < new_end and was[end - 1] == now[new_end - 1]:
            end, new_end = end - 1, new_end - 1
        if start < end or new_start < new_end:
            yield Hunk(start, end, new_start, new_end)


def _groups(found: Iterator[Hunk], context: int) -> list[list[Hunk]]:
    groups: list[list[Hunk]] = []
    for hunk in found:
        if groups and hunk.start - groups[-1][-1].end <= 2 * context:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    return groups


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _unchanged(some: list[str]) -> Iterator[str]:
    return (" " + _start(line.removesuffix("\n"), _CONTEXT_WIDTH) for line in some)


def _changed(removed: list[str], added: list[str]) -> Iterator[str]:
    for sign, these, others in (("-", removed, added), ("+", added, removed)):
        for n, line in enumerate(these):
            shown = line.removesuffix("\n")
            if len(these) == len(others) and len(shown) >= _WIDTH:
                shown = _differing(shown, others[n].removesuffix("\n"))
            yield sign + shown
            if not line.endswith("\n"):
                yield "\\ No newline at the end"


def _differing(line: str, other: str) -> str:
    """`line` without most of the start and the end that `other` has too."""
    head = Prefix.similarity(line, other)
    tail = Postfix.similarity(line[head:], other[head:])
    start, end = max(0, head - _MARGIN), len(line) - max(0, tail - _MARGIN)
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _start(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + "…"
