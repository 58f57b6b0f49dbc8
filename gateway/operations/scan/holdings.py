"""What a whole store held at a time: each item's newest version, less the changes since then."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple

from gateway.config.load import Config
from gateway.config.private import family
from gateway.failure import Failure
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, Reader, parse_time, timestamp, with_whole_keys
from gateway.ledger.rows import Version
from gateway.ledger.versions import Packed, unpack
from gateway.operations.history.past import (
    ABSENT,
    may_have_changed,
    require_one,
    require_past,
    revision_in,
)
from gateway.policy.outcome import Event
from gateway.stores.scan.state import LastScan
from gateway.wire.jsontext import Json

_BATCH = 200  # versions that are read at once


class Holdings(NamedTuple):
    revisions: dict[str, str | None]
    """By key: the revision; ABSENT for an item that came later; None if it is not known."""
    scan: LastScan
    gaps: list[str]
    """Each reason why the store may have held more than this, or something else."""

    def present(self) -> dict[str, str]:
        return {key: each for key, each in self.revisions.items() if each and each != ABSENT}


async def store_at(
    config: Config,
    journal: Journal,
    store: str,
    at: int | None,
    visit: Callable[[Version], None] | None = None,
) -> Holdings:
    """With no time, the last that is on record. Raises Failure.

    `visit` is given each item's version of then, if that is kept. It may be given others too.
    """
    await require_history(config, journal, store)
    scan = await LastScan.of(journal, store)
    revisions: dict[str, str | None] = {}
    async for versions in kept_versions(journal, store, newest=True):
        for each in versions:
            revisions[each.key] = each.revision
            if visit:
                visit(each)
    then: dict[str, str | None] = {}
    if at is not None:  # Read second, so that it covers whatever changed during the first.
        async for entry in changes(journal, Query(store, since=at + 1)):
            for key in entry["keys"]:
                if key not in then:
                    then[key] = revision_before(entry, key)
    if visit:
        others = [(k, r) for k, r in then.items() if r and r not in (ABSENT, revisions.get(k))]
        async for _, version in versions_of(journal, store, others):
            if version:
                visit(version)
    return Holdings(revisions | then, scan, await general_gaps(journal, store, scan, at))


async def require_history(config: Config, journal: Journal, store: str) -> None:
    await require_past(config, journal, store)
    require_one(config, store)
    settings = config.settings.stores.get(family(store))
    if settings and not settings.history:
        raise Failure(f"the store {store} keeps no content; set `history: {{scan: 5m}}` on it")


async def changes(journal: Journal, query: Query) -> AsyncGenerator[Json, None]:
    """The entries that may have changed an item, with their keys written out."""
    async with aclosing(Reader(journal, query).entries()) as entries:
        async for entry in entries:
            if may_have_changed(entry):
                yield await with_whole_keys(journal, entry)


def revision_before(entry: Json, key: str) -> str | None:
    """A key that a write names only afterwards is one that the server has just assigned."""
    if key not in entry["before"] and entry["outcome"] != Event.BASELINE:
        return ABSENT if key in entry.get("after", ()) and not entry.get("forgotten") else None
    return revision_in(entry, "before", key)


async def kept_versions(
    journal: Journal, store: str, *, newest: bool
) -> AsyncIterator[list[Version]]:
    async for batch in journal.kept(store, newest=newest):
        yield await asyncio.to_thread(_unpacked, batch)


def _unpacked(batch: list[Packed]) -> list[Version]:
    return [version for each in batch if (version := unpack(each.revision, each.body))]


async def versions_of(
    journal: Journal, store: str, wanted: Sequence[tuple[str, str]]
) -> AsyncIterator[tuple[str, Version | None]]:
    """For each key and revision, in order, the key and its version if that is kept."""
    for start in range(0, len(wanted), _BATCH):
        some = wanted[start : start + _BATCH]
        for (key, _), version in zip(some, await journal.versions(store, some), strict=True):
            yield key, version


async def gaps(journal: Journal, store: str, scan: LastScan, at: int | None) -> list[str]:
    """Why the record may not show all that the store has held since `at`."""
    found = await general_gaps(journal, store, scan, at)
    if at is not None and scan.first and at >= parse_time(scan.first):
        async for entry in changes(journal, Query(store, outcome=Event.BASELINE, since=at + 1)):
            if unknown := len(set(entry["keys"]).difference(entry["before"])):
                found.append(
                    f"{unknown:,} of its items were taken in as they stood at {entry['time']}, "
                    "and may have been added or changed before that"
                )
    return found


async def general_gaps(journal: Journal, store: str, scan: LastScan, at: int | None) -> list[str]:
    """Those that `Holdings.revisions` cannot tell item by item."""
    found = []
    if not scan.first:
        found.append(
            "the store has never been scanned, so only items that were written through the "
            "gateway are known; set `history.scan`, or run `coherence-gateway scan`"
        )
    elif at is not None and at < parse_time(scan.first):
        found.append(f"the whole store is known only from its first scan, at {scan.first}")
    if scan.problem:
        found.append(scan.problem)
    if scan.too_large:
        found.append(f"{scan.too_large:,} of its items exceed `history.item`, and are not kept")
    if scan.left_out:
        found.append(
            f"{scan.left_out:,} of its items are outside `history.include`, so no scan follows "
            "them; they are taken as they were last seen, and may have changed since"
        )
    if at is not None and at + 1 < (complete := await journal.complete_since(store)):
        found.append(f"the journal is complete only from {timestamp(complete)}")
    return found
