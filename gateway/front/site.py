"""All that the endpoint derives from one configuration."""

import functools
from weakref import WeakValueDictionary

from gateway.config import private
from gateway.config.hosts import Hosts
from gateway.front.identity import Identity
from gateway.front.meter import RequestMeter
from gateway.front.router import Router
from gateway.policy.access import Principal
from gateway.stores.runtime import Runtime
from gateway.stores.store import Store

_MOST_CALLERS = 256  # whose routers, and with them their sleeping private stores, stay in memory


class Site:
    def __init__(self, runtime: Runtime, previous: "Site | None" = None) -> None:
        self.config, self.traffic = runtime.config, runtime.traffic
        settings, stores = runtime.config.settings, runtime.stores
        self.limits, self.private = settings.limits, settings.auth is not None
        self.hosts = Hosts(settings)
        self.identity: Identity = Identity(settings, previous.identity if previous else None)
        self.paths = {f"/mcp/{name}": [store] for name, store in stores.items()}
        self.paths["/mcp"] = list(stores.values())
        self.meters = {name: RequestMeter(runtime.metrics, name) for name in ("", *stores)}
        reasons = ("unauthenticated", "host", "origin")
        self.denied = {reason: runtime.metrics.denied.labels("", reason) for reason in reasons}
        self.turned_away, self._runtime = runtime.metrics.turned_away, runtime
        self._routers: WeakValueDictionary[object, Router] = WeakValueDictionary()
        self._recent = functools.lru_cache(_MOST_CALLERS)(self._router)

    def router(self, path: str, principal: Principal) -> Router:
        """The stores behind a path, as this caller meets them."""
        return self._recent(path, principal, principal.name in self._runtime.commons.suspended)

    def _router(self, path: str, principal: Principal, suspended: bool) -> Router:
        stores = [store if suspended else self._own(store, principal) for store in self.paths[path]]
        usable = [s for s in stores if s.serves(principal) and not s.settings.per_principal]
        key, whole = (path, *stores, None, *usable), path == "/mcp"
        if not (router := self._routers.get(key)):
            routes = self.config.settings.routes if whole else ()
            router = self._routers[key] = Router(stores, routes, prefixed=whole, usable=usable)
        return router

    def _own(self, store: Store, principal: Principal) -> Store:
        """A caller that may not have a private store meets its family, which refuses all."""
        if store.settings.per_principal and store.serves(principal):
            return self._runtime.private.store(
                private.name_of(store.name, principal.name), store, self.config
            )
        return store
