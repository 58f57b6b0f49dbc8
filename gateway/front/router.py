"""Which store a request is for. A name that two stores offer is never routed by chance."""

import asyncio
import logging
import re
from collections.abc import Sequence

from gateway.config.settings import Route
from gateway.policy.access import wildcard
from gateway.policy.report import quoted
from gateway.stores.store import Store
from gateway.upstream.channel import UpstreamError
from gateway.wire import messages as mcp
from gateway.wire.jsontext import member
from gateway.wire.messages import RpcError

log = logging.getLogger(__name__)

_PATIENCE = 2  # seconds that one slow store may hold up a request about several
_TRUSTED_SECONDS = 5

_LIST_OF = {
    "tools/call": "tools/list",
    "prompts/get": "prompts/list",
    "resources/read": "resources/list",
}
_TEMPLATES = "resources/templates/list"
_PREFIXED = frozenset({"tools/call", "tools/list", "prompts/get", "prompts/list"})


class Router:
    """The stores behind one path. Under /mcp their names have prefixes; under their own, none.

    A name leads to a store that is not `usable` only if no usable one has it, to be refused there.
    """

    def __init__(
        self,
        stores: Sequence[Store],
        routes: Sequence[Route],
        *,
        prefixed: bool,
        usable: Sequence[Store] | None = None,
    ) -> None:
        self.stores, self.usable = stores, stores if usable is None else usable
        self._prefixed = prefixed
        by_name = {store.label: store for store in stores}
        self._routes = [(wildcard(r.method), wildcard(r.name), by_name[r.store]) for r in routes]
        self._routes.sort(key=lambda route: route[2] not in self.usable)
        self._indexes: dict[str, dict[str, list[Store]]] = {}
        self._first_listing: asyncio.Task[dict[Store, Exception]] | None = None
        for store in stores:
            store.upstream.catalogue.watchers.add(self)

    def clear(self) -> None:
        self._indexes.clear()

    def prefix(self, store: Store, method: str) -> str:
        return store.settings.prefix if self._prefixed and method in _PREFIXED else ""

    def routed(self, method: str, name: str) -> Store | None:
        for matches_method, matches_name, store in self._routes:
            if matches_method(method) and matches_name(name):
                return store
        return None

    async def find(self, method: str, name: str, also: str = "") -> tuple[Store, str]:
        """The store, and its own name for the thing. Routes for `also` come first."""
        store = (self.routed(also, name) if also else None) or self.routed(method, name)
        if not store and len(self.stores) == 1:
            store = self.stores[0]
            if not name.startswith(self.prefix(store, method)):
                raise _unknown(method, name, [])
        if not store:
            store = await self._by_catalogue(method, name)
        return store, name.removeprefix(self.prefix(store, method))

    async def owners(self, uris: Sequence[str]) -> list[tuple[Store, str]]:
        """Each resource that leads to exactly one store, with that store."""
        if len(self.stores) == 1:
            return [(self.stores[0], uri) for uri in uris]
        if uris:
            await self.refresh(["resources/list", _TEMPLATES], self.stores, _TRUSTED_SECONDS)
        found = []
        for uri in uris:
            routed = self.routed("resources/read", uri)
            stores = [routed] if routed else self._offering("resources/list", uri)
            found += [(stores[0], uri)] if len(stores) == 1 else []
        return found

    async def _by_catalogue(self, method: str, name: str) -> Store:
        if method not in _LIST_OF:  # Only a plain proxy passes a method that we do not know.
            found = self._preferred([store for store in self.stores if not store.pack])
            if not found:
                raise mcp.unknown_method(method)
        else:
            listed = _LIST_OF[method]
            lists = [listed, _TEMPLATES] if method == "resources/read" else [listed]
            if method != "tools/call":  # Tool lists are kept fresh in the background.
                await self.refresh(lists, self.stores, _TRUSTED_SECONDS)
            elif not (self._first_listing and self._first_listing.done()):
                if not self._first_listing:
                    # A call to another store starts no private one. Its pack has its names.
                    asked = [s for s in self.stores if not (s.pack and s.asleep)]
                    self._first_listing = asyncio.create_task(self.refresh(lists, asked, 1))
                await asyncio.shield(self._first_listing)
            if not (found := self._offering(listed, name)):
                await self.refresh(lists, self.stores, 0.1)
                found = self._offering(listed, name)
        if len(found) > 1:
            raise RpcError(mcp.AMBIGUOUS, self.ambiguity(name or method, found))
        if not found:
            raise _unknown(
                method, name, [s.name for s in self.usable if s.upstream.problem and not s.asleep]
            )
        return found[0]

    def _offering(self, listed: str, name: str) -> list[Store]:
        found = self.index(listed).get(name)
        if found or listed != "resources/list":
            return found or []
        fitting = [
            store
            for template, stores in self.index(_TEMPLATES).items()
            if wildcard(re.sub(r"\{[^}]*\}", "*", template))(name)
            for store in stores
        ]
        able = [
            s for s in self.stores if "resources" in member(s.upstream.discovery, "capabilities")
        ]
        fitting, able = self._preferred(list(dict.fromkeys(fitting))), self._preferred(able)
        return fitting or (able if len(able) == 1 else [])

    def _preferred(self, stores: list[Store]) -> list[Store]:
        usable = [store for store in stores if store in self.usable]
        return usable or (stores if len(stores) == 1 else [])

    def index(self, listed: str) -> dict[str, list[Store]]:
        """The stores that offer each name."""
        if listed not in self._indexes:
            index = self._indexes[listed] = {}
            for store in self.stores:
                for name in _names(store, listed):
                    index.setdefault(self.prefix(store, listed) + name, []).append(store)
            for name, stores in index.items():
                stores[:] = self._preferred(stores)
                if len(stores) > 1 and not self.owner(listed, name):
                    log.warning("%s", self.ambiguity(name, stores))
        return self._indexes[listed]

    def owner(self, listed: str, name: str) -> Store | None:
        """The store that a listed name leads to, or None if that is ambiguous."""
        method = next((m for m, each in _LIST_OF.items() if each == listed), "resources/read")
        stores = self.index(listed).get(name, [])
        return self.routed(method, name) or (stores[0] if len(stores) == 1 else None)

    def ambiguity(self, name: str, stores: Sequence[Store]) -> str:
        return (
            f"The stores {' and '.join(store.name for store in stores)} each offer "
            f"{quoted(name[:200])}, so /mcp serves it from neither. Give one a `prefix`, add an "
            f"entry to `routes`, or call /mcp/{stores[0].label}."
        )

    def patience(self, store: Store) -> float:
        # A private store starts for this very request, and its client may never list again.
        alone = len(self.stores) == 1 or (store.lifecycle and store.upstream.starting)
        return store.timeouts.read if alone else _PATIENCE

    async def refresh(
        self, lists: Sequence[str], stores: Sequence[Store], at_least: float = 0
    ) -> dict[Store, Exception]:
        """Bring lists up to date, as far as their stores answer in time. Returns the failures."""
        failures: dict[Store, Exception] = {}

        async def fetch(store: Store, listed: str) -> None:
            # Its tools are those that it had, and a client that polls must not keep it running.
            if store.asleep and listed == "tools/list" and listed in store.upstream.catalogue.known:
                return
            try:
                async with store.in_use():
                    await self._fetch(store, listed, at_least)
            except TimeoutError:
                failures[store] = UpstreamError("did not answer in time")
            except (UpstreamError, RpcError) as error:
                failures[store] = error

        stores = [store for store in stores if not store.settings.per_principal]
        await asyncio.gather(*(fetch(store, listed) for store in stores for listed in lists))
        return failures

    async def _fetch(self, store: Store, listed: str, at_least: float) -> None:
        upstream = store.upstream
        if upstream.problem and not upstream.starting and len(self.stores) > 1:
            raise UpstreamError(upstream.problem)
        # A store that is already late holds up nobody else.
        late = upstream.catalogue.awaited(listed) if len(self.stores) > 1 else 0
        async with asyncio.timeout(self.patience(store) - late):
            await upstream.catalogue.get(listed, store.timeouts.read, at_least=at_least)


def _names(store: Store, listed: str) -> list[str]:
    listing = store.upstream.catalogue.known.get(listed)
    if listed != "tools/list" or not store.pack:
        return list(listing.entries) if listing else []
    # Until its server has answered, a store is taken to offer all that its pack names.
    return [
        name
        for name, cases in store.pack.tools.items()
        if cases and (not listing or name in listing.entries or cases[0].composed)
    ]


def _unknown(method: str, name: str, down: list[str]) -> RpcError:
    message = f"No store offers {quoted(name[:200])}; see {_LIST_OF[method]}."
    if down:
        message += f" These stores are not answering: {', '.join(down)}."
    return RpcError(
        mcp.INVALID_PARAMS, message, {"uri": name} if method == "resources/read" else None
    )
