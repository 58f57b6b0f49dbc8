"""Follows each line of a text through its versions."""

from collections.abc import Iterator
from hashlib import blake2b
from itertools import groupby, pairwise, takewhile

from gateway.merge.attribution.facts import Edit, Fact, Mark, Place, Spot, Verb, with_forerunners
from gateway.merge.attribution.matching import Line, common, match, read
from gateway.merge.outline import BOM, Heading


def is_title(place: Place) -> bool:
    return len(place) == 1 and isinstance(place[0], Heading) and place[0].level == 1


class Text:
    """One text of an item."""

    def __init__(self) -> None:
        # Where lines repeat, a change can be read as made a little later in the text, or earlier.
        self.weaves = Weave(mirrored=False), Weave(mirrored=True)
        # Each change of the line ending, of whether the last line has one, and of the BOM.
        self.forms: tuple[list[tuple[int, str]], ...] = ([], [], [])
        self._text = ""
        self._steps: dict[bytes, int] = {}  # the last that left each text, by its digest

    def follow(self, step: int, restores: bool, text: str) -> None:
        if text == self._text:
            return
        self._text, new = text, read(text)
        name = blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
        for weave in self.weaves:
            weave.follow(step, restores, new, self._steps.get(name) if restores else None)
        self._steps[name] = step
        if new:
            ending = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
            form = ("\n" in text and ending, "closed" * text.endswith("\n"), BOM * (text[0] == BOM))
            for changes, value in zip(self.forms, form, strict=True):
                if value is not False and (not changes or changes[-1][1] != value):
                    changes.append((step, str(value)))


class Weave:
    """Every spot at which a line has stood, in one order that fits all the versions."""

    def __init__(self, mirrored: bool) -> None:
        self.spots: list[Spot] = []
        self.now: list[Spot] = []
        self._lines: list[Line] = []
        self._mirrored = mirrored

    def follow(self, step: int, restores: bool, new: list[Line], back_to: int | None) -> None:
        """`back_to` is the earlier step whose very lines an operator has put back."""
        old = self.now
        self.now, edits = (
            self._as_at(back_to) if back_to is not None else self._woven(new, restores)
        )
        was, stays = {spot.fact: spot for spot in old}, {spot.fact for spot in self.now}
        runs = ([spot.fact for spot in run] for _, run in groupby(old, lambda s: s.fact.value))
        twins = {fact: run for run in runs if len(run) > 1 for fact in run}
        for fact in was.keys() - stays:
            fact.marks.append(Mark(step, Verb.REMOVED, twins=twins.get(fact, ())))
        for spot, line in zip(self.now, new, strict=True):
            fact = spot.fact
            spot.end, fact.opens, fact.is_heading = line.end, line.opens, line.is_heading
            if fact not in was:
                fact.arrive(step, restores, spot, line.place, edits.get(spot, Edit()))
            elif was[fact] is not spot:
                fact.marks.append(
                    Mark(step, Verb.MOVED, spot, line.place, twins=twins.get(fact, ()))
                )
            elif fact.marks[-1].place != line.place:
                fact.marks.append(Mark(step, Verb.CARRIED, spot, line.place))
        self._lines = new

    def _as_at(self, step: int) -> tuple[list[Spot], dict[Spot, Edit]]:
        def stood(spot: Spot) -> bool:
            earlier = (mark for mark in reversed(spot.fact.marks) if mark.step <= step)
            return (last := next(earlier, None)) is not None and last.spot is spot

        return [*filter(stood, self.spots)], {}

    def _woven(self, new: list[Line], restores: bool) -> tuple[list[Spot], dict[Spot, Edit]]:
        """Give each new line a spot, and say of each that was written what stood there."""
        old, (pairs, moves) = self.now, match(self._lines, new, self._mirrored)
        spots = {j: old[i] for i, j in pairs} | {j: Spot(old[i].fact) for i, j in moves}
        removed = {spot.fact for spot in old} - {spot.fact for spot in spots.values()}
        index, standing = {spot: at for at, spot in enumerate(self.spots)}, set(old)
        fences = [(-1, -1), *((index[old[i]], j) for i, j in pairs), (len(self.spots), len(new))]
        woven: list[Spot] = []
        edits: dict[Spot, Edit] = {}
        revived: set[Fact] = set()
        for (start, first), (end, last) in pairwise(fences):
            gap, arriving = self.spots[start + 1 : end], range(first + 1, last)
            if arriving:
                written = [j for j in arriving if j not in spots]
                dead = [each for each in gap if _was_last_at(each) and each.fact not in revived]
                was = [(s.fact.value, restores or s.fact.marks[-2].place) for s in dead]
                now = [(new[j].text, restores or new[j].place) for j in written]
                for i, n in common(was, now, self._mirrored):
                    spots[written[n]] = dead[i]
                    revived.add(dead[i].fact)
                # What the next line has replaced belongs with that line, below the new ones.
                below = with_forerunners([s.fact for s in self.spots[end : end + 1]])
                own = gap[:]
                while (
                    own
                    and own[-1].fact in below
                    and own[-1].fact not in revived
                    and not own[-1].fact.present
                ):
                    own.pop()
                after = new[last] if last < len(new) else None
                edit = _edit(own, removed, standing, [new[j] for j in written], after)
                around = self.spots[max(start, 0) : start + 1] + self.spots[end : end + 1]
                edit = edit._replace(near=[spot.fact for spot in (*around, *dead)])
                for j in written:
                    edits[spots.setdefault(j, Spot(Fact(new[j].text)))] = edit
                gap[: len(own)] = _interleaved(
                    own, [(spots[j], new[j]) for j in arriving], standing
                )
            woven += gap + self.spots[end : end + 1]
        self.spots = woven
        return [spots[j] for j in range(len(new))], edits


def _was_last_at(spot: Spot) -> bool:
    """Whether the line is gone, and this is the spot that it was removed from."""
    return not spot.fact.present and spot.fact.marks[-2].spot is spot


def _edit(
    gap: list[Spot],
    removed: set[Fact],
    standing: set[Spot],
    written: list[Line],
    after: Line | None,
) -> Edit:
    going = [at for at, spot in enumerate(gap) if spot in standing and spot.fact in removed]
    replaced = [gap[at].fact for at in going if gap[at].fact.value.strip()]
    if sum(bool(line.text.strip()) for line in written) <= len(replaced):
        gap = gap[going[0] : going[-1]] if going else []  # It only rewrote these lines.
    beside = [spot.fact for spot in gap if _was_last_at(spot)]
    return Edit(replaced, beside, (), not after or after.is_heading or not after.text.strip())


def _interleaved(
    gap: list[Spot], arriving: list[tuple[Spot, Line]], standing: set[Spot]
) -> Iterator[Spot]:
    """Order the spots of a gap with those that arrive in it, some of which it has already."""
    index, done = {spot: at for at, spot in enumerate(gap)}, 0
    waiting: list[tuple[Spot, Line]] = []
    for spot, line in arriving:
        if spot in index:
            yield from _among(gap[done : index[spot]], waiting, standing)
            yield spot
            done, waiting = index[spot] + 1, []
        else:
            waiting.append((spot, line))
    yield from _among(gap[done:], waiting, standing)


def _among(gap: list[Spot], new: list[tuple[Spot, Line]], standing: set[Spot]) -> list[Spot]:
    """New lines follow those that they replace, and keep clear of headings that may come back."""
    start = max((at + 1 for at, spot in enumerate(gap) if spot in standing), default=0)
    headings = (
        at
        for at, spot in enumerate(gap)
        if at >= start and spot.fact.is_heading and not is_title(spot.fact.opens)
    )
    at = start or next(headings, len(gap))
    while start < at < len(gap) and not gap[at - 1].fact.value.strip():
        at -= 1
    plain = len([*takewhile(lambda each: not each[1].is_heading, new)])
    while 0 < plain < len(new) and not new[plain - 1][1].text.strip():
        plain -= 1
    spots = [spot for spot, _ in new]
    if start:
        return gap[:at] + spots + gap[at:]
    return gap[:at] + spots[:plain] + gap[at:] + spots[plain:]
