"""What becomes of one fact when some steps are undone."""

import re
from collections.abc import Collection
from typing import NamedTuple

from rapidfuzz.distance import Indel

from gateway.merge.attribution.facts import Fact, Mark, Place, Spot, Verb

COLLIDES = "it collides with a later change: "
WRITTEN_AGAIN = "another has since written the same itself"
IN_ITS_STEAD = COLLIDES + "another has written something in the stead of what it removed"

MOST_COMPARED = 100_000  # pairs of facts; past this, all count as alike

Reasons = dict[int, str]  # by step

_ALIKE = 0.75  # the share of their words that two versions of one statement have in common
_WORD = re.compile(r"\w+")
_ARRIVALS = (Verb.WROTE, Verb.RETURNED)


class Fate(NamedTuple):
    present: bool
    spot: Spot | None
    place: Place  # where the writes that are kept put it
    written: Mark | None  # by the last of those that wrote it
    undone: list[int]  # the undone steps that did anything to it
    added: list[int]  # those of them that brought it in
    removed: list[int]  # those of them that took it out
    moved: bool  # by a write that is kept

    @property
    def theirs(self) -> bool:
        """Whether it stays, and a write that is kept has written it since the first version."""
        return self.present and self.written is not None and self.written.step > 0

    @property
    def news(self) -> Mark | None:
        """How another wrote it, unless that only brought back what an undone step had removed."""
        if not self.theirs or not self.written:
            return None
        return None if self.removed and self.removed[0] < self.written.step else self.written


def fate(fact: Fact, undone: Collection[int], restoring: Collection[int]) -> Fate:
    present, spot, written, moved = False, None, None, False
    place: Place = ()
    touched, added, removed = [], [], []
    for mark in _standing(fact.marks, undone, restoring):
        if mark.step in undone:
            touched.append(mark.step)
            if mark.verb is Verb.REMOVED:
                removed.append(mark.step)
            elif mark.verb in _ARRIVALS and not present:
                added.append(mark.step)
        elif mark.verb is Verb.REMOVED:
            present = False
        else:
            place, moved = mark.place, moved or mark.verb is Verb.MOVED
            spot = spot if mark.verb is Verb.CARRIED else mark.spot
            if mark.verb in _ARRIVALS:
                present, written = True, mark
    if not touched:
        present, spot = fact.present, fact.marks[-1].spot
    return Fate(present, spot, place, written, touched, added, removed, moved)


def _standing(marks: list[Mark], undone: Collection[int], restoring: Collection[int]) -> list[Mark]:
    """Leave out each mark of an operator's write together with the mark that it took back."""
    if len(marks) == 1 or not restoring:
        return marks
    rest, standing = marks[:], []
    while rest:
        mark = rest.pop()
        if rest and mark.step in restoring and mark.step not in undone:
            earlier = rest[-1]
            if (
                mark.verb is Verb.RETURNED
                or (mark.verb is Verb.REMOVED and earlier.verb in _ARRIVALS)
                or (mark.verb is earlier.verb and earlier.step in restoring)
            ):
                rest.pop()
                continue
        standing.append(mark)
    return standing[::-1]


class Findings:
    """Why steps cannot be undone at all, and why some of what others wrote has to stay."""

    def __init__(self, undone: Collection[int], restoring: Collection[int], both: bool) -> None:
        self.undone, self.restoring, self.both = undone, restoring, both
        self.collisions: Reasons = {}
        self.remains: Reasons = {}
        self.standing: set[int] = set()  # the undone steps that no revert has taken back yet
        self.returning: set[int] = set()  # the steps of which something is put back

    def fate(self, fact: Fact, matters: bool = True) -> Fate:
        found = fate(fact, self.undone, self.restoring)
        self.standing.update(found.undone)
        if matters and found.present:
            self.remain(found.added, WRITTEN_AGAIN)
            self.returning.update(() if fact.present else found.removed)
        return found

    def collide(self, steps: Collection[int], reason: str) -> None:
        self.collisions = dict.fromkeys(steps, reason) | self.collisions

    def remain(self, steps: Collection[int], reason: str) -> None:
        for step in steps:
            self.remains.setdefault(step, reason)


def alike(one: object, other: object) -> bool:
    """Whether two lines or elements read like two versions of one statement."""
    a, b = (_WORD.findall(str(each)[:300]) for each in (one, other))
    same = Indel.similarity(a, b) // 2
    if len(a) == len(b) == same + 1:  # One word differs.
        return same > 1 or (same == 1 and a[0] == b[0])
    return same >= _ALIKE * max(len(a), len(b))
