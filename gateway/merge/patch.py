"""What a patch or an append removes and adds, held against a text or a list."""

import re
from collections import Counter
from typing import Any, NamedTuple

from gateway.merge.three_way import Collision, merge_content, only_place, untouched

_WITHIN_A_WORD = re.compile(r"(?<=\w)\w|(?<=\d)[.,]\d|(?<=\d[.,])\d", re.ASCII)
_MOST_PLACES = 8


class Part(NamedTuple):
    field: str | None
    removes: list[Any]
    adds: list[Any]

    def place(self, content: Any) -> Any:
        """The text or list that it lies in."""
        if self.field is None:
            return content
        return content.get(self.field) if isinstance(content, dict) else None

    def applies_to(self, content: Any) -> bool:
        """Whether all that it removes is there, once."""
        place = self.place(content)
        if isinstance(place, list):
            counts = Counter(map(repr, place))
            return all(counts[repr(each)] == 1 for each in self.removes)
        return isinstance(place, str) and all(_once(place, each) for each in self.removes)

    def check(self, base: Any, content: Any) -> None:
        """Raises Collision unless it does to `content` just what it would have done to `base`."""
        if not (self.applies_to(base) and self.applies_to(content)):
            raise Collision("what it names is not there once")
        then, now = self.place(base), self.place(content)
        if isinstance(then, str) and isinstance(now, str):
            self._check_text(then, now)
        elif not (isinstance(then, list) and isinstance(now, list)):
            raise Collision("the item has another shape")
        elif not ({*map(repr, then)} ^ {*map(repr, now)}).isdisjoint(map(repr, self.adds)):
            raise Collision("both sides changed the same element")

    def _check_text(self, then: str, now: str) -> None:
        if self.removes and not untouched(then, now, *self.removes):
            raise Collision("a line that it covers has changed")
        for old in self.removes:
            if self._may_join(then, old) and _next_line(then, old) != _next_line(now, old):
                raise Collision("it would run into a line that has changed")
        # An insertion leaves its anchor as it was, so only its new lines show that both made it.
        inserted = [
            new
            for new in map(str, self.adds)
            if not self.removes or any(old in new for old in self.removes)
        ]
        if inserted:
            before, after = _lines(then), _lines(now)
            if any(before[n] != after[n] for n in _lines(*inserted) - _lines(*self.removes)):
                raise Collision("both sides changed the same line")

    def _may_join(self, text: str, old: str) -> bool:
        """Whether the line after `old` may lose the newline before it."""
        if not old.endswith("\n"):
            return False
        lead = text[: text.find(old)][-1:] or "\n"
        paired = len(self.adds) == len(self.removes)
        adds = [self.adds[self.removes.index(old)]] if paired else self.adds
        return any(not (str(new) or lead).endswith("\n") for new in adds or [""])

    def only_seems_made(self, content: Any) -> bool:
        """Whether a text that it adds is there, but only inside a longer word or number."""
        text = self.place(content)
        return isinstance(text, str) and any(_only_inside(text, str(new)) for new in self.adds)

    def differs_from_theirs(self, base: Any, content: Any) -> bool:
        """Whether it is sure that the change from `base` to `content` does not include it."""
        then, now = self.place(base), self.place(content)
        texts = all(isinstance(each, str) for each in (then, now, *self.adds))
        if not texts or len(self.removes) != len(self.adds) or not self.applies_to(base):
            return False
        meant = then
        for old, new in zip(self.removes, self.adds, strict=True):
            meant = meant.replace(old, new, 1)
        before = _lines(then)
        if added := _lines(meant) - before:
            return not added <= _lines(now) - before
        try:
            return bool(merge_content(then, now, meant, (), agree=True) != now)
        except Collision:
            return True


def _once(text: str, part: Any) -> bool:
    """Part of a number does not count: "n = 1" is not still there once that has become "n = 10"."""
    if not isinstance(part, str) or (start := only_place(text, part)) is None:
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


def _next_line(text: str, part: str) -> tuple[str, ...]:
    return text[text.find(part) + len(part) :].partition("\n")[:2]


def _lines(*texts: str) -> Counter[str]:
    return Counter(filter(None, (line.strip() for text in texts for line in text.splitlines())))
