"""One scan: list, read, confirm what is missing, and record the differences."""

import asyncio
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from pydantic import ByteSize

from gateway.cel.expression import ExpressionError, Scope
from gateway.config.settings import History
from gateway.failure import Failure
from gateway.ledger.journal import parse_time, timestamp
from gateway.ledger.keys import split
from gateway.ledger.rows import Entry, Version, slot
from gateway.ledger.versions import unpack
from gateway.packs.lookup import Address
from gateway.packs.scan import Scan
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Item, Presence
from gateway.stores.scan import news, state
from gateway.stores.scan.listing import NARROW, Familiar, Listing
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.reading import ScanFailed, read_in_turns
from gateway.stores.scan.recording import Recorder
from gateway.stores.scan.state import LastScan
from gateway.stores.store import Store
from gateway.upstream.channel import UpstreamError

MOST_BYTES = 256 * 2**20
FAILED = "the scan failed, and took nothing that it missed for deleted"

_VERSIONS = 500  # read from the ledger at once


class Scanned(NamedTuple):
    state: LastScan
    baseline: int = 0  # items that were taken in for the first time, and are no drift
    added: int = 0
    changed: int = 0
    removed: int = 0
    unreadable: Mapping[str, str] = {}  # why, by key or folder


@dataclass
class _BetweenScans:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    familiar: Familiar = field(default_factory=dict)


_between: WeakKeyDictionary[Store, _BetweenScans] = WeakKeyDictionary()


def terms(store: Store) -> tuple[History, Scan]:
    """Raises Failure unless the store can be scanned."""
    if not store.settings.history:
        raise Failure(f"the store {store.name} keeps no content; set `history: {{scan: 5m}}` on it")
    if not store.policy or not store.policy.pack.scan:
        raise Failure(f"the pack of the store {store.name} has no `scan`, to list its items with")
    return store.settings.history, store.policy.pack.scan


async def scan(store: Store) -> Scanned:
    """The store must be awake. Raises Failure, ScanFailed among them, or LedgerDown."""
    history, pack_scan = terms(store)
    between = _between.setdefault(store, _BetweenScans())
    async with between.turn:
        await store.gate.opened()
        earlier = await LastScan.of(store.ledger, store.name)
        try:
            scanned = await _Scan(store, history, pack_scan, earlier, between).run()
        except ScanFailed as failure:
            store.commons.metrics.scan_failures.labels(store.label).inc()
            await news.remember(store, problem=f"{FAILED}: {failure}")
            raise
        return scanned._replace(state=await news.remember(store, **scanned.state._asdict()))


async def accept_loss(store: Store) -> None:
    """What vanished was meant to go, and is news no longer."""
    async with _between.setdefault(store, _BetweenScans()).turn:
        await news.remember(store, loss=None)


async def scan_items(store: Store, addresses: Iterable[Address]) -> list[Entry]:
    """Read these few now, and return the entries that record their changes. Raises as `scan`."""
    terms(store)
    await _list_tools(store)
    start = await store.ledger.view(store.name, [])
    settled = (await LastScan.of(store.ledger, store.name)).basis == state.basis(store, start)
    newest = await state.newest_revisions(store.ledger, store.name)
    recorder = Recorder(store, start, newest, settled, entries=[])
    async for _, item in read_in_turns(store, {each.target["key"]: each for each in addresses}):
        if isinstance(item, str):
            raise ScanFailed("an item could not be read", item)
        await recorder.add(item)
    await recorder.flush()
    return recorder.entries or []


def address_of(store: Store, version: Version) -> Address | None:
    """Where the item is found today. None if the pack no longer has this kind of item."""
    if not store.policy or not (lookup := store.policy.lookups.get(version.lookup)):
        return None
    pack = store.policy.pack
    if pack.scan and pack.scan.locate and lookup is pack.lookup:
        today = pack.scan.locate(Scope(key=version.key, vars=store.settings.vars))
        return Address(lookup, version.target | today)  # A restore may need what the lookup kept.
    return Address(lookup, version.target)


async def _list_tools(store: Store) -> None:
    try:
        await store.list_tools()
    except Refusal as refusal:
        raise ScanFailed(refusal.report.message.rstrip(".")) from None


class _Scan:
    def __init__(
        self, store: Store, history: History, scan: Scan, earlier: LastScan, between: _BetweenScans
    ) -> None:
        self._store, self._history, self._scan = store, history, scan
        self._earlier, self._between, self._reach = earlier, between, Reach(history, scan)
        self._unreadable: dict[str, str] = {}
        self._left_out = 0

    async def run(self) -> Scanned:
        try:
            return await self._run()
        except UpstreamError as error:
            raise ScanFailed(f"the store {error}") from None
        except ExpressionError as error:
            raise ScanFailed(str(error)) from None

    async def _run(self) -> Scanned:
        store, began = self._store, timestamp(time.time() * 1000)
        await _list_tools(store)
        start = await store.ledger.view(store.name, [])
        newest = await state.newest_revisions(store.ledger, store.name)
        basis = state.basis(store, start)
        settled = self._earlier.basis == basis
        known = newest if settled else {}
        recorder = Recorder(store, start, newest, settled)

        listing = Listing(store, self._scan, self._reach, known, self._between.familiar)
        await listing.run()
        self._between.familiar, sizes = listing.familiar, listing.sizes
        self._require_room(total := sum(sizes.values()))
        for item in listing.differing:
            await recorder.add(item)
        async for key, found in read_in_turns(store, listing.unread):
            if isinstance(found, str):
                self._unreadable[key] = found
            elif found.present and (name := slot(found.key)) not in sizes:
                sizes[name] = found.size
                self._require_room(total := total + found.size)
                if known.get(name) != found.revision:
                    await recorder.add(found)
        unkept, marks = await state.unkept(store.ledger, store.name)
        await self._follow_unlisted(recorder, listing, known, unkept)

        unreadable, loss = listing.unlisted | self._unreadable, self._earlier.loss
        problem = None
        if unreadable:
            store.commons.metrics.scan_failures.labels(store.label).inc()
            problem = (
                f"the scan could not read {len(unreadable):,} of its items and folders, and "
                "takes none of those for deleted; `coherence-gateway scan` names them"
            )
        if loss and time.time() - parse_time(loss.at) / 1000 < self._history.keep:
            loss = await state.still_lost(store.ledger, store.name, loss)
        else:
            loss = None
        if not loss and recorder.counts["removed"]:
            loss = await state.new_loss(store.ledger, store.name, self._earlier.at, len(sizes))
        too_large = sum(size > self._history.item for size in sizes.values())
        first = self._earlier.first or timestamp(time.time() * 1000)
        last = LastScan(
            began, first, basis, len(sizes), too_large, problem, loss, self._left_out, marks
        )
        return Scanned(last, **recorder.counts, unreadable=unreadable)

    async def _follow_unlisted(
        self, recorder: Recorder, listing: Listing, known: Mapping[str, str], unkept: list[str]
    ) -> None:
        """Look up each item on record that was not listed. Only that shows it to be deleted."""
        sizes, gone, overlooked = listing.sizes, [], []
        listed = len(sizes)
        missing = await self._addresses(recorder.newest, listing)
        missing |= self._located([key for key in unkept if slot(key) not in sizes], listing)
        async for key, found in read_in_turns(self._store, missing):
            if isinstance(found, str):
                self._unreadable[key] = found
            elif found.absent or found.key != key:
                gone.append(key)
            else:
                sizes[slot(key)] = found.size
                overlooked += [slot(key)] * self._reach.takes(key)
                if known.get(slot(key)) != found.revision:
                    await recorder.add(found)
        gone += await self._displaced(missing)
        broken = len(overlooked) > listed and await self._unwritten(overlooked, recorder) > listed
        await recorder.flush()
        if broken:
            raise ScanFailed("its server does not list most of the items that it holds")
        for key in gone:
            await recorder.add(Item(key, Presence.ABSENT, address=missing[key]))
        await recorder.flush()

    async def _displaced(self, missing: Mapping[str, Address]) -> list[str]:
        """Those that cannot be read as they have gone, such as a file that is now a folder."""
        again = {
            key: Address(each.lookup.model_copy(update={"absent": self._scan.absent}), each.target)
            for key, each in missing.items()
            if self._scan.absent and key in self._unreadable and not each.lookup.records
        }
        read = read_in_turns(self._store, again)
        gone = [key async for key, found in read if isinstance(found, Item) and found.absent]
        for key in gone:
            del self._unreadable[key]
        return gone

    async def _unwritten(self, slots: list[str], recorder: Recorder) -> int:
        """How many no write has touched since the start. The others may have come and gone."""
        count, store, start = 0, self._store, recorder.start
        for first in range(0, len(slots), _VERSIONS):
            some = slots[first : first + _VERSIONS]
            view = await store.ledger.view(store.name, some, in_flight=True)
            written = {slot(key) for intent in view.in_flight for key in intent.entry.keys}
            written |= {name for name, record in view.records.items() if record.tick > start.tick}
            count += len(set(some) - written)
        return count

    async def _addresses(self, newest: Mapping[str, str], listing: Listing) -> dict[str, Address]:
        store, found = self._store, {}
        wanted = [each for each in newest.items() if each[0] not in listing.sizes]
        for start in range(0, len(wanted), _VERSIONS):
            some = wanted[start : start + _VERSIONS]
            bodies = await store.ledger.packed(store.name, some)
            for (_, revision), body in zip(some, bodies, strict=True):
                version = body and unpack(revision, body)
                if not version or not self._follows(version.key, listing):
                    continue
                if address := address_of(store, version):
                    found[version.key] = address
        return found

    def _located(self, keys: list[str], listing: Listing) -> dict[str, Address]:
        """No version says how these large items are found, so the key alone must tell it."""
        policy, locate, given = self._store.policy, self._scan.locate, self._store.settings.vars
        assert policy
        own = policy.pack.lookup
        others = (each.content for each in policy.lookups.values() if each is not own)
        # Another kind might be the large one, unless its content is fixed, as a folder's is.
        if not own or not locate or any(not each or each.names for each in others):
            return {}
        return {
            key: Address(own, locate(Scope(key=key, vars=given)))
            for key in keys
            if not split(key)[1] and self._follows(key, listing)
        }

    def _follows(self, key: str, listing: Listing) -> bool:
        """Whether to look up an item that was not listed. Counts those that are left out."""
        if self._history.include and not self._reach.takes(key):
            self._left_out += 1
            return False
        return key not in self._unreadable and not key.startswith(tuple(listing.unlisted))

    def _require_room(self, total: int) -> None:
        if total > (most := min(MOST_BYTES, self._history.size)):
            raise ScanFailed(f"it holds more than {ByteSize(most).human_readable()}; {NARROW}")
