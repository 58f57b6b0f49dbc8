"""Which lines of one text are still there in another, in time linear in their lengths."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

# These two keep each call into C short, for it holds the GIL.
MAX_LINES = 100_000
_MAX_SIDE = 2000  # of the square that the library is given to search

Pair = tuple[int, int]  # a line's number in the old text and in the new, from 0


class Hunk(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


def lines(text: str) -> list[str]:
    """With their endings. Unlike `splitlines`, this takes only a newline for one."""
    *whole, rest = text.split("\n")
    return [line + "\n" for line in whole] + ([rest] if rest else [])


def too_long(*texts: str) -> bool:
    return any(text.count("\n") > MAX_LINES for text in texts)


def kept(old: Sequence[str], new: Sequence[str], *, sure: bool = True) -> list[Pair]:
    """The lines that stayed, in order. A long stretch without a landmark counts as replaced.

    Where lines repeat or change places, several alignments are equally good. With `sure`, only
    the pairs on which the outermost of them agree are given.
    """
    numbers = {line: number for number, line in enumerate(set(old).intersection(new))}
    in_old = [i for i, line in enumerate(old) if line in numbers]
    in_new = [j for j, line in enumerate(new) if line in numbers]
    a, b = [numbers[old[i]] for i in in_old], [numbers[new[j]] for j in in_new]
    pairs = _stretch(a, b, sure) if a == b or _fits(a, b) else _by_landmarks(a, b, sure)
    return [(in_old[i], in_new[j]) for i, j in pairs]


def hunks(old: Sequence[str], new: Sequence[str], *, sure: bool = True) -> list[Hunk]:
    fenced = [(-1, -1), *kept(old, new, sure=sure), (len(old), len(new))]
    return [
        Hunk(i + 1, next_i, j + 1, next_j)
        for (i, j), (next_i, next_j) in pairwise(fenced)
        if next_i - i > 1 or next_j - j > 1
    ]


def _fits(a: list[int], b: list[int]) -> bool:
    return len(a) * len(b) <= _MAX_SIDE**2


def _stretch(a: list[int], b: list[int], sure: bool) -> Iterable[Pair]:
    if a == b:
        return ((i, i) for i in range(len(a)))
    if not (a and b and _fits(a, b)):
        return ()
    if not sure:
        return _common(a, b)
    # The library leans to one corner, so it is asked from each of the four. The unequal ends
    # keep it from pairing off a common start and end before it looks.
    a, b = [-2, *a, -2], [-3, *b, -3]
    back_a, back_b, last_a, last_b = a[::-1], b[::-1], len(a) - 1, len(b) - 1
    agreed = set(_common(a, b)).intersection(
        ((i, j) for j, i in _common(b, a)),
        ((last_a - i, last_b - j) for i, j in _common(back_a, back_b)),
        ((last_a - i, last_b - j) for j, i in _common(back_b, back_a)),
    )
    return [(i - 1, j - 1) for i, j in sorted(agreed)]


def _common(a: list[int], b: list[int]) -> Iterator[Pair]:
    for block in LCSseq.editops(a, b).as_matching_blocks():
        yield from enumerate(range(block.b, block.b + block.size), block.a)


def _by_landmarks(a: list[int], b: list[int], sure: bool) -> Iterator[Pair]:
    start_a = start_b = 0
    for end_a, end_b in [*_landmarks(a, b), (len(a), len(b))]:
        for i, j in _stretch(a[start_a:end_a], b[start_b:end_b], sure):
            yield start_a + i, start_b + j
        if end_a < len(a):
            yield end_a, end_b
        start_a, start_b = end_a + 1, end_b + 1


def _landmarks(a: list[int], b: list[int]) -> list[Pair]:
    """The longest chain of lines that each text has once, and between the same neighbours."""
    count_a, count_b = Counter(a), Counter(b)
    place = {line: j for j, line in enumerate(b) if count_a[line] == count_b[line] == 1}
    ends: list[int] = []  # for each length of chain, the earliest place in `b` at which one ends
    ranked = []
    for i, line in enumerate(a):
        j = place.get(line)
        if j is not None and a[i - 1 : i + 2] == b[j - 1 : j + 2]:
            rank = bisect_left(ends, j)
            ends[rank : rank + 1] = [j]
            ranked.append((rank, i, j))
    chain: list[Pair] = []
    for rank, i, j in reversed(ranked):
        if rank == len(ends) - len(chain) - 1:
            chain.append((i, j))
    return chain[::-1]
