"""Which lines of one version of a text are which of the next."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from gateway.merge.alignment import Pair, kept, lines
from gateway.merge.attribution.facts import Place
from gateway.merge.outline import BOM, bare, outline


class Line(NamedTuple):
    text: str
    end: str
    place: Place
    is_heading: bool

    @property
    def opens(self) -> Place:
        return self.place if self.is_heading else (*self.place, self.text)


def read(text: str) -> list[Line]:
    """Return the lines of a text, each with its place. Raises TooComplex."""
    whole = lines(text.removeprefix(BOM))
    shape, found = outline(whole), []
    parents: list[tuple[int, str]] = []
    for n, (line, plain) in enumerate(zip(whole, bare(["", *whole])[1:], strict=True)):
        place: Place = shape.places[n]
        if n in shape.headings:
            parents.clear()
        elif words := plain.lstrip():
            indent = len(plain) - len(words)
            while parents and parents[-1][0] >= indent:
                parents.pop()
            place = (*place, *(parent for _, parent in parents))
            parents.append((indent, plain))
        found.append(Line(plain, line[len(plain) :], place, n in shape.headings))
    return found


def match(old: list[Line], new: list[Line], mirrored: bool) -> tuple[list[Pair], list[Pair]]:
    """Return the lines that stayed, in order, and those that moved.

    Where a change could have been made at several spots it is the last, or if `mirrored` the first.
    """
    pairs = _stayed(old, new, mirrored)
    paired = {(-1, -1), *pairs}
    moving = {old[i].text for i in _others(old, pairs, 0)} & {
        new[j].text for j in _others(new, pairs, 1)
    }
    # Of two equal lines, the one that stayed may have been paired with the one that moved.
    doubtful = {(i, j) for i, j in pairs if old[i].text in moving and old[i].text}
    pairs = [(i, j) for i, j in pairs if (i, j) not in doubtful or (i - 1, j - 1) in paired]
    moves: list[Pair] = []
    for name in _LIKENESSES if moving else ():
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for i in _others(old, pairs + moves, 0):
            free[name(old, i)].append(i)
        for j in _others(new, pairs + moves, 1):
            if found := free.get(name(new, j)):
                moves.append((found.popleft(), j))
    return pairs, moves


# What a line that moved is known by, from the surest on.
_LIKENESSES: tuple[Callable[[list[Line], int], Hashable], ...] = (
    lambda side, n: (side[n].text, side[n - 1].text if n else None),
    lambda side, n: (side[n].text, side[n].place),
    lambda side, n: side[n].text,
)


def _others(side: list[Line], pairs: list[Pair], which: int) -> list[int]:
    taken = {pair[which] for pair in pairs}
    return [n for n in range(len(side)) if n not in taken]


def _stayed(old: list[Line], new: list[Line], mirrored: bool) -> list[Pair]:
    """Pair lines by their text; or by their place first, if that pairs no fewer."""
    was, now = ([line.text for line in side] for side in (old, new))
    by_text = common(was, now, mirrored)
    if all(old[i].place == new[j].place for i, j in by_text):
        return by_text
    # Empty lines are alike in every place, so they are paired only afterwards.
    was_placed = [(line.place, line.text) if line.text else "old" for line in old]
    now_placed = [(line.place, line.text) if line.text else "new" for line in new]
    fences = [(-1, -1), *common(was_placed, now_placed, mirrored), (len(old), len(new))]
    by_place: list[Pair] = []
    for (i, j), (next_i, next_j) in pairwise(fences):
        between = common(was[i + 1 : next_i], now[j + 1 : next_j], mirrored)
        by_place += [*((i + 1 + a, j + 1 + b) for a, b in between), (next_i, next_j)]
    return max(by_place[:-1], by_text, key=len)


def common(old: Sequence[Hashable], new: Sequence[Hashable], mirrored: bool) -> list[Pair]:
    """Return a longest row of values that both have."""
    if not old or not new:
        return []
    names: dict[Hashable, str] = {}
    a, b = ([names.setdefault(each, str(len(names))) for each in side] for side in (old, new))
    if not mirrored:
        return kept(a, b, sure=False)
    found = kept(a[::-1], b[::-1], sure=False)
    return [(len(a) - 1 - i, len(b) - 1 - j) for i, j in reversed(found)]
