"""Which `Host` and `Origin` values are ours. Any other may be a web page rebinding its DNS."""

import functools
from urllib.parse import urlsplit

from gateway.config.settings import Settings
from gateway.config.values import is_loopback
from gateway.policy.access import wildcard


class Hosts:
    def __init__(self, settings: Settings) -> None:
        self._hosts = [wildcard(each.lower()) for each in settings.allowed_hosts]
        self._origins = [wildcard(each.lower()) for each in settings.allowed_origins]
        self.accepts_host = functools.lru_cache(maxsize=64)(self._accepts_host)

    def _accepts_host(self, host: str) -> bool:
        """An allowed host without a port stands for any port."""
        name = _hostname("//" + host)
        spellings = (host.lower(), name) if name else ()
        return is_loopback(name) or any(match(each) for match in self._hosts for each in spellings)

    def lists_origin(self, origin: str) -> bool:
        return any(match(origin.lower()) for match in self._origins)

    def accepts_origin(self, origin: str) -> bool:
        return is_loopback(_hostname(origin)) or self.lists_origin(origin)


def _hostname(url: str) -> str:
    try:
        parts = urlsplit(url)
        return "" if parts.username is not None or parts.path else parts.hostname or ""
    except ValueError:
        return ""
