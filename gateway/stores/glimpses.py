"""What callers were shown with no revision, as by a search or a resource.

A writer who has seen another's new line there may have left it out on purpose, so its whole text
is not merged. The texts are kept in this process's memory only, and the oldest go first.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from gateway.policy.content import texts_in
from gateway.policy.presented import Presented, Since
from gateway.policy.snapshot import Snapshot
from gateway.tasks import off_loop
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

_MOST_BYTES, _MOST_RESULTS = 4 * 2**20, 1000
_RUN = 3  # So many words in a row show a line, since a search may give only a part of it.
_WORD = re.compile(r"[^\W_]+")


class Glimpses:
    """Those of one store."""

    def __init__(self) -> None:
        self._kept = deque[tuple[str, bytes]]()
        self._size = 0

    def add(self, reader: str, result: Json) -> None:
        shown = [result.get(name) for name in ("content", "contents", "structuredContent")]
        self._kept.append((reader, raw := jsontext.dumps(shown)))
        self._size += len(raw)
        while len(self._kept) > 1 and (self._size > _MOST_BYTES or len(self._kept) > _MOST_RESULTS):
            self._size -= len(self._kept.popleft()[1])

    async def heed(self, reader: str, found: Snapshot, presented: Presented) -> Presented:
        """Mark the note of each item of which the reader has been shown a newer line."""
        shown = [raw for whose, raw in self._kept if whose == reader] if presented.by_notes else []
        notes = dict(presented.notes)
        for item in found.named.values() if shown else ():
            if item.key in presented.bases and item.key in notes:
                size, base = item.size + sum(map(len, shown)), presented.bases[item.key]
                if await off_loop(size, shows_a_change, shown, base, item.content):
                    notes[item.key] = notes[item.key]._replace(since=Since.MOVED_ON)
        return replace(presented, notes=notes)


def shows_a_change(results: list[bytes], base: object, current: object) -> bool:
    """Return whether a result has words in a row that are in `current`, and were not in `base`."""
    before = [*_lines(base)]
    added = {*_lines(current)} - {*before}
    lengths = {min(len(words), _RUN) for words in added} - {0}
    new = {run for words in added for run in _runs(words, min(len(words), _RUN))}
    new -= {run for words in before for length in lengths for run in _runs(words, length)}
    shown = (words for raw in results for words in _lines(jsontext.loads(raw)))
    return any(not new.isdisjoint(_runs(words, n)) for words in shown for n in lengths)


def _lines(value: object) -> Iterator[tuple[str, ...]]:
    """Yield the words of each line. A server may give its answer as JSON inside a text."""
    for text in texts_in(value):
        inner = [text]
        with suppress(jsontext.BadJson):
            inner = texts_in(jsontext.loads(text)) if text.startswith((b"{", b"[")) else inner
        for line in b"\n".join(inner).decode().casefold().splitlines():
            yield tuple(_WORD.findall(line))


def _runs(words: tuple[str, ...], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(length)), strict=False)
