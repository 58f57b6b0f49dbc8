"""The text that is left when some steps are undone, with every line in its place."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise

from gateway.merge.attribution.facts import Edit, Fact, Place, Spot, Verb, with_forerunners
from gateway.merge.attribution.lines import Text, Weave, is_title
from gateway.merge.attribution.matching import read
from gateway.merge.undo.facts import (
    COLLIDES,
    IN_ITS_STEAD,
    MOST_COMPARED,
    WRITTEN_AGAIN,
    Findings,
    alike,
)

_REPEATS = COLLIDES + "lines repeat, and cannot be told apart"


def undone_text(text: Text, findings: Findings) -> str:
    """Return the text. It is of no use if this adds to the collisions in `findings`."""
    first, second = (_Undoing(text, weave, findings).result() for weave in text.weaves)
    if first.split() != second.split() and not findings.collisions:
        findings.collide(findings.undone, _REPEATS)
    return first


class _Undoing:
    def __init__(self, text: Text, weave: Weave, findings: Findings) -> None:
        self._text, self._weave, self._findings = text, weave, findings
        facts = dict.fromkeys(spot.fact for spot in weave.spots)
        self._fates = {fact: findings.fate(fact, bool(fact.value.strip())) for fact in facts}
        # The rules below are about lines that say something.
        self._worded = {fact: fate for fact, fate in self._fates.items() if fact.value.strip()}
        self._returning = {f for f, fate in self._worded.items() if fate.present and not f.present}

    def result(self) -> str:
        self._find_twins()
        self._find_moved_along()
        if not self._findings.both:
            self._find_rewritten()
            self._find_in_their_stead()
            self._find_written_elsewhere()
        spots = {fate.spot for fate in self._fates.values() if fate.present}
        text, misplaced = self._render(spots)
        if misplaced and (above := self._needed_above(misplaced)):
            text, misplaced = self._render(spots | above)
        if misplaced:
            self._blame(misplaced)
        return text

    def _find_twins(self) -> None:
        """Another has taken one of several equal lines away, of which only some are undone."""
        marks = (mark for fact in self._worded for mark in fact.marks if mark.twins)
        spared = {*self._findings.undone, *self._findings.restoring}
        for twins in {id(m.twins): m.twins for m in marks if m.step not in spared}.values():
            added = [self._fates[fact].added for fact in twins]
            if not all(added):
                self._findings.collide([step for steps in added for step in steps], _REPEATS)

    def _find_moved_along(self) -> None:
        """Another has moved a whole section, and with it a line that an undone step moved there."""
        undone, restoring = self._findings.undone, self._findings.restoring
        for fact, fate in self._worded.items():
            if fate.present and fate.moved and fate.undone:
                moves = [
                    m.step for m in fact.marks if m.verb is Verb.MOVED and m.step in fate.undone
                ]
                for earlier, mark in pairwise(fact.marks if moves else ()):
                    theirs = mark.step not in undone and mark.step not in restoring
                    along = mark.verb is Verb.MOVED and mark.place == earlier.place
                    if theirs and along and mark.step > moves[0]:
                        self._findings.collide(moves, COLLIDES + "another has moved what it moved")

    def _their_edits(self) -> list[Edit]:
        """Where others wrote lines that stay."""
        return [*{id(f.news.edit): f.news.edit for f in self._worded.values() if f.news}.values()]

    def _find_rewritten(self) -> None:
        """A line that another has made of an undone one may still say the same."""
        replaced = (fact for edit in self._their_edits() for fact in edit.replaced)
        for fact in with_forerunners(replaced):
            if (fate := self._worded.get(fact)) and not fact.present:
                self._findings.collide(fate.added, COLLIDES + "another has rewritten its lines")

    def _find_in_their_stead(self) -> None:
        if not self._returning:
            return
        fates, taken = self._fates, list[Fact]()
        for edit in self._their_edits():
            taken += edit.replaced
            taken += [fact for fact in edit.beside if not edit.appended or fates[fact].added]
        # What replaced a line has been moved, so where that line belongs is not known.
        taken += [fact for fact, fate in self._worded.items() if fate.added and fate.moved]
        undone = self._findings.undone
        crowded = self._returning & with_forerunners(
            taken, lambda mark: mark.step in undone or not mark.edit.appended
        )
        for old, new in islice(pairs := self._lines_near_each_other(), MOST_COMPARED):
            if alike(old.value, new.value):
                crowded |= self._returning & with_forerunners([old])
        crowded = self._returning if next(pairs, None) else crowded
        self._findings.collide({s for fact in crowded for s in fates[fact].removed}, IN_ITS_STEAD)

    def _lines_near_each_other(self) -> Iterator[tuple[Fact, Fact]]:
        """Yield each line that another's may be a new version of, together with that one."""
        taken_out: dict[int, list[Fact]] = defaultdict(list)
        for fact, fate in self._worded.items():
            if fate.added and not fact.present:
                taken_out[fact.marks[-1].step].append(fact)
        for new, fate in self._worded.items():
            if mark := fate.news:
                # Where another only reworded a line, what counts is where that one was written.
                while len(old := mark.edit.replaced) == 1 and alike(old[0].value, new.value):
                    earlier = self._fates[old[0]].written
                    if not earlier or earlier.step >= mark.step:
                        break
                    mark = earlier
                edit = mark.edit
                for each in (*edit.beside, *edit.near, *taken_out.get(mark.step, ())):
                    if mark.step and (each in self._returning or self._fates[each].added):
                        yield each, new

    def _find_written_elsewhere(self) -> None:
        """Another may have written again, at another spot, what an undone step added or removed."""
        copies, restoring = Counter(f.value for f in self._worded), self._findings.restoring
        latest: dict[str, dict[Place, int]] = defaultdict(dict)
        for fact, fate in self._worded.items():
            if fate.theirs and fate.written and not fate.undone:
                latest[fact.value][fate.place] = fate.written.step
        for fact, fate in self._worded.items():
            if fate.undone and not fact.present and (theirs := latest.get(fact.value)):
                place, reverted = fact.marks[-2].place, fact.marks[-1].step in restoring
                # A labelled line, such as a task's status, says something else in each place.
                anywhere = copies[fact.value] == 2 and not (fate.removed and ": " in fact.value)
                step = max(theirs.values()) if anywhere else theirs.get(place, 0)
                if fact in self._returning and step > min(fate.undone):
                    self._findings.collide(fate.removed, COLLIDES + WRITTEN_AGAIN)
                elif step > min(fate.undone) and not fate.removed and not reverted:
                    self._findings.remain(fate.added, WRITTEN_AGAIN)

    def _render(self, spots: set[Spot | None]) -> tuple[str, list[Fact]]:
        """Return the text of these spots, and the lines that it has in the wrong place."""
        order = [spot for spot in self._weave.spots if spot in spots]
        ending, closed, bom = (self._form(changes) for changes in self._text.forms)
        endings = self._text.forms[0]
        same = set(self._weave.now) if not endings or ending == endings[-1][1] else set()
        ends = [s.end if s in same and s.end.endswith("\n") else ending or "\n" for s in order]
        if order and not closed:
            ends[-1] = ""
        text = "".join(spot.fact.value + end for spot, end in zip(order, ends, strict=True))
        found = [*zip(order, read(text), strict=False)]  # An empty last line is not read.
        titles = {line.place: spot.fact for spot, line in found if line.is_heading}
        titles = {place: fact for place, fact in titles.items() if is_title(place)}
        # A text's only title is above all that it holds, so it may return above what others wrote.
        title = (
            next(iter(titles)) if len(titles) == 1 and self._returning >= {*titles.values()} else ()
        )
        misplaced = [
            spot.fact
            for spot, line in found
            if (fate := self._worded.get(spot.fact))
            and fate.present
            and line.place not in (fate.place, title + fate.place)
        ]
        return (bom + text if order else ""), misplaced

    def _form(self, changes: list[tuple[int, str]]) -> str:
        kept = [value for step, value in changes if step not in self._findings.undone]
        return kept[-1] if kept else changes[-1][1] if changes else ""

    def _needed_above(self, misplaced: list[Fact]) -> set[Spot | None]:
        """An undone heading stays above the lines that others have put under it."""
        fates = (self._fates[fact] for fact in misplaced)
        places = {fate.place for fate in fates if fate.theirs or fate.moved}
        needed = {place[: n + 1] for place in places for n in range(len(place))}
        spots: set[Spot | None] = set()
        for above, spot in pairwise([None, *self._weave.now]):
            assert spot
            if not (fate := self._fates[spot.fact]).present and spot.fact.opens in needed:
                spots.add(spot)
                if above and not above.fact.value.strip():
                    spots.add(above)
                reason = "a line that it added stays, as others have written under it"
                self._findings.remain(fate.added, reason)
        return spots

    def _blame(self, misplaced: list[Fact]) -> None:
        steps = {step for fact in misplaced for step in self._fates[fact].undone}
        headings = (fate for fact, fate in self._fates.items() if fact.is_heading)
        steps = steps or {step for fate in headings for step in fate.undone}
        reason = COLLIDES + "a line would come to stand under another heading"
        self._findings.collide(steps or self._findings.undone, reason)
