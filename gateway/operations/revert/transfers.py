"""Content that went from one item to another: moved by the undone writes, or copied by others."""

import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from gateway.operations.history.writes import LOST, contents, joined
from gateway.operations.revert.selection import Chosen
from gateway.operations.revert.window import Window
from gateway.policy.report import quoted
from gateway.stores.store import Store
from gateway.tasks import off_loop
from gateway.wire.jsontext import dumps

_VERSIONS = 200  # read at once
_SOURCES = 10  # named for one line of a copy
_WORD = re.compile(r"\w\w")

_Pair = tuple[str, str | None, str | None]  # a key, and two of its revisions


@dataclass
class Transfers:
    together: dict[str, list[str]] = field(default_factory=dict)
    """For each item that the undone writes moved content into or out of, all such of that move."""
    givers: set[str] = field(default_factory=set)
    """The items that they moved content out of."""
    copies: dict[str, set[str]] = field(default_factory=dict)
    """For each item into which another has since written an undone line, where that came from."""
    troubles: dict[str, str] = field(default_factory=dict)
    """For each item that is left for what others have since done to such content, the reason."""

    def join(self, giver: str, taker: str) -> None:
        self.givers.add(giver)
        one, other = (self.together.setdefault(key, [key]) for key in (giver, taker))
        if one is not other:
            smaller, larger = sorted((one, other), key=len)
            larger += smaller
            self.together |= dict.fromkeys(smaller, larger)


async def find_transfers(store: Store, chosen: Chosen, window: Window) -> Transfers:
    found, pairs = Transfers(), list[_Pair]()
    for key, writes in window.writes.items():
        undone = set(chosen.targets[key].entries)
        for write in joined(writes, None):
            if write.id in undone:
                pairs += [(key, write.before, write.after)] if not write.idle else []
                if write.renamed_to:
                    found.join(key, write.renamed_to)
    if len(window.writes.keys() | window.spans.keys()) < 2:
        return found

    net: dict[str, Counter[int]] = defaultdict(Counter)
    async for key, before, after in _lines_of(store, pairs):
        net[key].update(after - before)
        net[key].subtract(before - after)
    lost, gained = defaultdict[int, list[str]](list), defaultdict[int, list[str]](list)
    moved = set[int]()
    for key, counts in net.items():
        for line, count in counts.items():
            if count:
                (gained if count > 0 else lost)[line].append(key)
    for line in lost.keys() & gained.keys():
        if len(lost[line]) == len(gained[line]) == 1:  # Many items may change a common line.
            found.join(lost[line][0], gained[line][0])
            moved.add(line)

    added = {line: gained[line] for line in gained.keys() - lost.keys()}
    copied, removed = await _since_then(store, window, added, net if added or moved else {})
    for line, keys in copied.items():
        for key in keys:
            found.copies.setdefault(key, set()).update(added[line][:_SOURCES])
    for key, lines in removed.items():
        elsewhere = (copied[line][0] for line in lines if line in copied)
        undone = set(chosen.targets[key].entries)
        renamed = (write.renamed_to for write in window.writes[key] if write.id not in undone)
        if to := next(filter(None, chain(elsewhere, renamed)), None):
            found.troubles[key] = f"another has since moved what it added to {quoted(to)}"
        elif not moved.isdisjoint(lines):
            found.troubles[key] = "another has since changed what it moved here"
    return found


async def _since_then(
    store: Store, window: Window, added: dict[int, list[str]], net: dict[str, Counter[int]]
) -> tuple[dict[int, list[str]], dict[str, set[int]]]:
    """Find where others have since written the added lines, and which each item has lost."""
    spans = [(key, *span) for key, span in window.spans.items()] if net else []
    common, removed, copied = set[int](), dict[str, set[int]](), defaultdict[int, list[str]](list)
    async for key, before, after in _lines_of(store, spans):
        own = set(+net[key]) if key in net else set()
        common.update(line for line in before.keys() - own if line in added)
        for line in (after - before).keys() - own:
            if line in added:
                copied[line].append(key)
        if own - after.keys() and not any(write.restores for write in window.writes[key]):
            removed[key] = own - after.keys()
    return {line: keys for line, keys in copied.items() if line not in common}, removed


async def _lines_of(
    store: Store, pairs: Sequence[_Pair]
) -> AsyncIterator[tuple[str, Counter[int], Counter[int]]]:
    """For each pair whose versions are both kept, the hashes of their lines."""
    for start in range(0, len(pairs), _VERSIONS // 2):
        some = pairs[start : start + _VERSIONS // 2]
        wanted = [(key, revision) for key, *revisions in some for revision in revisions]
        held = await contents(store.ledger, store.name, wanted)
        for (key, _, _), before, after in zip(some, held[::2], held[1::2], strict=True):
            if before is not LOST and after is not LOST:
                size = len(dumps([before, after]))
                yield key, *await off_loop(size, _hashes, before, after)


def _hashes(before: Any, after: Any) -> tuple[Counter[int], Counter[int]]:
    one, other = (
        Counter(map(hash, filter(_WORD.search, _lines(each)))) for each in (before, after)
    )
    return one, other


def _lines(value: Any, is_field: bool = False) -> Iterator[str]:
    """A field's single value, such as a name or a type, is not content that moves."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _lines(each, isinstance(value, dict))
    elif isinstance(value, str) and (not is_field or "\n" in value):
        yield from (line.strip(" \t\r\ufeff-*") for line in value.split("\n"))
