"""Merges each item of an export with what the store holds, and writes the result."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Annotated, Any

from pydantic import AfterValidator, StrictBool

from gateway.cel.expression import ExpressionError
from gateway.failure import Failure
from gateway.ledger.journal import parse_time
from gateway.ledger.rows import Version, slot
from gateway.merge.diff import changes
from gateway.merge.three_way import Collision
from gateway.model import Model
from gateway.operations import actions, operator_write
from gateway.operations.export.merge import merge_content
from gateway.operations.history.past import Unavailable
from gateway.operations.history.present import served
from gateway.operations.import_.place import place
from gateway.operations.revert.selection import StoreName
from gateway.operations.scan.holdings import versions_of
from gateway.packs.lookup import Address
from gateway.policy import restore_calls
from gateway.policy.origin import Restore
from gateway.policy.outcome import Event, Outcome
from gateway.policy.revision import revision
from gateway.policy.snapshot import Item
from gateway.stores.runtime import Runtime
from gateway.stores.scan.reading import ScanFailed, read_in_turns
from gateway.stores.scan.state import LastScan, newest_revisions
from gateway.stores.scan.watching import make_folders
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

# `kept` is an item that has changed only in the store.
STATES = ("pending", "imported", "unchanged", "kept", "left")

_RECORDS, _SINGLES = 1000, 64  # writes at once, by how the lookup reads
_FRESH = "1m"  # After a scan this recent, an item that is as it is offered is not read again.
_TRIES = 5  # of a write that is told `busy`


def _text(value: Any) -> str:
    """Unlike pydantic's own check, this lets half of a surrogate pair pass."""
    if not isinstance(value, str):
        raise ValueError("must be a string")
    return value


class Offered(Model):
    """One item of an export. Null is an absent item."""

    key: Annotated[Any, AfterValidator(_text)]
    content: Any
    lookup: str | None = None
    target: Json | None = None
    base: Any = None
    """What the export and the store last had in common. If it is not given, see below."""
    unedited: StrictBool = False
    """The base is `content`."""
    revision: str | None = None
    """The base is this revision, if the store has held it."""


class Offer(Model):
    store: StoreName
    items: list[Offered]
    source: str | None = None
    """The name of the store that the revisions are from."""


@dataclass(slots=True)
class _Merge:
    address: Address
    base: Any
    content: Any
    vanished: bool = False  # The store lacks it, and nobody is known to have meant that.

    def __call__(self, item: Item) -> Any:
        """What the item is to hold. Raises Collision."""
        lookup, now = self.address.lookup, item.content
        if now is None and self.vanished:
            return self.content
        if any(restore_calls.same(lookup, self.content, each) for each in (self.base, now)):
            return now
        if restore_calls.same(lookup, self.base, now):
            return self.content
        if self.base is None:
            raise Collision("the store has another version, and none is known that both came from")
        return merge_content(self.base, now, self.content, lookup.sets)


async def import_(
    runtime: Runtime, operator: str, offer: Offer, *, dry_run: bool
) -> AsyncGenerator[Json, None]:
    """The lines of the admin API's answer. Raises Failure if it cannot go on."""
    if len({each.key for each in offer.items}) < len(offer.items):
        raise Failure("`items` has a key twice")
    async with served(runtime, offer.store) as store:
        if not store.policy or not any(each.restore for each in store.policy.lookups.values()):
            raise Failure(
                f"the pack of the store {store.name} has no `restore`, to write items with"
            )
        if store.settings.read_only:
            raise Failure(f"the store {store.name} is read-only")
        counts = Counter(dict.fromkeys(STATES, 0))
        if not dry_run:
            make_folders(store, runtime.config.base)
        try:
            yield {"total": len(offer.items)}
            async for row in _Import(store, operator, offer, dry_run).rows():
                counts[row["state"]] += 1
                yield {"done": counts.total(), "item": row}
        except ScanFailed as failure:
            raise Unavailable(f"{failure}. Run this again to go on.") from None
        finally:
            if counts["imported"]:
                about: Json = {"store": store.name, "count": counts["imported"]}
                await actions.record(runtime, Event.IMPORTED, operator, **about)
        yield {"result": dict(counts)}


class _Import:
    def __init__(self, store: Store, operator: str, offer: Offer, dry_run: bool) -> None:
        self._store, self._operator, self._offer, self._dry_run = store, operator, offer, dry_run

    async def rows(self) -> AsyncIterator[Json]:
        store, addresses, offered = self._store, {}, {}
        newest = await newest_revisions(store.ledger, store.name)
        scan = await LastScan.of(store.ledger, store.name)
        fresh = scan.at and not scan.problem and parse_time(scan.at) > parse_time(_FRESH)
        for each in self._offer.items:
            key, on_record = each.key, newest.get(slot(each.key))
            old_deletion = each.content is each.base is None and not (on_record and each.revision)
            if old_deletion or (fresh and on_record == revision(store.name, key, each.content)):
                yield {"key": key, "state": "unchanged"}
            elif isinstance(address := await self._address(each, on_record), str):
                yield _left(key, address)
            else:
                addresses[key], offered[key] = address, each
        lost = not newest or bool(scan.loss)
        merges = await self._merges(offered, addresses, lost)
        pending = []
        async for key, item in read_in_turns(store, addresses):
            row = self._planned(key, merges[key], offered[key], item)
            if row["state"] == "pending" and not self._dry_run:
                pending.append(merges[key])
            else:
                yield row
        async for row in self._write_all(pending):
            yield row

    async def _address(self, each: Offered, on_record: str | None) -> Address | str:
        kind, target, store = each.lookup, each.target, self._store
        if each.content is None and on_record:
            [version] = await store.ledger.versions(store.name, [(each.key, on_record)])
            kind, target = (version.lookup, version.target) if version else (kind, target)
        return place(
            store, each.key, kind, target, each.base if each.content is None else each.content
        )

    async def _merges(
        self, offered: dict[str, Offered], addresses: dict[str, Address], lost: bool
    ) -> dict[str, _Merge]:
        """`lost` says that what has vanished around the gateway was not meant to."""
        store, keys = self._store, [*offered]
        wanted = [(k, each.revision) for k, each in offered.items() if each.revision]
        kept: dict[str, Version | None] = {
            key: version async for key, version in versions_of(store.ledger, store.name, wanted)
        }
        merges = {}
        for start in range(0, len(keys), _RECORDS):
            some = keys[start : start + _RECORDS]
            records = (await store.ledger.view(store.name, [*map(slot, some)])).records
            for key in some:
                each, version, record = offered[key], kept.get(key), records.get(slot(key))
                base = each.content if each.unedited else version.content if version else each.base
                vanished = not record or record.revision != "" or (lost and not record.writer)
                merges[key] = _Merge(addresses[key], base, each.content, vanished)
        return merges

    def _planned(self, key: str, merge: _Merge, offered: Offered, item: Item | str) -> Json:
        if isinstance(item, str):
            return _left(key, f"it cannot be read from the store: {item}")
        if item.present and item.key != key:
            return _left(key, "its name leads to another item")
        source, now, lookup = self._offer.source, item.content, merge.address.lookup
        if source and item.present and revision(source, key, now) == offered.revision:
            merge.base = now
        try:
            wanted = merge(item)
            if restore_calls.same(lookup, now, wanted):
                alike = restore_calls.same(lookup, now, offered.content)
                return {"key": key, "state": "unchanged" if alike else "kept"}
            variables = self._store.settings.vars
            if not restore_calls.restore_calls(merge.address, variables, now, wanted):
                cannot = "delete it; do that by hand" if wanted is None else "write that"
                return _left(key, f"the store's tools cannot {cannot}")
        except Collision as why:
            return _left(key, f"it has changed on both sides: {why}")
        except ExpressionError:
            return _left(key, "its content lacks something that the store needs")
        shown = changes(now, wanted, lookup.sets) if self._dry_run else None
        return {"key": key, "state": "pending", "changes": shown}

    async def _write_all(self, pending: Sequence[_Merge]) -> AsyncIterator[Json]:
        """A pack's later kinds of item refer to its earlier, so they go first and come last."""
        assert self._store.policy
        order = {name: index for index, name in enumerate(self._store.policy.lookups, 1)}
        name_of = self._store.policy.name_of

        def stage(merge: _Merge) -> int:
            return order[name_of(merge.address.lookup)] * (-1 if merge.content is None else 1)

        for _, group in groupby(sorted(pending, key=stage), stage):
            merges = [*group]
            size = _RECORDS if merges[0].address.lookup.records else _SINGLES
            for start in range(0, len(merges), size):
                rows = await asyncio.gather(*map(self._write, merges[start : start + size]))
                for row in rows:
                    if row["state"] != Outcome.UNAVAILABLE:
                        yield row
                for row in rows:
                    if row["state"] == Outcome.UNAVAILABLE:
                        raise Unavailable(f"{row['reason']} Run this again to go on.")

    async def _write(self, merge: _Merge) -> Json:
        key, origin = merge.address.target["key"], Restore(merge, [], tool="import")
        for _ in range(_TRIES):
            report = await operator_write.write(self._store, self._operator, merge.address, origin)
            if report.outcome is not Outcome.BUSY:
                break
        if report.outcome is Outcome.UNAVAILABLE:
            return {"key": key, "state": report.outcome, "reason": report.message}
        if report.outcome in (Outcome.APPLIED, Outcome.UNCHANGED):
            state = "imported" if report.outcome is Outcome.APPLIED else "unchanged"
            return {"key": key, "state": state}
        return _left(key, f"{report.outcome}: {report.message}".strip(": "))


def _left(key: str, reason: str) -> Json:
    return {"key": key, "state": "left", "reason": reason}
