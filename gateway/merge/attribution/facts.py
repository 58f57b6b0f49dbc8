"""A fact is one line, element or value of an item. Its marks say what each write did to it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

# The headings above a line, and then the lines under which it is indented.
Place = tuple[Hashable, ...]


class Verb(Enum):
    WROTE = auto()  # It added the fact, or wrote it again.
    REMOVED = auto()
    RETURNED = auto()  # An operator put the fact back, which does not make it the operator's.
    MOVED = auto()
    CARRIED = auto()  # The line stayed where it was, but what stands above it changed.


class Edit(NamedTuple):
    """What stood at the spot where a write put some lines."""

    replaced: Sequence["Fact"] = ()  # It removed these there.
    beside: Sequence["Fact"] = ()  # Earlier writes had removed these there.
    near: Sequence["Fact"] = ()  # the lines above and below, and any others removed there
    appended: bool = False  # The spot is the end of a section, where anything may be added.


class Mark(NamedTuple):
    step: int  # the number of the version that the write left; the first version is 0
    verb: Verb
    spot: "Spot | None" = None
    place: Place = ()
    edit: Edit = Edit()
    twins: Sequence["Fact"] = ()  # The line stood in a row of equal ones, so any may be meant.


@dataclass(eq=False, slots=True)
class Fact:
    value: Any
    marks: list[Mark] = field(default_factory=list)
    opens: Place = ()  # the place of the lines that stand under this one
    is_heading: bool = False

    @property
    def present(self) -> bool:
        return bool(self.marks) and self.marks[-1].verb is not Verb.REMOVED

    def arrive(self, step: int, restores: bool, *where: Any) -> None:
        verb = Verb.RETURNED if restores and self.marks else Verb.WROTE
        self.marks.append(Mark(step, verb, *where))


@dataclass(eq=False, slots=True)
class Spot:
    """A position in a text at which a line stands, or once stood."""

    fact: Fact
    end: str = ""  # the line's ending


class Pool:
    """Facts in no order: the elements of a set, or the values that one field has had."""

    def __init__(self) -> None:
        self.facts: dict[bytes, Fact] = {}
        self.now: dict[bytes, Fact] = {}

    def follow(self, step: int, restores: bool, held: Mapping[bytes, Any]) -> None:
        for name in self.now.keys() - held.keys():
            self.now[name].marks.append(Mark(step, Verb.REMOVED))
        for name, value in held.items():
            if name not in self.now:
                self.facts.setdefault(name, Fact(value)).arrive(step, restores)
        self.now = {name: self.facts[name] for name in held}


def with_forerunners(
    facts: Iterable[Fact], beside: Callable[[Mark], bool] | None = None
) -> set[Fact]:
    """Return these lines, those that they replaced, and so on; with `beside`, also those
    in whose gap they were written."""
    found, waiting, seen = set[Fact](), [*facts], set[int]()
    while waiting:
        if (fact := waiting.pop()) not in found:
            found.add(fact)
            for mark in fact.marks:
                if mark.verb is Verb.WROTE and id(edit := mark.edit) not in seen:
                    seen.add(id(edit))
                    waiting += [*edit.replaced, *(edit.beside if beside and beside(mark) else ())]
    return found
