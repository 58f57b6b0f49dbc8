"""The writes that a hook has let through. A scan that finds one's text names its chat as author."""

import time
from dataclasses import dataclass, field

from gateway.laptop.hooks.question import Question
from gateway.policy.snapshot import Item

# A write that the user declines is never heard of again, and its text may later be typed by hand.
_MOST, _SECONDS = 256, 600


def comparable(text: str | None) -> int:
    """Equal for two texts with the same lines. Hosts change BOMs, line ends and blank lines."""
    shown = (text or "").encode(errors="surrogatepass").decode(errors="replace")
    lines = shown.replace("\ufffd", "").removeprefix("\ufeff").splitlines()
    return hash(tuple(filter(None, map(str.rstrip, lines))))


@dataclass
class Announced:
    question: Question
    base: Item | None = None  # the file as it was when the write was checked
    informed: bool = False  # The chat had read that.
    result: int | None = None  # what the write should leave, as `comparable` gives it
    recorded: set[int] = field(default_factory=set)  # what scans have found there since
    at: float = 0

    def expect_on(self, text: str | None) -> None:
        result = self.question.result_on(text)
        self.result = None if result is None else comparable(result)


class Announcements:
    def __init__(self) -> None:
        self._writes: dict[tuple[str, str, str, str | None], Announced] = {}

    def add(self, write: Announced) -> None:
        self.remove(write.question)
        self._writes[_name(write.question)], write.at = write, time.monotonic()
        if len(self._writes) > _MOST:
            del self._writes[next(iter(self._writes))]

    def get(self, question: Question) -> Announced | None:
        return self._writes.get(_name(question))

    def remove(self, question: Question) -> None:
        self._writes.pop(_name(question), None)

    def author_of(self, _store: str, item: Item) -> tuple[str, str, str] | None:
        """Return the principal, chat and tool of the latest write that was to leave this text."""
        author = None
        if writes := [each for each in self._writes.values() if each.question.path == item.key]:
            found = comparable(item.content)
            for write in writes:
                if write.result == found and item.present:
                    if time.monotonic() - write.at < _SECONDS:
                        author = write.question.host, write.question.chat, write.question.tool
                elif write.question.is_edit and write.result not in write.recorded:
                    write.expect_on(item.content)  # The edit is still to come, on top of this.
                write.recorded.add(found)
        return author


def _name(question: Question) -> tuple[str, str, str, str | None]:
    return question.path, question.host, question.chat, question.sub_agent
