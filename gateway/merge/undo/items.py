"""What an item holds once some of its writes are undone, and every other is kept."""

from collections.abc import Collection
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from gateway.merge.attribution.facts import Pool
from gateway.merge.attribution.items import MAP, SET, TEXT, Attribution, Path
from gateway.merge.undo.facts import (
    COLLIDES,
    IN_ITS_STEAD,
    MOST_COMPARED,
    Fate,
    Findings,
    Reasons,
    alike,
)
from gateway.merge.undo.lines import undone_text

_MISSING: Any = object()
_MOST_TRIES = 8


class Undone(NamedTuple):
    content: Any  # None for an absent item. It means nothing unless there are `steps`.
    steps: set[int]  # those that it undoes, wholly or in part
    left: Reasons  # those that it does not undo wholly


def undo(attribution: Attribution, steps: Collection[int], both: bool = False) -> Undone:
    """Undo as many of these steps as can be. Raises TooComplex.

    With `both`, what they removed comes back even beside what another wrote in its stead.
    """
    undone, left = set(steps), Reasons()
    for _ in range(_MOST_TRIES):
        findings = Findings(undone, attribution.restoring, both)
        content = _Builder(attribution, findings).item()
        if not findings.collisions:
            return Undone(content, undone, left | findings.remains)
        left |= findings.collisions
        if not (undone := undone - left.keys()):
            break
    return Undone(None, set(), dict.fromkeys(steps, COLLIDES + "others have built on it") | left)


class _Builder:
    def __init__(self, attribution: Attribution, findings: Findings) -> None:
        self._attribution, self._findings = attribution, findings
        self._values = {path: self._fates(pool) for path, pool in attribution.values.items()}
        self._fields: dict[Path, list[Path]] = {}
        for path in filter(None, self._values):
            self._fields.setdefault(path[:-1], []).append(path)

    def item(self) -> Any:
        content, findings = self._build(()), self._findings
        for fate in self._values.get((), {}).values():
            if fate.theirs and not findings.both:  # Another has made the item anew.
                findings.collide(findings.returning.intersection(fate.removed), IN_ITS_STEAD)
        made = any(fate.added for fate in self._values.get((), {}).values())
        if content is _MISSING and not made:  # It may live on under another name.
            findings.collide(findings.standing, COLLIDES + "another has removed the item")
        return None if content is _MISSING else content

    def _fates(self, pool: Pool) -> dict[bytes, Fate]:
        return {name: self._findings.fate(fact) for name, fact in pool.facts.items()}

    def _build(self, path: Path) -> Any:
        attribution, findings, fates = self._attribution, self._findings, self._values.get(path, {})
        parts: dict[bytes, Any] = {}
        fields = ((each[-1], self._build(each)) for each in self._fields.get(path, ()))
        parts[MAP] = {name: value for name, value in fields if value is not _MISSING}
        parts[SET] = self._elements(attribution.sets[path]) if path in attribution.sets else []
        text = attribution.texts.get(path)
        parts[TEXT] = undone_text(text, findings) if text else ""

        held = [name for name, fate in fates.items() if fate.present]
        steps = {step for fate in fates.values() for step in fate.undone}
        if len(held) > 1:
            findings.collide(steps, COLLIDES + "another has changed the same value")
        for kind, part in parts.items():
            if part and kind not in held:
                built_on = fates[kind].added
                why = (
                    "others have built on it" if built_on else "another has removed what it changed"
                )
                findings.collide(built_on or findings.returning or findings.undone, COLLIDES + why)
        if not held:
            return _MISSING
        return parts.get(held[0], attribution.values[path].facts[held[0]].value)

    def _elements(self, pool: Pool) -> list[Any]:
        fates = self._fates(pool)
        returning = [name for name, fate in fates.items() if fate.present and name not in pool.now]
        if returning and not self._findings.both:
            self._find_replaced(pool, fates, returning)
        staying = (name for name in pool.now if fates[name].present)
        return [pool.facts[name].value for name in (*staying, *returning)]

    def _find_replaced(self, pool: Pool, fates: dict[bytes, Fate], returning: list[bytes]) -> None:
        """An element does not come back if another has replaced the one that took its place.

        A server may need two calls for one replacement, so a step that only removes counts
        together with the undone steps next to it, and with any that adds something alike.
        """
        theirs = [(f.news.step, pool.facts[name].value) for name, f in fates.items() if f.news]
        undone, authors = self._findings.undone, self._attribution.authors
        newest = {authors[step]: step for step, _ in sorted(theirs, key=itemgetter(0))}
        many = len(fates) * (len(theirs) + len(returning)) > MOST_COMPARED
        adding, replaced, values = set[int](), set[int](), []
        for name, fate in fates.items():
            adding.update(fate.added)
            value, last = pool.facts[name].value, pool.facts[name].marks[-1]
            if not fate.added or last.step in undone:
                continue
            later = (each for step, each in theirs if step > fate.added[0])
            if newest.get(authors[last.step], 0) > fate.added[0] or any(
                many or alike(value, each) for each in later
            ):
                replaced.update(fate.added)
                values.append(value)
        if not replaced:
            return
        # A step whose own element a later undone step replaced in turn shares that one's lot.
        linked = replaced | {step for f in fates.values() if f.removed for step in f.added}
        pairs = (pair for pair in pairwise(sorted(undone)) if not linked.isdisjoint(pair))
        linked |= {step for pair in pairs for step in pair} - adding
        last_replaced = max(replaced)
        for name in returning:
            step, old = fates[name].removed[-1], pool.facts[name].value
            if (written := fates[name].written) and written.step > last_replaced:
                continue  # It is itself what another wrote in the stead of those.
            if step in linked or many or any(alike(old, each) for each in values):
                self._findings.collide([step], IN_ITS_STEAD)
