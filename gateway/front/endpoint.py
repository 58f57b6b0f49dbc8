"""The HTTP handler of /mcp and /mcp/<store>."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter

from aiohttp import web

from gateway.front import door, intake
from gateway.front.dispatch import Visit, dispatch
from gateway.front.meter import status_of
from gateway.front.old_clients import OldRequests
from gateway.front.router import Router
from gateway.front.site import Site
from gateway.front.stream import Responder
from gateway.front.subscription import Subscription
from gateway.front.unauthenticated import Unauthenticated
from gateway.policy.access import Principal
from gateway.policy.outcome import Outcome
from gateway.policy.report import REPORT, Refusal
from gateway.stores.runtime import Runtime
from gateway.telemetry import logs
from gateway.telemetry.trace import Tracer
from gateway.wire import messages as mcp
from gateway.wire import request as wire
from gateway.wire.headers import VERSION_HEADER
from gateway.wire.jsontext import Json, member
from gateway.wire.messages import RpcError

log = logging.getLogger(__name__)

_MOST_READ_TO_REFUSE = 16  # bodies at once, so that a full gateway's memory stays bounded


class Endpoint:
    """`vouch` names the caller without a credential, on a socket that only one user can open."""

    def __init__(
        self,
        runtime: Runtime,
        tracer: Tracer,
        vouch: Callable[[Mapping[str, str]], Principal] | None = None,
    ) -> None:
        self._runtime, self._tracer, self._vouch = runtime, tracer, vouch
        self._site = Site(runtime)
        self._old_requests = OldRequests()
        self._subscriptions = 0
        self._reading_to_refuse = asyncio.Semaphore(_MOST_READ_TO_REFUSE)

    @property
    def site(self) -> Site:
        if self._site.config is not self._runtime.config:
            self._site = Site(self._runtime, self._site)
        return self._site

    async def __call__(self, http: web.BaseRequest) -> web.StreamResponse:
        site, responder, message = self.site, Responder(http), None
        try:
            door.check_source(site, http, responder)
            if http.method != "POST" or door.path_of(http) not in site.paths:
                return door.other(site, http, responder)
            with site.traffic:
                principal = await self._identify(site, http)
                intake.check_headers(http)
                full = self._runtime.draining or self._runtime.in_flight > site.limits.requests
                if not full:
                    body = await intake.read_body(http, site.limits.body)
                    started = perf_counter()
                    message = await intake.decode(body, site.limits)
                    request = wire.parse(message, http.headers)
                    if request.id is None:
                        return self._notification(http, principal, request, responder)
                    visit = self._visit(site, http, request, principal, responder)
                    if request.method != mcp.LISTEN or request.legacy:
                        return await self._answer(site, http, visit, responder, started)
            if full:
                return await self._turn_back(site, http, principal, responder)
            # A subscription has no end of its own, so no reload may wait for it.
            return await self._answer(site, http, visit, responder, started)
        except RpcError as error:
            if isinstance(error, Unauthenticated):
                door.turn_away(site, http, responder, error)
            site.meters[""].count("other", status_of(error))
            refusal = await responder.finish(mcp.response(wire.id_of(message), error), error.status)
            if http.content.exception():  # No further request can be read from this connection.
                http.content.feed_eof()
                refusal.force_close()
            return refusal
        finally:
            responder.abandon()

    def _visit(
        self,
        site: Site,
        http: web.BaseRequest,
        request: wire.Request,
        principal: Principal,
        responder: Responder,
    ) -> Visit:
        meta = member(request.params, "_meta")
        trace = self._tracer(meta if "traceparent" in meta else http.headers)
        streams = "text/event-stream" in http.headers.get("Accept", "")
        notify = responder.notify if streams else None
        router = site.router(door.path_of(http), principal)
        return Visit(request, principal, router, http.headers, trace, notify, site.private)

    async def _turn_back(
        self, site: Site, http: web.BaseRequest, principal: Principal, responder: Responder
    ) -> web.StreamResponse:
        """An old client ends its session on a 503, so its request is read, to answer it by id."""
        refusal = _overloaded(responder, self._runtime.draining)
        if http.headers.get(VERSION_HEADER) == mcp.MODERN:
            raise refusal
        async with self._reading_to_refuse:
            body = await intake.read_body(http, site.limits.body)
            request = wire.parse(await intake.decode(body, site.limits), http.headers)
        if request.id is None:
            return self._notification(http, principal, request, responder)
        site.meters[""].count("other", status_of(refusal))
        return await responder.finish(mcp.response(request.id, refusal), 200)

    async def _identify(self, site: Site, http: web.BaseRequest) -> Principal:
        if self._vouch:
            return self._vouch(http.headers)
        return await site.identity.authenticate(
            http.headers.get("Authorization"), door.path_of(http)
        )

    def _notification(
        self,
        http: web.BaseRequest,
        principal: Principal,
        request: wire.Request,
        responder: Responder,
    ) -> web.Response:
        """None goes upstream: on a connection that all callers share, it would speak for all."""
        if request.method == mcp.CANCELLED and request.legacy:
            request_id = wire.id_of({"id": request.params.get("requestId")})
            self._old_requests.cancel(_caller(http, principal, request_id))
        return web.Response(status=202, headers=responder.headers)

    async def _answer(
        self, site: Site, http: web.BaseRequest, visit: Visit, responder: Responder, started: float
    ) -> web.StreamResponse:
        request, trace = visit.request, visit.trace
        outcome: Json | RpcError
        status, http_status = "cancelled", 200
        with trace.serving(request.method, request.id, request.version):
            logs.trace_id.set(trace.id)
            try:
                outcome = await self._outcome(site, http, visit, responder)
                if isinstance(outcome, RpcError):
                    status = status_of(outcome)
                    trace.fail(str(outcome.code), outcome.code)
                    # Old clients drop their connection on any other status.
                    if not request.legacy or outcome.status == 403:
                        http_status = outcome.status
                elif outcome.get("isError"):
                    status = "tool_error"
                    trace.fail(status)
                else:
                    status = "ok"
            finally:
                name, store = (visit.store.name, visit.store.label) if visit.store else ("", "")
                trace.describe(
                    {"coherence.store": name, "coherence.principal": visit.principal.name}
                )
                site.meters[store].count(request.method, status)
                if store:
                    site.meters[store].time(perf_counter() - started, trace)
            if log.isEnabledFor(logging.DEBUG):
                _log_request(visit, outcome, status)
        return await responder.finish(mcp.response(request.id, outcome), http_status)

    async def _outcome(
        self, site: Site, http: web.BaseRequest, visit: Visit, responder: Responder
    ) -> Json | RpcError:
        request = visit.request
        try:
            if request.legacy:
                caller = _caller(http, visit.principal, request.id)
                return await self._old_requests.run(caller, dispatch(visit), site.traffic)
            if request.method == mcp.LISTEN:
                return await self._subscribe(site, http, visit, responder)
            return await dispatch(visit)
        except RpcError as error:
            return error
        except Refusal as refusal:
            report = refusal.report
            if refusal.scopes:
                challenge = site.identity.step_up(
                    door.path_of(http), visit.principal, refusal.scopes[0]
                )
                responder.headers["WWW-Authenticate"] = challenge
                return RpcError(mcp.FORBIDDEN, report.to_text(), report.to_json(), status=403)
            if request.method == "tools/call":
                return report.attach()
            code = mcp.RATE_LIMITED if report.outcome is Outcome.RATE_LIMITED else mcp.FORBIDDEN
            return RpcError(code, report.to_text(), report.to_json())
        except Exception as error:
            log.error("a request failed; please report this", exc_info=error)
            return RpcError(
                mcp.INTERNAL_ERROR, "The gateway failed; its log has the place.", status=500
            )

    async def _subscribe(
        self, site: Site, http: web.BaseRequest, visit: Visit, responder: Responder
    ) -> Json:
        if self._subscriptions >= site.limits.requests:
            raise _overloaded(responder, draining=False)
        self._subscriptions += 1
        try:
            subscription = Subscription(visit.request, responder)
            return await subscription.serve(
                visit.router, visit.principal, partial(self._current, http)
            )
        finally:
            self._subscriptions -= 1

    async def _current(self, http: web.BaseRequest) -> tuple[Router, Principal] | None:
        site = self.site
        if door.path_of(http) in site.paths and not self._runtime.draining:
            with suppress(RpcError):
                principal = await self._identify(site, http)
                if principal.name not in self._runtime.commons.suspended:
                    return site.router(door.path_of(http), principal), principal
        return None

    async def drain(self, seconds: float) -> None:
        """Take no new request, and wait this long at most for those in flight."""
        self._runtime.draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._runtime.in_flight or self._subscriptions:
                    await asyncio.sleep(0.02)
        await self._old_requests.tasks.finish(0)


def _caller(http: web.BaseRequest, principal: Principal, request_id: object) -> Hashable:
    return principal.name, http.remote, http.headers.get("User-Agent"), http.path, request_id


def _overloaded(responder: Responder, draining: bool) -> RpcError:
    responder.headers["Retry-After"] = "1"
    why = "is shutting down" if draining else "has too many requests in flight (limits.requests)"
    return RpcError(mcp.UNAVAILABLE, f"The gateway {why}. Nothing was sent; try again.", status=503)


def _log_request(visit: Visit, outcome: Json | RpcError, status: str) -> None:
    report = member(member(outcome, "_meta"), REPORT)
    store = visit.store.name if visit.store else "-"
    method, ended = visit.request.method[:100], report.get("outcome", status)
    log.debug("%s by %s on %s: %s", method, visit.principal.name, store, ended)
