"""What a patch or an append removes and adds, held against a text or a list."""

import re
from collections import Counter
from itertools import zip_longest
from typing import Any, NamedTuple

from gateway.merge.alignment import kept, too_long
from gateway.merge.check import fault, fault_anywhere, fault_in_additions
from gateway.merge.three_way import Collision, edits, plain, refuse, rows

_WITHIN_A_WORD = re.compile(r"(?<=\w)\w|(?<=\d)[.,]\d|(?<=\d[.,])\d", re.ASCII)
_MOST_PLACES = 8


class Part(NamedTuple):
    field: str | None
    removes: list[Any]
    adds: list[Any]
    at_end: bool = False  # The server puts what it adds after the text's last line.

    def within(self, content: Any) -> Any:
        """Return the text or list that it lies in. A text comes as it is compared."""
        if self.field is not None:
            content = content.get(self.field) if isinstance(content, dict) else None
        return plain(content) if isinstance(content, str) else content

    def applies_to(self, content: Any) -> bool:
        """Whether all that it removes is there, once."""
        found = self.within(content)
        if isinstance(found, list):
            counts = Counter(map(repr, found))
            return all(counts[repr(each)] == 1 for each in self.removes)
        return isinstance(found, str) and all(_once(found, each) for each in self.removes)

    def check(self, base: Any, content: Any) -> None:
        """Raises Collision unless it does to `content` just what it would have done to `base`."""
        if not (self.applies_to(base) and self.applies_to(content)):
            raise Collision("what it names is not there once")
        then, now = self.within(base), self.within(content)
        if isinstance(then, str) and isinstance(now, str):
            self._check_text(then, now)
        elif isinstance(then, list) and isinstance(now, list):
            if not ({*map(repr, then)} ^ {*map(repr, now)}).isdisjoint(map(repr, self.adds)):
                raise Collision("both sides changed the same element")
            refuse(fault_in_additions({*_texts(now)} - {*_texts(then)}, _texts(self.adds)))
        else:
            raise Collision("the item has another shape")

    def _check_text(self, then: str, now: str) -> None:
        removes, adds = _texts(self.removes), _texts(self.adds)
        if removes and not untouched(then, now, *removes):
            raise Collision("a line that it covers has changed")
        # An insertion leaves its anchor as it was, so only its new lines show that both made it.
        if inserted := [new for new in adds if not removes or any(old in new for old in removes)]:
            before, after = _lines(then), _lines(now)
            if any(before[n] != after[n] for n in _lines(*inserted) - _lines(*removes)):
                raise Collision("both sides changed the same line")
        if removes or self.at_end:
            refuse(fault(then, now, self._made_in(then), self._made_in(now)))
        else:
            refuse(fault_anywhere(then, now, "\n".join(adds)))

    def _made_in(self, text: str) -> str:
        """Return the text as the server would leave it. Raises Collision if that is not known."""
        removes, adds = _texts(self.removes), _texts(self.adds)
        if not removes:
            return "\n".join([*rows(text), *adds])
        if len(self.adds) not in (0, len(removes)) or len(adds) != len(self.adds):
            raise Collision("its rule does not say what replaces what")
        for old, new in zip_longest(removes, adds, fillvalue=""):
            text = text.replace(old, new, 1)
        return text

    def only_seems_made(self, content: Any) -> bool:
        """Whether a text that it adds is there, but only inside a longer word or number."""
        text = self.within(content)
        return isinstance(text, str) and any(_only_inside(text, new) for new in _texts(self.adds))

    def differs_from_theirs(self, base: Any, content: Any) -> bool:
        """Whether it is sure that the change from `base` to `content` does not include it."""
        then, now = self.within(base), self.within(content)
        texts = all(isinstance(each, str) for each in (then, now, *self.adds))
        if not texts or len(self.removes) != len(self.adds) or not self.applies_to(base):
            return False
        meant, before = self._made_in(then), _lines(then)
        if added := _lines(meant) - before:
            return not added <= _lines(now) - before
        return too_long(then, now) or not {*edits(then, meant)} <= {*edits(then, now)}


def untouched(base: str, now: str, *parts: str) -> bool:
    """Whether each part is in each text once, on whole lines that neither changed nor moved."""
    if too_long(base, now):
        return False
    pairs = set(kept(rows(base), rows(now)))
    for part in parts:
        then_at, now_at = _only_place(base, part), _only_place(now, part)
        if then_at is None or now_at is None:
            return False
        i, j = base.count("\n", 0, then_at), now.count("\n", 0, now_at)
        if not all((i + n, j + n) in pairs for n in range(part.count("\n", 0, -1) + 1)):
            return False
    return True


def _only_place(text: str, part: str) -> int | None:
    """Not by `rfind`, which can take quadratic time, and holds the GIL meanwhile."""
    first = text.find(part)
    return first if part and first >= 0 and text.find(part, first + 1) < 0 else None


def _texts(pieces: list[Any]) -> list[str]:
    return [plain(each) for each in pieces if isinstance(each, str)]


def _once(text: str, part: Any) -> bool:
    """Part of a number does not count: "n = 1" is not still there once that has become "n = 10"."""
    if not isinstance(part, str) or (start := _only_place(text, part := plain(part))) is None:
        return False
    edges = (text[at - 1 : at + 1] for at in (start, start + len(part)))
    return not any(len(pair) == 2 and pair.isdigit() for pair in edges)


def _only_inside(text: str, part: str) -> bool:
    start = -1
    for found in range(_MOST_PLACES):
        if not part or (start := text.find(part, start + 1)) < 0:
            return bool(found)
        if not any(_WITHIN_A_WORD.match(text, at) for at in (start, start + len(part))):
            return False
    return True


def _lines(*texts: str) -> Counter[str]:
    return Counter(filter(None, (line.strip() for text in texts for line in text.splitlines())))
