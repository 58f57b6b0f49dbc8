"""Whether a version of an item still holds what one write put there. Pure."""

from collections import Counter
from typing import Any, NamedTuple

from gateway.wire.jsontext import text


class Change(NamedTuple):
    """A write's change to one item, as the lines of its content before and after."""

    before: Counter[str]
    after: Counter[str]

    def shows_in(self, version: Counter[str]) -> bool:
        """Whether a line that it added is there; or, if it only removed, one is still missing."""
        if added := self.after - self.before:
            return any(version[line] > self.before[line] for line in added)
        return any(version[line] < self.before[line] for line in self.before - self.after)


def lines(content: Any) -> Counter[str]:
    """Count the lines of all the texts in an item's content, and its other values."""
    found, left = Counter[str](), [content]
    while left:
        value = left.pop()
        if isinstance(value, dict | list):
            left += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            found.update(filter(None, map(str.strip, value.splitlines())))
        elif value is not None:
            found[text(value)] += 1
    return found
