"""The way to Redis, whether that is one server, a master behind Sentinels, or a Cluster."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

from redis import asyncio as redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, RedisError, ResponseError

from gateway.config import settings
from gateway.ledger.base import LedgerDown, LedgerUnusable, newer_format

log = logging.getLogger(__name__)

_SECONDS = 2
_FAILURES = (RedisError, RedisClusterException, OSError)
_PROMISES = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class Link:
    def __init__(self, ledger: settings.Ledger) -> None:
        self._ledger = ledger
        self._client: Any = None
        self._sentinel: Any = None
        self._connecting = asyncio.Lock()
        # No silent retries: only the caller knows whether a step may be repeated.
        self._options: dict[str, Any] = {
            "retry": Retry(NoBackoff(), 0),
            "socket_timeout": _SECONDS,
            "socket_connect_timeout": _SECONDS,
            "max_connections": 2**16,
            "protocol": 2,
        }

    async def run(self, command: Callable[[Any], Awaitable[Any]]) -> Any:
        try:
            return await command(self._client or await self._connect())
        except ResponseError as error:
            if "NEWER_FORMAT" in str(error):
                raise newer_format(int(str(error).split()[1])) from None
            raise LedgerDown(f"refuses commands ({str(error)[:120]})") from None
        except _FAILURES as error:
            raise LedgerDown(f"cannot be reached ({type(error).__name__})") from None

    async def _connect(self) -> Any:
        async with self._connecting:
            if not self._client:
                try:
                    self._client = await self._choose_client()
                except (ValueError, TypeError):
                    raise LedgerUnusable("redis-py does not accept ledger.url; check it") from None
        return self._client

    async def _choose_client(self) -> Any:
        url = self._ledger.url
        if self._ledger.sentinels:
            given: dict[str, Any] = dict(parse_url(url))
            master, tls = given.pop("host"), given.pop("connection_class", None) is not None
            given.pop("port", None)
            # Sentinels are asked over the same TLS, and with the password if it is theirs too.
            theirs = {k: v for k, v in given.items() if k.startswith("ssl_")} | {"ssl": tls}
            theirs["password"] = given.pop("sentinel_password", None)
            self._sentinel = redis.Sentinel(
                self._ledger.sentinels, sentinel_kwargs=self._options | theirs
            )
            return self._sentinel.master_for(master, ssl=tls, **self._options | given)
        single = redis.Redis.from_url(url, **self._options)
        clustered = True
        try:
            clustered = bool((await single.info("cluster")).get("cluster_enabled"))
        except ResponseError:
            clustered = False
            log.warning("Redis refuses INFO, so a restart or failover cannot be noticed; allow it")
        finally:
            if clustered:
                await single.aclose()
        # A Cluster's client follows a moved slot or a new master only by trying again.
        following = self._options | {"retry": Retry(NoBackoff(), 1)}
        return redis.RedisCluster.from_url(url, **following) if clustered else single

    async def check_promises(self) -> None:
        """Warn of each setting under which Redis may forget what it acknowledged."""

        async def ask(client: Any) -> None:
            for name, wanted in _PROMISES.items():
                try:
                    found = (await client.config_get(name)).get(name)
                except ResponseError:
                    log.info("Redis refuses CONFIG; see that it has %s %s", name, wanted)
                    continue
                if found != wanted:
                    log.warning(
                        "Redis has %s %s, so the ledger may lose entries; set it to %s",
                        *(name, found, wanted),
                    )

        await self.run(ask)

    async def messages(self, channels: Iterable[str]) -> AsyncIterator[bytes]:
        """What is published, until the connection fails."""
        with suppress(*_FAILURES):
            client = self._client or await self._connect()
            subscriber = client.pubsub(ignore_subscribe_messages=True)
            try:
                await subscriber.subscribe(*channels)
                while True:
                    if message := await subscriber.get_message(timeout=_SECONDS):
                        yield message["data"]
                    else:
                        await subscriber.ping()
            finally:
                await subscriber.aclose()

    async def close(self) -> None:
        sentinels = self._sentinel.sentinels if self._sentinel else []
        for client in filter(None, (self._client, *sentinels)):
            with suppress(*_FAILURES):
                await client.aclose()
