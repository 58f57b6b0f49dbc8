"""Checks the result of an undo by counting lines, which shares no code with making it.

It aligns nothing, so it cannot say which of two equal lines is whose. But it knows how many of
each the result may have, and in which places others put theirs.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gateway.merge.outline import BOM, Place, outline

_LABEL = re.compile(r"[\s>*+|-]*(?:\[.\] )?[*_`]*(\w[^:=|\n]{0,60}?)[*_`]*\s*(:(?=[*_`]*\s)|=|\|)")


class _Said(NamedTuple):
    """A line, element or value, whatever its place."""

    path: tuple[str, ...]
    text: str


_Held = Counter[tuple[_Said, Place]]


class _Change(NamedTuple):
    by_place: dict[tuple[_Said, Place], int]
    restores: bool
    again: list[_Said]


@dataclass(slots=True)
class _Bounds:
    least: int = 0
    most: int = 0
    bad: int = 0  # how many of its copies undone steps may have added
    owed: int = 0  # how many they may have removed


class Tally:
    """What each version of an item added and removed."""

    def __init__(self, sets: Sequence[str]) -> None:
        self._sets = sets
        self._now, self._changes = _Held(), list[_Change]()

    def follow(self, content: Any, restores: bool, again: Sequence[int] | None) -> None:
        """Raises TooComplex."""
        old, new = self._now, _Held(self._said(content))
        if again is None:
            repeated = [said for said, _ in old]
        else:
            listed = [s for name in self._sets if again for s, _ in old if s.path == (name, "[]")]
            repeated = [listed[n] for n in again if n < len(listed)]
        moved = {each: n for each in old.keys() | new.keys() if (n := new[each] - old[each])}
        self._changes.append(_Change(moved, restores, repeated))
        self._now = new

    def problem(
        self, result: Any, undone: Collection[int], *, whole: bool, both: bool
    ) -> str | None:
        """Say what is wrong with a result. Unless it is `whole`, undone lines may be left in it."""
        held = _Held(self._said(result))
        bounds, theirs = self._expected(undone)
        counts, now = _by_text(held), _by_text(self._now)
        if any(counts[said] < each.least for said, each in bounds.items()):
            return "the result would lack something that should stay or come back"
        if whole and any(n > bounds[said].most for said, n in counts.items()):
            return "the result would still hold something that it added"
        # A text's only title may come back above what others wrote without it.
        titles = {place[0] for _, place in held if place and place[0].level == 1}
        gone = len(titles) == 1 and not any(titles.intersection(place) for _, place in self._now)
        untitled = _Held({(s, p[1:]): n for (s, p), n in held.items() if gone and titles & {*p}})
        placed = held + untitled
        for said, places in theirs.items():
            if any(placed[said, place] < n for place, n in places.items()):
                return "what another wrote would come to stand under another heading"
        ever = {each for change in self._changes for each in change.by_place}
        for said, place in held:
            if (said, place) not in ever and not (gone and (said, place[1:]) in ever):
                return "a line would come to stand under a heading that it never had"
        back = {said for said, n in counts.items() if n > now[said]}
        if not both and self._gives_a_label_two_values(held, back, undone):
            return "it collides with a later change: another has given the same label a new value"
        return None

    def holds_more(self, result: Any, undone: Collection[int]) -> bool:
        """Whether a result still holds something that these steps added."""
        bounds, counts = self._expected(undone)[0], _by_text(_Held(self._said(result)))
        return any(n > bounds[said].most for said, n in counts.items())

    def _gives_a_label_two_values(
        self, held: _Held, back: set[_Said], undone: Collection[int]
    ) -> bool:
        """Whether a label has just two lines in a place: one that comes back, and another's."""
        lines = Counter(_label(*each) for each in held.elements())
        doubled = {label for each in held if each[0] in back and lines[label := _label(*each)] == 2}
        added, bad = Counter[object](), set[_Said]()
        for step, change in enumerate(self._changes if doubled - {None} else ()):
            net = _by_text(change.by_place)
            if step in undone:
                bad.update(+net)
            elif step and not change.restores:
                for (said, place), n in change.by_place.items():
                    if net[said] > 0 or (net[said] < 0 and said not in bad):
                        added[_label(said, place)] += n
        return any(label and added[label] > 0 for label in doubled)

    def _expected(
        self, undone: Collection[int]
    ) -> tuple[dict[_Said, _Bounds], dict[_Said, Counter[Place]]]:
        """How many of each the result may have, and where others have put theirs."""
        bounds: dict[_Said, _Bounds] = defaultdict(_Bounds)
        theirs: dict[_Said, Counter[Place]] = defaultdict(Counter)
        for step, change in enumerate(self._changes):
            net = _by_text(change.by_place)
            for said, n in net.items():
                _count(bounds[said], n, step in undone, change.restores)
            if step in undone or not step:
                continue
            for said in change.again:
                each = bounds[said]
                each.least, each.most = max(each.least, 1 + min(net[said], 0)), max(each.most, 1)
            for (said, place), n in sorted(change.by_place.items(), key=lambda each: each[1]):
                if n < 0 and theirs[said][place] < -n:
                    theirs[said].clear()  # An undone step may have moved the one that went.
                elif n < 0 or not change.restores:
                    theirs[said][place] += min(n, net[said]) if n > 0 and bounds[said].bad else n
        return bounds, theirs

    def _said(self, value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[_Said, Place]]:
        if value is None and not path:
            return
        if isinstance(value, dict):
            yield _Said(path, "{}"), ()
            for name, each in value.items():
                yield from self._said(each, (*path, name))
        elif isinstance(value, list) and path and path[-1] in self._sets:
            spelled = dict.fromkeys(json.dumps(each, sort_keys=True) for each in value)
            yield from ((_Said((*path, "[]"), each), ()) for each in spelled)
        elif isinstance(value, str) and (not path or "\n" in value):
            yield _Said(path, '""'), ()
            lines = [line.removesuffix("\r") for line in value.removeprefix(BOM).split("\n")]
            for line, place in zip(lines, outline(lines).places, strict=True):
                if line.strip():
                    yield _Said((*path, "\n"), line), place
        else:
            yield _Said(path, json.dumps(value, sort_keys=True)), ()


def _count(bounds: _Bounds, n: int, undone: bool, restores: bool) -> None:
    if undone:
        bounds.bad += max(n, 0)
        bounds.owed += max(-n, 0)
    elif n > 0:
        repaid = min(n, bounds.owed)  # Another may have put back what an undone step removed.
        bounds.owed -= repaid
        bounds.least += 0 if restores else n - repaid
        bounds.most += n
        bounds.bad += n if restores else 0
    else:
        cleared = min(-n, bounds.bad)  # Another may have removed what an undone step added.
        bounds.bad -= cleared
        bounds.least = max(bounds.least + n, 0)
        bounds.most += n + cleared


def _by_text(held: dict[tuple[_Said, Place], int]) -> Counter[_Said]:
    counts = Counter[_Said]()
    for (said, _), n in held.items():
        counts[said] += n
    return counts


def _label(said: _Said, place: Place) -> object:
    found = said.path[-1:] == ("\n",) and _LABEL.match(said.text[:200])
    return (said.path, place, found[1].casefold(), found[2]) if found else None
