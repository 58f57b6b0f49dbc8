"""Lists a store's items, page by page, as its pack's `scan` says."""

from collections import deque
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from gateway.cel.expression import Scope
from gateway.ledger.rows import slot
from gateway.packs.lookup import Address, as_items
from gateway.packs.scan import Items, Listed, Page, Scan
from gateway.policy.report import quoted
from gateway.policy.snapshot import Item
from gateway.stores.lookup import present
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.reading import ScanFailed, between_writes
from gateway.stores.store import Store
from gateway.tasks import off_loop
from gateway.telemetry.trace import Trace
from gateway.upstream.connection import Outgoing
from gateway.wire import headers
from gateway.wire.jsontext import Json, dumps
from gateway.wire.messages import RpcError, error_result, is_complete

MOST_PAGES = 10_000
MOST_LOOKUPS = 10_000  # items that each take a call of their own
NARROW = "narrow `history.include` to the keys that are memory"

_QUOTED = 500  # characters of the server's error

# By the digest of a record in a listing: the slot, revision and size of the item that it is.
Familiar = dict[bytes, tuple[str, str, int]]


class Listing:
    """`known` has revisions by slot. An item that still has that revision is only counted.

    `familiar`, from the last listing, spares the pack's expressions most of their work.
    """

    def __init__(
        self, store: Store, scan: Scan, reach: Reach, known: Mapping[str, str], familiar: Familiar
    ) -> None:
        self._store, self._scan, self._reach = store, scan, reach
        self._known, self._earlier = known, familiar
        self.familiar: Familiar = {}
        self.sizes: dict[str, int] = {}  # by slot, of each item that came with its content
        self.differing: list[Item] = []
        self.unread: dict[str, Address] = {}  # by key, each that came without
        self.unlisted: dict[str, str] = {}  # by folder, why it could not be listed

    async def run(self) -> None:
        """Raises ScanFailed, UpstreamError or ExpressionError."""
        pages: deque[Json] = deque([{}])
        met = {dumps({})}
        while pages:
            page = pages.popleft()
            try:
                following = await self._read(page)
            except ScanFailed as failure:
                if not failure.detail or "folder" not in page:
                    raise
                self.unlisted[page["folder"]] = failure.detail
                continue
            for each in following:
                name = dumps(each, sort=True)
                if name not in met and self._reach.enters(each.get("folder", "")):
                    met.add(name)
                    pages.append(each)
            if len(met) > MOST_PAGES:
                raise ScanFailed(f"it has more than {MOST_PAGES:,} folders or pages; {NARROW}")
            if len(self.unread) > MOST_LOOKUPS:
                raise ScanFailed(f"it has more than {MOST_LOOKUPS:,} items to read; {NARROW}")

    async def _read(self, page: Json) -> list[Json]:
        """Take in one page's items, and return the pages that it leads to."""
        given = {"page": page, "vars": self._store.settings.vars}
        errors = []
        for way in self._scan.pages:
            if way.when and not way.when(Scope(**given)):
                continue
            scope = Scope(await self._call(way, Scope(**given)), **given)
            if way.absent and way.absent(scope):
                return []
            if not scope.value("error"):
                return await off_loop(len(scope.value("text")), self._take, way, scope)
            errors.append(quoted(scope.value("text")[:_QUOTED]))
        if not errors:
            raise ScanFailed("its pack's `scan` leads to a page that none of `pages` reads")
        raise ScanFailed("its server answered the listing with an error", errors[0])

    async def _call(self, way: Page, scope: Scope) -> Json:
        store = self._store
        if way.resource:
            request = Outgoing("resources/read", {"uri": way.resource}, Trace())
        elif tool := store.toolbox.sound.get(way.tool or ""):
            arguments = way.arguments(scope) if way.arguments else {}
            params = {"name": way.tool, "arguments": arguments}
            mirrored = headers.mirrored(tool.mirrors, arguments)
            request = Outgoing("tools/call", params, Trace(), headers=mirrored)
        else:
            raise ScanFailed(f"it has no usable tool {way.tool}; see `check --connect`")
        try:
            async with between_writes(store):
                result = await store.upstream.call(request, store.timeouts.read)
        except RpcError as error:
            return error_result(str(error))
        if not is_complete(result):
            raise ScanFailed("its server asked for input instead of listing its items")
        return {"content": result.get("contents")} | result

    def _take(self, way: Page, scope: Scope) -> list[Json]:
        for index, kind in enumerate(way.items):
            records = kind.records.view(scope)
            if not kind.self_contained or not self._earlier:
                self._add(index, kind, kind.listed(records, scope))
                continue
            same, others = self._sifted(index, records)
            listed = kind.listed(others, scope)
            if any(slot(each.target["key"]) in same for each in listed):
                same, listed = {}, kind.listed(records, scope)  # A key has a second record.
            for name, digest in same.items():
                self.familiar[digest] = facts = self._earlier[digest]
                self.sizes[name] = facts[2]
            self._add(index, kind, listed)
        return way.following(scope)

    def _sifted(self, index: int, records: list[Any]) -> tuple[dict[str, bytes], list[Any]]:
        """By slot, the digest of each record that is an item as it is known; and the others."""
        same: dict[str, bytes] = {}
        others = []
        for record in records:
            facts = self._earlier.get(digest := _digest(index, record))
            if facts and self._known.get(facts[0]) == facts[1] and facts[0] not in same:
                same[facts[0]] = digest
            else:
                others.append(record)
        return same, others

    def _add(self, index: int, kind: Items, listed: list[Listed]) -> None:
        store = self._store
        assert store.policy
        lookup = store.policy.lookups[kind.lookup] if kind.lookup else store.policy.pack.lookup
        assert lookup
        listed = [each for each in listed if self._reach.takes(each.target["key"])]
        keys = [each.target["key"] for each in listed]
        if not kind.content:
            for key, each in zip(keys, listed, strict=True):
                self.unread.setdefault(key, Address(lookup, each.target))
            return
        contents = as_items(keys, [each.content for each in listed])
        for key, each in zip(keys, listed, strict=True):
            if (name := slot(key)) in self.sizes:
                continue
            item = present(store, key, Address(lookup, each.target), contents[key])
            assert item.revision
            self.sizes[name] = item.size
            if item.content is each.content and kind.self_contained:
                self.familiar[_digest(index, each.record)] = name, item.revision, item.size
            if self._known.get(name) != item.revision:
                self.differing.append(item)


def _digest(kind: int, record: Any) -> bytes:
    return blake2b(dumps([kind, record]), digest_size=16).digest()
