"""All that the endpoint derives from one configuration."""

from gateway.coherence.runtime import Runtime
from gateway.config.hosts import Hosts
from gateway.front.identity import Identity
from gateway.front.meter import RequestMeter
from gateway.front.router import Router


class Site:
    def __init__(self, runtime: Runtime, previous: "Site | None" = None) -> None:
        self.config, self.traffic = runtime.config, runtime.traffic
        settings, stores = runtime.config.settings, runtime.stores
        self.limits, self.private = settings.limits, settings.auth is not None
        self.hosts = Hosts(settings)
        self.identity: Identity = Identity(settings, previous.identity if previous else None)
        self.routers = {f"/mcp/{n}": Router([s], (), prefixed=False) for n, s in stores.items()}
        self.routers["/mcp"] = Router(list(stores.values()), settings.routes, prefixed=True)
        self.meters = {name: RequestMeter(runtime.metrics, name) for name in ("", *stores)}
        reasons = ("unauthenticated", "host", "origin")
        self.denied = {reason: runtime.metrics.denied.labels("", reason) for reason in reasons}
