"""The way to Redis, whether that is one server, a master behind Sentinels, or a Cluster."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from importlib import resources
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from redis import asyncio as redis
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    NoScriptError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
)

from gateway.config import settings
from gateway.ledger.base import LedgerDown, LedgerUnusable, newer_format

log = logging.getLogger(__name__)

_SECONDS = 2
_FOLLOW_SECONDS = 0.5
_REPLICATION_MS = 1000
_OLDEST = (6, 2)
_FAILURES = (RedisError, RedisClusterException, OSError)
_PROMISES = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


class Script(NamedTuple):
    text: str
    sha: str

    @classmethod
    def of(cls, *parts: str) -> "Script":
        folder = resources.files(__package__).joinpath("lua")
        text = "".join(folder.joinpath(f"{part}.lua").read_text() for part in parts)
        return cls(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())


class Link:
    def __init__(self, ledger: settings.Ledger) -> None:
        self._ledger = ledger
        self.database = urlsplit(ledger.url).path.strip("/") or "0"
        self._checked = self._deaf = False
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
            if isinstance(error, ReadOnlyError) and hasattr(self._client, "connection_pool"):
                # After a failover, the same name leads to the new master; these do not.
                with suppress(*_FAILURES):
                    await self._client.connection_pool.disconnect(inuse_connections=False)
            if "NEWER_FORMAT" in str(error):
                raise newer_format(int(str(error).split()[1])) from None
            raise LedgerDown(f"refuses commands ({str(error)[:120]})") from None
        except _FAILURES as error:
            raise LedgerDown(f"cannot be reached ({type(error).__name__})") from None

    async def call(self, script: Script, keys: Sequence[str], arguments: Sequence[bytes]) -> Any:
        async def run(client: Any) -> Any:
            try:
                return await client.evalsha(script.sha, len(keys), *keys, *arguments)
            except NoScriptError:
                return await client.eval(script.text, len(keys), *keys, *arguments)

        return await self.run(run)

    async def replicated(
        self, script: Script, keys: Sequence[str], arguments: Sequence[bytes], replicas: int
    ) -> tuple[Any, int]:
        """The script's result, and how many replicas have confirmed it."""

        async def run(client: Any, *start: str) -> tuple[Any, int]:
            # WAIT counts only what was written on its own connection.
            pipeline, where = client.pipeline(transaction=False), {}
            if isinstance(client, redis.RedisCluster):
                await client.initialize()
                where = {"target_nodes": client.get_node_from_key(keys[0])}
            pipeline.execute_command(*start, len(keys), *keys, *arguments, **where)
            pipeline.execute_command("WAIT", replicas, _REPLICATION_MS, **where)
            result, copies = found = await pipeline.execute(raise_on_error=False)
            if isinstance(result, NoScriptError) and start[0] == "EVALSHA":
                return await run(client, "EVAL", script.text)
            for each in found:
                if isinstance(each, Exception):
                    raise each
            return result, copies

        found: tuple[Any, int] = await self.run(lambda client: run(client, "EVALSHA", script.sha))
        return found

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
            # A master's name, unlike a host's, keeps its case.
            master = unquote(urlsplit(url).netloc.rpartition("@")[2].partition(":")[0])
            tls = given.pop("connection_class", None) is not None
            given = {name: value for name, value in given.items() if name not in ("host", "port")}
            # Sentinels are asked over the same TLS, and with the password if it is theirs too.
            theirs = {k: v for k, v in given.items() if k.startswith("ssl_")} | {"ssl": tls}
            theirs["password"] = given.pop("sentinel_password", None)
            self._sentinel = redis.Sentinel(
                self._ledger.sentinels, sentinel_kwargs=self._options | theirs
            )
            client = self._sentinel.master_for(master, ssl=tls, **self._options | given)
            client.connection_pool.make_connection()  # Only this finds an unknown option.
            return client
        single = redis.Redis.from_url(url, **self._options)
        clustered = True
        try:
            clustered = bool((await single.info("cluster")).get("cluster_enabled"))
        except ResponseError:
            clustered = False
        finally:
            if clustered:
                await single.aclose()
        return redis.RedisCluster.from_url(url, **self._options) if clustered else single

    async def follow_sentinels(self) -> None:
        """Leave a deposed master at once. It would answer for many seconds more, and forget."""
        while self._ledger.sentinels:
            await asyncio.sleep(_FOLLOW_SECONDS)
            with suppress(LedgerDown):
                await self.run(lambda client: client.connection_pool.get_master_address())

    async def check_server(self) -> None:
        """Once. Raises LedgerUnusable for a Redis that is too old."""
        if self._checked:
            return
        for answer in await self.if_allowed("INFO", "server"):
            version = str(answer["redis_version"])
            if tuple(map(int, version.split(".")[:2])) < _OLDEST:
                raise LedgerUnusable(
                    f"the ledger is on Redis {version}, and needs {_OLDEST[0]}.{_OLDEST[1]} "
                    "or later; upgrade Redis"
                )
        if not self._checked:
            self._checked = True
            try:
                await self._check_promises()
            except LedgerDown:
                self._checked = False
                raise

    async def _check_promises(self) -> None:
        """Warn of each setting under which Redis may forget what it acknowledged."""
        for name, wanted in _PROMISES.items():
            for found in await self._setting(name, wanted) - {wanted}:
                log.warning(
                    "Redis has %s %s, so the ledger may lose entries; set it to %s",
                    *(name, found, wanted),
                )
        if self._ledger.sentinels and "0" in await self._setting("min-replicas-to-write", "1"):
            log.warning(
                "Redis has min-replicas-to-write 0, so a deposed master takes entries that are "
                "then lost; set it to 1"
            )

    async def _setting(self, name: str, wanted: str) -> set[str]:
        """Its value on each master."""
        answers = await self.if_allowed("CONFIG GET", name)
        if not answers:
            log.info("Redis refuses CONFIG; see that it has %s %s", name, wanted)
        return {answer[name] for answer in answers if name in answer}

    async def if_allowed(self, *command: str, at: str | None = None) -> list[Any]:
        """The answer of each master, or of the one that has the key `at`. None, if it refuses."""

        async def ask(client: Any) -> list[Any]:
            targets: list[dict[str, Any]] = [{}]
            if isinstance(client, redis.RedisCluster):
                await client.initialize()
                nodes = [client.get_node_from_key(at)] if at else client.get_primaries()
                targets = [{"target_nodes": node} for node in nodes]
            try:
                return [await client.execute_command(*command, **each) for each in targets]
            except ResponseError:
                return []

        answers: list[Any] = await self.run(ask)
        return answers

    async def messages(self, channels: Iterable[str]) -> AsyncIterator[tuple[str, str]]:
        """Each channel and what is published on it, until the connection fails or falls silent."""
        try:
            client = self._client or await self._connect()
            subscriber = client.pubsub()
            try:
                await subscriber.subscribe(*channels)
                pinged = False
                while True:
                    if message := await subscriber.get_message(timeout=_SECONDS):
                        pinged = self._deaf = False
                        if message["type"] == "message":
                            yield message["channel"].decode(), message["data"].decode()
                    elif pinged:
                        return
                    else:
                        pinged = True
                        await subscriber.ping()
            finally:
                await subscriber.aclose()
        except _FAILURES as error:
            if not self._deaf:
                log.warning(
                    "cannot listen on Redis's channels (%s); until then, locks pass on slowly",
                    type(error).__name__,
                )
            self._deaf = True

    async def close(self) -> None:
        sentinels = self._sentinel.sentinels if self._sentinel else []
        for client in filter(None, (self._client, *sentinels)):
            with suppress(*_FAILURES):
                await client.aclose()
