"""`subscriptions/listen`: one stream for the caller, fed by one from each store."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from gateway.coherence import admission
from gateway.front.listing import store_error
from gateway.front.router import Router
from gateway.front.stream import Responder
from gateway.policy.access import Principal
from gateway.policy.rules import denial
from gateway.stores.store import Store
from gateway.tasks import Tasks
from gateway.upstream.channel import UpstreamError
from gateway.wire import messages as mcp
from gateway.wire import sse
from gateway.wire.jsontext import Json, member, without
from gateway.wire.messages import RpcError
from gateway.wire.request import Request

_URIS = "resourceSubscriptions"
_MOST_URIS = 1000
_CHECK_SECONDS = 0.5
_CHECKS_PER_KEEP_ALIVE = 30

# The router now in force for this caller, or None if it may no longer listen.
Current = Callable[[], Awaitable[tuple[Router, Principal] | None]]


class Subscription:
    def __init__(self, request: Request, responder: Responder) -> None:
        self._request, self._responder = request, responder
        self._granted: Json = {}
        self._early: list[Json] | None = []  # what came before our own acknowledgement
        self._acknowledged: dict[Store, asyncio.Future[Exception | None]] = {}
        self._live: set[Store] = set()  # those that have acknowledged, however late
        self._ended = asyncio.Event()

    async def serve(self, router: Router, principal: Principal, current: Current) -> Json:
        """Ends when a store's stream does, as the caller would miss changes without knowing."""
        filters = await self._filters(router, principal)
        feeds = Tasks()
        try:
            for store, wanted in filters.items():
                self._acknowledged[store] = asyncio.get_running_loop().create_future()
                feeds.start(self._feed(store, wanted))
            await self._acknowledge(router.patience(next(iter(filters))))
            await self._attend(router, current)
        finally:
            await feeds.finish(0)
        return {"resultType": "complete", "_meta": {mcp.SUBSCRIPTION: self._request.id}}

    async def _filters(self, router: Router, principal: Principal) -> dict[Store, Json]:
        wanted = self._request.params.get("notifications")
        uris = (wanted.get(_URIS) or []) if isinstance(wanted, dict) else None
        if (
            not isinstance(wanted, dict)
            or not isinstance(uris, list)
            or len(uris) > _MOST_URIS
            or not all(isinstance(uri, str) for uri in uris)
        ):
            message = (
                f"`notifications` must be an object, with at most {_MOST_URIS} URIs in `{_URIS}`."
            )
            raise RpcError(mcp.INVALID_PARAMS, message)
        admission.check_suspension(router.stores[0], principal)
        filters = {s: without(wanted, _URIS) for s in router.stores if s.admits(principal, "read")}
        if not filters:
            raise denial(router.stores[0].name, router.stores[0].access, principal, ["read"])
        for store, uri in await router.owners(uris):
            if store in filters:
                filters[store].setdefault(_URIS, []).append(uri)
        return filters

    async def _feed(self, store: Store, wanted: Json) -> None:
        failure: Exception = UpstreamError("ended the subscription")
        params = {**self._request.params, "notifications": wanted}
        try:
            if store.lifecycle and _URIS not in wanted:
                # Nearly every client listens for changes of the lists, for as long as it runs.
                # That must not keep a private store running.
                self._hear(store, mcp.notification(mcp.ACKNOWLEDGED, {}))
                return
            async with store.in_use():
                await store.upstream.listen(params, partial(self._hear, store), store.timeouts.read)
        except (UpstreamError, RpcError) as error:
            failure = error
        if not (acknowledged := self._acknowledged[store]).done():
            acknowledged.set_result(failure)
        elif store in self._live:
            self._ended.set()

    def _hear(self, store: Store, message: Json) -> None:
        acknowledged = self._acknowledged[store]
        if message["method"] == mcp.ACKNOWLEDGED:
            self._live.add(store)
            if not acknowledged.done():
                acknowledged.set_result(None)
                for name, value in member(message.get("params"), "notifications").items():
                    if isinstance(value, list):
                        value = [*self._granted.get(name, []), *value]
                    self._granted[name] = value or self._granted.get(name, value)
        elif store in self._live:
            # The caller is about to list again, and must not be given the old list.
            store.upstream.catalogue.notice(message)
            if self._early is None:
                self._send(message)
            else:
                self._early.append(message)

    def _send(self, message: Json) -> None:
        params = member(message, "params")
        meta = {**member(params, "_meta"), mcp.SUBSCRIPTION: self._request.id}
        self._responder.notify({**message, "params": {**params, "_meta": meta}})

    async def _acknowledge(self, seconds: float) -> None:
        await asyncio.wait(self._acknowledged.values(), timeout=seconds)
        for answer in self._acknowledged.values():
            if not answer.done():
                answer.set_result(UpstreamError("did not answer in time"))
        failures = [(s, e) for s, answer in self._acknowledged.items() if (e := answer.result())]
        if len(failures) == len(self._acknowledged):
            raise store_error(*failures[0])
        first = mcp.notification(mcp.ACKNOWLEDGED, {"notifications": self._granted})
        early, self._early = self._early or [], None
        for message in (first, *early):
            self._send(message)

    async def _attend(self, router: Router, current: Current) -> None:
        """Access is checked for as long as the stream lasts: tokens expire, and policy changes."""
        sources = {store.upstream for store in self._acknowledged}
        missing = [s.upstream for s, answer in self._acknowledged.items() if answer.result()]
        down = [upstream for upstream in missing if upstream.problem]
        checks = 0
        while not self._responder.overflowed:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _CHECK_SECONDS)
            if self._ended.is_set() or not (now := await current()):
                return
            if not all(upstream.problem for upstream in down):  # It is back, and goes unheard.
                return
            if sources != {s.upstream for s in now[0].stores if s.admits(now[1], "read")}:
                return
            if now[0] is not router and self._granted.get("toolsListChanged"):
                self._send(mcp.notification(mcp.TOOLS_CHANGED, {}))
            router, checks = now[0], checks + 1
            if checks % _CHECKS_PER_KEEP_ALIVE == 0:
                self._responder.push(sse.KEEP_ALIVE)
