"""One channel to a server, speaking 2026-07-28 to the gateway whatever the server speaks."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec import Struct

from gateway import __version__
from gateway.tasks import Tasks
from gateway.telemetry.trace import Trace
from gateway.upstream import surrogates
from gateway.upstream.channel import Channel, Exchange, Notify, NotSent, Unanswered, UpstreamError
from gateway.upstream.delivery import gave_up
from gateway.wire import eras, headers
from gateway.wire import messages as mcp
from gateway.wire.jsontext import BadJson, Json, for_a_server, member
from gateway.wire.messages import RpcError

IDENTITY = {"name": "coherence-gateway", "version": __version__}

OWN_META = {mcp.VERSION: mcp.MODERN, mcp.CLIENT_INFO: IDENTITY, mcp.CAPABILITIES: {}}
_PROBE_GRACE = 1  # seconds for which a probe is awaited once a later request has its answer

# The gateway's ids, and never a caller's, so that two callers cannot use the same one.
_ids = itertools.count(1)


class Outgoing(Struct):
    """A request for a backend. Without `_meta` it is the gateway's own."""

    method: str
    params: Json
    trace: Trace | None = None
    notify: Notify | None = None
    headers: Mapping[str, str] | None = None  # Mcp-Param-*
    send_by: float | None = None  # on the monotonic clock
    child: str | None = None  # the only child that it may go to
    may_write: bool = False  # of a call that is sent unguarded


_PROBE = Outgoing("tools/list", {"_meta": OWN_META | surrogates.PROBE})


class Connection:
    def __init__(self) -> None:
        self.channel: Channel
        self.version = mcp.MODERN
        self.discovery: Json = {}
        self.calls_end = self.writes_end = 0.0  # when the time of all those sent will have run out
        self.frozen = False  # It takes no new write, so that it can be replaced.
        self._reads_surrogates: bool | None = None
        self._listeners: list[tuple[Json, Notify]] = []
        self._subscribed: Counter[str] = Counter()

    @property
    def capabilities(self) -> Json:
        return member(self.discovery, "capabilities")

    async def discover(self) -> bool:
        """Whether the server is modern. Raises only if it cannot be reached at all."""
        try:
            discovery = await self.call(Outgoing("server/discover", {}), None)
        except RpcError:
            return False
        except UpstreamError as error:
            if self.channel.lost.is_set() and not getattr(error, "status", 0):
                raise
            self.channel.lost.clear()
            return False
        return self._adopt(discovery)

    async def check(self, seconds: float) -> None:
        """Raises UpstreamError unless the server answers. A new release may offer other things."""
        with suppress(RpcError):
            if self.version == mcp.MODERN:
                self._adopt(await self.call(Outgoing("server/discover", {}), seconds))
            else:
                await self.call(Outgoing("ping", {}), seconds)

    def _adopt(self, discovery: Json) -> bool:
        versions = discovery.get("supportedVersions")
        if not isinstance(versions, list) or mcp.MODERN not in versions:
            return False
        self.version, self.discovery = mcp.MODERN, discovery
        return True

    async def initialize(self) -> None:
        self.version = mcp.LEGACY[0]
        hello = {"protocolVersion": self.version, "capabilities": {}, "clientInfo": IDENTITY}
        try:
            result = await self.call(Outgoing("initialize", hello), None)
        except RpcError as error:
            raise NotSent(f"refused the MCP handshake with error {error.code}") from None
        if result.get("protocolVersion") not in mcp.LEGACY:
            raise NotSent("speaks a version of MCP that the gateway does not know")
        self.version = result["protocolVersion"]
        self.discovery = eras.discovery_from_old_server(result)
        self.channel.agreed(self.version)
        if sending := self.channel.send(mcp.notification("notifications/initialized", {})):
            await sending
        if "logging" in self.capabilities:  # Each caller's own level is applied as they arrive.
            with suppress(RpcError):
                await self.call(Outgoing("logging/setLevel", {"level": "debug"}), None)

    async def call(self, request: Outgoing, seconds: float | None, *, write: bool = False) -> Json:
        """The result. Raises RpcError, NotSent or Unanswered."""
        method, params, trace = request.method, request.params, request.trace or Trace()
        request_id, modern = next(_ids), self.version == mcp.MODERN
        tool = params["name"] if method == "tools/call" else None
        with trace.calling(method, tool, request_id, self.version):
            meta = params.get("_meta", OWN_META)
            params = {**params, "_meta": {**meta, **trace.onward()}}
            if "progressToken" in meta:
                params["_meta"]["progressToken"] = request_id
            routing = {}
            if modern:
                routing = headers.routing(method, params)
                routing[headers.VERSION_HEADER] = mcp.MODERN
                routing.update(request.headers or ())
            else:
                params = eras.params_for_old_server(params)
            body = _body(request_id, method, params)
            notify = request.notify and _own_only(request, request_id)
            exchange = Exchange(request_id, method, body, routing, notify, request.send_by, write)
            exchange.once = write or request.may_write
            try:
                if surrogates.occur(params, body) and request is not _PROBE:
                    await self._require_surrogates(seconds)
                message = await self._exchange(exchange, seconds)
            except UpstreamError as error:
                trace.fail(type(error).__name__)
                raise
            if "result" in message:
                result: Json = message["result"]
                result.setdefault("resultType", "complete")
                if result.get("isError"):
                    trace.fail("tool_error")
                return result
            status = exchange.status if modern and exchange.status in (400, 404) else 0
            refusal = RpcError.received(message["error"], status)
            trace.fail(str(refusal.code), refusal.code)
            raise refusal if modern else eras.error_from_old_server(refusal)

    async def _require_surrogates(self, seconds: float | None) -> None:
        """Try one on a request that changes nothing, the first time that a caller sends one."""
        if self._reads_surrogates is None:
            asking = Tasks()
            probe = asking.start(self.call(_PROBE, None))
            try:
                with suppress(RpcError):
                    await asking.start(self.call(Outgoing(_PROBE.method, {}), seconds))
                await asyncio.wait([probe], timeout=_PROBE_GRACE)
                if not (probe.done() and probe.exception()):  # An error may have another cause.
                    self._reads_surrogates = probe.done()
            except Unanswered as error:
                raise NotSent(str(error)) from None
            finally:
                await asking.finish(0)
        if not self._reads_surrogates:
            raise NotSent(surrogates.REFUSAL, lasting=True)

    async def _exchange(self, exchange: Exchange, seconds: float | None) -> Json:
        try:
            async with asyncio.timeout(seconds):
                message = await self.channel.request(exchange)
        except (TimeoutError, asyncio.CancelledError) as error:
            # A busy server answers a ping late, and a cancellation makes some old SDKs exit.
            if exchange.sent and self.discovery and exchange.method != "ping":
                self.channel.abandon(exchange)
            if isinstance(error, TimeoutError):
                raise exchange.failure(f"did not answer within {seconds:.3g} s") from None
            raise
        if not mcp.is_response(message):
            # Old releases of the TypeScript SDK send the server's own error with a code of null.
            error_body = member(message, "error")
            over = not gave_up(error_body) if error_body else "result" in message
            raise Unanswered("sent a reply with neither a result nor an error", over=over)
        return message

    async def listen(self, params: Json, notify: Notify, seconds: float) -> None:
        """Acknowledge, then pass on what `params` asks for, until the server stops."""
        if self.version == mcp.MODERN:
            await self.call(Outgoing(mcp.LISTEN, params, notify=notify), None)
            return
        wanted = params["notifications"]
        granted: Json = {
            flag: True
            for kind, flag in mcp.LIST_CHANGES.values()
            if wanted.get(flag) and member(self.capabilities, kind).get("listChanged")
        }
        subscribes = member(self.capabilities, "resources").get("subscribe")
        uris = list(dict.fromkeys(wanted.get("resourceSubscriptions", ()))) if subscribes else []
        listener = granted, notify
        self._subscribed.update(uris)
        try:
            for uri in uris:
                with suppress(RpcError):
                    await self.call(Outgoing("resources/subscribe", {"uri": uri}), seconds)
                    granted.setdefault("resourceSubscriptions", []).append(uri)
            notify(mcp.notification(mcp.ACKNOWLEDGED, {"notifications": granted}))
            self._listeners.append(listener)
            await self.channel.lost.wait()
        finally:
            self._listeners = [each for each in self._listeners if each is not listener]
            self._subscribed -= Counter(uris)
            for uri in uris:
                if uri not in self._subscribed and not self.channel.lost.is_set():
                    leave = mcp.notification("resources/unsubscribe", {"uri": uri})
                    self.channel.send(leave | {"id": next(_ids)})

    def notice(self, message: Json) -> None:
        """A notification for no request. A log message cannot be attributed, so it ends here."""
        method, uri = message["method"], member(message, "params").get("uri")
        for granted, notify in self._listeners:
            if (method in mcp.LIST_CHANGES and mcp.LIST_CHANGES[method][1] in granted) or (
                method == mcp.UPDATED and _covers(granted.get("resourceSubscriptions", ()), uri)
            ):
                notify(message)


def _body(request_id: int, method: str, params: Json) -> bytes:
    try:
        return for_a_server(
            {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        )
    except BadJson as error:
        raise NotSent(f"was not called, as {error}; send it as text", lasting=True) from None


def _covers(subscribed: Iterable[str], uri: object) -> bool:
    """An update may name a part of the resource that was subscribed to."""
    return isinstance(uri, str) and any(
        uri == each or uri.startswith(each.removesuffix("/") + "/") for each in subscribed
    )


def _own_only(request: Outgoing, request_id: int) -> Notify:
    """Passes on only what this caller asked to hear, under the caller's own token."""
    meta = member(request.params, "_meta")

    def notify(message: Json) -> None:
        method, params = message["method"], member(message, "params")
        if method == mcp.PROGRESS:
            if "progressToken" not in meta or params.get("progressToken") != request_id:
                return
            message = {**message, "params": {**params, "progressToken": meta["progressToken"]}}
        elif method == mcp.LOG:
            level = meta.get(mcp.LOG_LEVEL)
            if (
                not level
                or params.get("level") not in mcp.LOG_LEVELS[mcp.LOG_LEVELS.index(level) :]
            ):
                return
        elif method == mcp.CANCELLED or (
            request.method != mcp.LISTEN and (method in mcp.LIST_CHANGES or method == mcp.UPDATED)
        ):
            return
        if request.notify:
            request.notify(message)

    return notify
