"""Finds a text in a store's items: as they were at a time, or in every version that is kept."""

from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from gateway.config.load import Config
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query
from gateway.ledger.rows import Version
from gateway.operations.history.past import ABSENT, revision_in
from gateway.operations.scan.diff import BEFORE, OUTSIDE, author
from gateway.operations.scan.holdings import (
    Holdings,
    changes,
    kept_versions,
    revision_before,
    store_at,
)
from gateway.wire.jsontext import Json

_MOST_LINES = 20  # shown of one item
_WIDTH = 300
_FEW_KEYS = 50  # For more, one pass over the journal is quicker than its index.


@dataclass(frozen=True)
class Search:
    text: str
    ignore_case: bool = False

    def lines(self, content: Any) -> list[str]:
        """The lines, or the values of fields, that hold the text; each cut to what is near it."""
        wanted, found = self._folded(self.text), []
        for value in _texts(content):
            whole = self._folded(value)
            if wanted not in whole:
                continue
            for line in [value] if "\n" in wanted else value.split("\n"):
                if (at := self._folded(line).find(wanted)) >= 0:
                    start = max(at - _WIDTH // 2, 0) if len(line) > _WIDTH else 0
                    cut = "…" * (start > 0) + line[start : start + _WIDTH].removesuffix("\r")
                    found.append(cut + "…" * (len(line) > start + _WIDTH))
                    if len(found) == _MOST_LINES:
                        return found
        return found

    def _folded(self, text: str) -> str:
        return text.casefold() if self.ignore_case else text


def _texts(content: Any) -> Iterator[str]:
    if isinstance(content, dict | list):
        for each in content.values() if isinstance(content, dict) else content:
            yield from _texts(each)
    elif content is not None:
        yield str(content)


async def matching(
    config: Config, journal: Journal, store: str, search: Search, at: int | None = None
) -> tuple[Holdings, list[Json]]:
    """By key, each item that held the text then, with its `revision` and those `lines`."""
    found: dict[tuple[str, str], list[str]] = {}

    def visit(version: Version) -> None:
        if lines := search.lines(version.content):
            found[version.key, version.revision] = lines

    holdings = await store_at(config, journal, store, at, visit)
    return holdings, [
        {"key": key, "revision": revision, "lines": lines}
        for (key, revision), lines in sorted(found.items())
        if holdings.revisions[key] == revision
    ]


async def in_every_version(journal: Journal, store: str, search: Search) -> list[Json]:
    """By key, each item that ever held the text: its versions that did, and each of its `spans`.

    A span says who brought the text in, and who took it out. Either is null if it is not known;
    `held` says that the text is still there.
    """
    found: dict[str, dict[str, list[str]]] = {}
    kept: set[str] = set()  # A revision starts with a digest of its key.
    async for versions in kept_versions(journal, store, newest=False):
        for version in versions:
            kept.add(version.revision)
            if lines := search.lines(version.content):
                found.setdefault(version.key, {})[version.revision] = lines
    spans: dict[str, list[Json]] = {key: [] for key in found}
    async for key, entry in _entries(journal, store, found):
        before, after = revision_before(entry, key), revision_in(entry, "after", key)
        named = {"author": author(entry), "time": entry["time"], "entry": entry["id"]}
        unseen = {"author": OUTSIDE if spans[key] else BEFORE, "time": None, "entry": None}
        for revision, by in ((before, unseen), (after, named)):
            if revision in kept or revision == ABSENT:
                known = by is unseen or before in kept or before in (None, ABSENT)
                _follow(spans[key], revision in found[key], by if known else None)
            elif revision and spans[key] and spans[key][-1]["held"]:
                spans[key][-1]["held"] = False  # What that version held is not known.
    return [
        {
            "key": key,
            "versions": [{"revision": each, "lines": lines} for each, lines in versions.items()],
            "spans": spans[key],
        }
        for key, versions in sorted(found.items())
    ]


def _follow(spans: list[Json], holds: bool, by: Json | None) -> None:
    held = bool(spans and spans[-1]["held"])
    if holds and not held:
        spans.append({"in": by, "out": None, "held": True})
    elif held and not holds:
        spans[-1] |= {"out": by, "held": False}


async def _entries(
    journal: Journal, store: str, keys: Collection[str]
) -> AsyncIterator[tuple[str, Json]]:
    for only in keys if len(keys) <= _FEW_KEYS else [None]:
        async for entry in changes(journal, Query(store, only)):
            for key in [only] if only is not None else filter(keys.__contains__, entry["keys"]):
                yield key, entry
