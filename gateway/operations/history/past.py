"""What an item held, and what each write changed, from the journal and the versions kept."""

import asyncio
from collections.abc import Collection
from contextlib import aclosing
from typing import Any

from gateway.config.document import nearest
from gateway.config.load import Config
from gateway.config.private import family
from gateway.failure import Failure
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, Reader, parse_time, timestamp
from gateway.ledger.rows import NO_STORE, slot
from gateway.merge.diff import changes
from gateway.policy.outcome import Event, Outcome
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.state import LastScan
from gateway.wire.jsontext import Json

ABSENT = "absent"  # stands for the revision of no item
NOT_KEPT = "the content was not kept, has expired or was forgotten"


class NotFound(Failure):
    """An operator named a store or an entry that there is not."""


class Unavailable(Failure):
    """The store cannot be reached for now."""


async def require_past(config: Config, journal: Journal, name: str) -> None:
    """Raise NotFound unless the store is in the config, or has entries in the journal."""
    stores = config.settings.stores
    if name not in stores:
        async with aclosing(Reader(journal, Query(name)).entries()) as found:
            first = await anext(found, None)
        if name and name != NO_STORE and first:
            return
        if name in config.including(name).settings.stores:
            raise NotFound(f"nothing is on record for `{name}`; `journal` shows the stores in use")
        raise NotFound(f"there is no store `{name}`; {nearest(name, stores)}")


def is_family(config: Config, name: str) -> bool:
    return name in config.settings.stores and config.settings.stores[name].per_principal


def require_one(config: Config, name: str) -> None:
    if is_family(config, name):
        raise Failure(f"{name} has a store for each principal; name one, as in {name}/alice")


def may_have_changed(entry: Json) -> bool:
    unsent = (Outcome.UNAVAILABLE, Outcome.INPUT_REQUIRED)
    return "before" in entry and entry["outcome"] not in unsent


def revision_in(entry: Json, side: str, key: str) -> str | None:
    """The key's revision `before` or `after` the entry, or ABSENT; None if it is not known."""
    revisions = entry.get(side, {})
    return (revisions[key] or ABSENT) if key in revisions else None


class Past:
    """Reads one item's earlier versions, and the differences between them."""

    def __init__(self, config: Config, journal: Journal, store: str, key: str) -> None:
        require_one(config, store)
        self._journal, self._store, self._key = journal, store, key
        pack = config.packs.get(store)
        self._lookups = pack.lookups_by_name() if pack else {}
        settings = config.settings.stores.get(family(store))
        history = settings.history if settings else None
        self._is_scanned = bool(
            history and pack and pack.scan and Reach(history, pack.scan).takes(key)
        )

    async def changes(self, before: str | None, after: str | None) -> str | None:
        """Return the diff between two revisions, or None unless both are known and kept."""
        if before is None or after is None:
            return None
        if before == after:
            return ""
        contents: list[Any] = []
        sets: Collection[str] = ()
        for revision in (before, after):
            if revision == ABSENT:
                contents.append(None)
                continue
            [version] = await self._journal.versions(self._store, [(self._key, revision)])
            if not version:
                return None
            contents.append(version.content)
            if lookup := self._lookups.get(version.lookup):
                sets = lookup.sets
        return await asyncio.to_thread(changes, contents[0], contents[1], sets, 2)

    async def state(self, at: int | None = None, revision: str | None = None) -> Json:
        """Return what the item held at a time or a revision; by default, the last on record.

        Its `asOf` is the last time, up to that one, at which the item is known to have been so.
        """
        found: Json = {"store": self._store, "key": self._key, "entry": None}
        if revision is None:
            found |= await self._at(Query.until if at is None else at)
        else:
            found["revision"] = revision.partition("-")[0]  # A conflict may have marked it.
        if found["revision"] is None:
            return found | {"state": "unknown"}
        if found["revision"] == ABSENT:
            return found | {"state": "absent"}
        [version] = await self._journal.versions(self._store, [(self._key, found["revision"])])
        if not version:
            return found | {"state": "unknown", "reason": NOT_KEPT}
        return found | {"state": "present", "content": version.content}

    async def _at(self, ms: int) -> Json:
        """What the last write left, or else what the next one found."""
        last = await self._first(Query(self._store, self._key, until=ms, newest_first=True))
        following = await self._first(Query(self._store, self._key, since=ms + 1))
        left = revision_in(last, "after", self._key) if last else None
        met = revision_in(following, "before", self._key) if following else None
        found: Json = {"entry": last, "revision": left or met}
        if not last and ms < (complete := await self._journal.complete_since(self._store)) - 1:
            reason = f"the journal reaches back only to {timestamp(complete)}"
            return found | {"revision": None, "reason": reason}
        if not last and not following:
            found |= {
                "revision": await self._newest(),
                "reason": "no write to this key is on record",
            }
        elif last and not left and (last.get("forgotten") or not met):
            why = "was forgotten" if last.get("forgotten") else "could not be read back"
            found |= {"revision": None, "reason": f"what the write {last['id']} left {why}"}
        elif following and not left and not met:
            first_seen = following["outcome"] == Event.BASELINE
            found["reason"] = (
                f"it was first seen at {following['time']}" if first_seen else NOT_KEPT
            )
        elif following and not left:
            when = following["time"]
            found["note"] = f"nothing is on record of then; this is what a write found at {when}"
        elif following and met and (met != left or following["outcome"] == Event.DRIFT):
            found["note"] = f"it changed unseen at some time before {following['time']}"
        if found["revision"]:
            found.pop("reason", None)
            confirmed = following and left == met and following["outcome"] != Event.DRIFT
            found["asOf"] = (
                timestamp(ms) if confirmed else await self._last_seen(last, following, ms)
            )
        return found

    async def _last_seen(self, last: Json | None, following: Json | None, ms: int) -> str | None:
        """Return the latest time, up to `ms`, at which the item was seen as `last` left it."""
        seen = [last["time"]] if last else []
        scan = await LastScan.of(self._journal, self._store)
        if scan.at and not scan.problem and self._is_scanned and not following:
            seen.append(timestamp(min(parse_time(scan.at), ms)))
        return max(seen, default=None)

    async def _newest(self) -> str | None:
        """An item's newest version outlasts the entry that left it."""
        own = slot(self._key)
        async for batch in self._journal.kept(self._store, newest=True, bodies=False):
            if found := next((each.revision for each in batch if each.slot == own), None):
                return found
        return None

    async def _first(self, query: Query) -> Json | None:
        async with aclosing(Reader(self._journal, query).entries()) as entries:
            async for entry in entries:
                if may_have_changed(entry):
                    return entry
        return None
