"""What changed in a whole store between two times, and who changed it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field

from gateway.config.load import Config
from gateway.config.private import family
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query
from gateway.ledger.rows import Version
from gateway.merge import diff
from gateway.operations.history.past import ABSENT, revision_in
from gateway.operations.scan.holdings import changes, revision_before
from gateway.packs.lookup import Lookup
from gateway.policy.outcome import Event
from gateway.wire.jsontext import Json

OUTSIDE, BEFORE, UNKNOWN = "outside", "before the gateway", "unknown"

_BATCH = 200


@dataclass(slots=True)
class Change:
    """One item's net change. A revision is ABSENT for no item, and None if it is not known."""

    key: str
    before: str | None
    after: str | None = None
    time: str = ""  # of the last entry that changed it
    authors: list[str] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return (
            "added" if self.before == ABSENT else "removed" if self.after == ABSENT else "changed"
        )

    def to_json(self) -> Json:
        return {
            "key": self.key,
            "change": self.kind,
            "before": self.before,
            "after": self.after,
            "time": self.time,
            "authors": self.authors,
        }


def author(entry: Json) -> str:
    """Whom a change is put down to. One that a baseline found may be a `bulk` write's."""
    if entry["outcome"] != Event.BASELINE:
        return entry["principal"] or OUTSIDE
    return BEFORE if entry["before"].items() <= entry["after"].items() else UNKNOWN


async def net_changes(journal: Journal, store: str, since: int, until: int | None) -> list[Change]:
    """By key. An item that was changed and changed back is left out."""
    found: dict[str, Change] = {}
    query = Query(store, since=since + 1, until=Query.until if until is None else until)
    async for entry in changes(journal, query):
        name = author(entry)
        for key in entry["keys"]:
            before, after = revision_before(entry, key), revision_in(entry, "after", key)
            taken_in = before is None and entry["outcome"] == Event.BASELINE  # as it was already
            if not (change := found.get(key)):
                start = after if taken_in else before
                change = found[key] = Change(key, start, start)
            if after != change.after:
                change.after, change.time = after, entry["time"]
                if after != before and not taken_in and name not in change.authors:
                    change.authors.append(name)
    return [each for _, each in sorted(found.items()) if each.before != each.after]


async def with_diffs(
    config: Config, journal: Journal, store: str, found: Sequence[Change]
) -> AsyncIterator[Json]:
    """Each as JSON, with `changes`: null unless both its versions are known and kept."""
    pack = config.packs.get(family(store))
    lookups = pack.lookups_by_name() if pack else {}
    for start in range(0, len(found), _BATCH):
        some = found[start : start + _BATCH]
        wanted = [(c.key, r) for c in some for r in (c.before, c.after) if r and r != ABSENT]
        kept = dict(zip(wanted, await journal.versions(store, wanted), strict=True))
        for row in await asyncio.to_thread(_rows, some, kept, lookups):
            yield row


def _rows(
    found: Sequence[Change],
    kept: Mapping[tuple[str, str], Version | None],
    lookups: Mapping[str, Lookup],
) -> list[Json]:
    rows = []
    for change in found:
        revisions = (change.before, change.after)
        old, new = (kept.get((change.key, each or "")) for each in revisions)
        text = None
        if (old or change.before == ABSENT) and (new or change.after == ABSENT):
            lookup = lookups.get(version.lookup) if (version := new or old) else None
            sets = lookup.sets if lookup else ()
            text = diff.changes(old and old.content, new and new.content, sets, 2)
        rows.append(change.to_json() | {"changes": text})
    return rows
