"""Who added each line, element and value of an item, who wrote it again, and where it moved.

`blame` prints it, and a revert relies on it. To carry a line along in a whole text is not to
write it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from gateway.merge.attribution.facts import Fact, Pool, Verb
from gateway.merge.attribution.lines import Text
from gateway.merge.three_way import elements

Path = tuple[str, ...]  # the names of the fields that lead to a part of an item

# These stand among a field's values for one that has parts of its own. No JSON is spelled so.
MAP, SET, TEXT = b"map", b"set", b"text"
_NOTHING: tuple[bytes, Any] = (b"", None)


class Step(NamedTuple):
    """One version of an item, and how it came about."""

    content: Any  # None for an absent item
    restores: bool = False  # An operator put earlier content back.
    again: Sequence[int] | None = ()  # as in a journal entry; None is the whole item
    author: str | None = None


class Attribution:
    """Takes the versions one at a time, so that only what changed stays in memory."""

    def __init__(self, sets: Sequence[str]) -> None:
        self.values: dict[Path, Pool] = defaultdict(Pool)
        self.sets: dict[Path, Pool] = defaultdict(Pool)
        self.texts: dict[Path, Text] = defaultdict(Text)
        self.restoring: set[int] = set()  # the steps that are an operator's
        self.authors: list[str | None] = []  # by step
        self._set_names = sets

    def follow(self, step: Step) -> None:
        """Raises TooComplex, after which this attribution is of no use."""
        number = len(self.authors)
        self.authors.append(step.author)
        if step.restores:
            self.restoring.add(number)
        again = self._written_again(step.again)
        parts = {} if step.content is None else dict(_parts((), step.content, self._set_names))
        for path in dict.fromkeys([*parts, *self.values]):
            kind, value = parts.get(path, _NOTHING)
            self.values[path].follow(number, step.restores, {kind: value} if kind else {})
            if kind == SET or path in self.sets:
                held = elements(value) if kind == SET else {}
                self.sets[path].follow(number, step.restores, held)
            if kind == TEXT or path in self.texts:
                self.texts[path].follow(number, step.restores, value if kind == TEXT else "")
        for fact in again:
            if fact.present:
                fact.marks.append(fact.marks[-1]._replace(step=number, verb=Verb.WROTE))

    def _written_again(self, numbers: Sequence[int] | None) -> list[Fact]:
        if numbers is None:
            pools = (*self.values.values(), *self.sets.values())
            weaves = (weave for text in self.texts.values() for weave in text.weaves)
            lines = [spot.fact for weave in weaves for spot in weave.now]
            return lines + [fact for pool in pools for fact in pool.now.values()]
        sets = [self.sets[(name,)] for name in self._set_names if numbers and (name,) in self.sets]
        held = [fact for pool in sets for fact in pool.now.values()]
        return [held[number] for number in numbers if number < len(held)]

    def facts(self) -> Iterator[tuple[Path, Fact]]:
        """Yield the lines, elements and values of the last version, in its order."""
        for path, pool in self.values.items():
            for kind, fact in pool.now.items():
                if kind == TEXT:
                    yield from ((path, spot.fact) for spot in self.texts[path].weaves[0].now)
                elif kind == SET:
                    yield from ((path, each) for each in self.sets[path].now.values())
                elif kind != MAP:
                    yield path, fact


def writers(fact: Fact) -> list[int]:
    """Return the step that added a fact that is present, then those that have written it again."""
    steps: list[int] = []
    removed = False
    for mark in fact.marks:
        if mark.verb is Verb.WROTE:
            steps = [mark.step] if removed else [*steps, mark.step]
        removed = mark.verb is Verb.REMOVED
    return steps


def _parts(
    path: Path, value: Any, sets: Collection[str]
) -> Iterator[tuple[Path, tuple[bytes, Any]]]:
    if isinstance(value, dict):
        yield path, (MAP, None)
        for name, each in value.items():
            yield from _parts((*path, name), each, sets)
    elif isinstance(value, list) and path and path[-1] in sets:
        yield path, (SET, value)
    elif isinstance(value, str) and (not path or "\n" in value):
        yield path, (TEXT, value)
    else:
        yield path, (next(iter(elements([value]))), value)
