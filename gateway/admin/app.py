"""The admin port's routes, and who may use them."""

import asyncio
import base64
from collections.abc import Awaitable, Callable
from contextlib import suppress

import prometheus_client
from aiohttp import web

from gateway.admin import api, pages
from gateway.coherence.runtime import Runtime
from gateway.config.hosts import Hosts
from gateway.config.values import is_loopback
from gateway.policy.access import token_digest

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_OPENABLE = {"/healthz": "health", "/readyz": "health", "/metrics": "metrics"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
}


def admin_app(runtime: Runtime) -> web.Application:
    app = web.Application(middlewares=[_guard])
    app[api.RUNTIME] = runtime
    app[api.SUMMARIZING] = asyncio.Lock()
    app.add_routes(
        [web.get("/healthz", _healthz), web.get("/readyz", _readyz), web.get("/metrics", _metrics)]
    )
    app.add_routes(api.routes)
    app.add_routes(pages.routes())
    app.on_response_prepare.append(_add_headers)
    return app


@web.middleware
async def _guard(request: web.Request, handler: _Handler) -> web.StreamResponse:
    settings = request.app[api.RUNTIME].config.settings
    admin = settings.admin
    # Probes and scrapers use a pod's address as the Host, which no list could foresee.
    our_host = Hosts(settings).accepts_host(request.headers.get("Host", ""))
    if request.path not in _OPENABLE and not our_host:
        raise api.problem(web.HTTPMisdirectedRequest, "This Host is not in allowed_hosts.")
    trusted = our_host and not admin.tokens and is_loopback(admin.listen.host)
    is_open = trusted or _OPENABLE.get(request.path) in admin.open
    if not is_open and _fingerprint(request) not in {token.sha256 for token in admin.tokens}:
        refusal = api.problem(
            web.HTTPUnauthorized,
            "Send a token from admin.tokens, as a bearer token or as the password."
            if admin.tokens
            else "This needs a token, and there is none; add one to admin.tokens.",
        )
        refusal.headers["WWW-Authenticate"] = 'Basic realm="coherence-gateway admin"'
        raise refusal
    return await handler(request)


def _fingerprint(request: web.Request) -> str:
    """A browser can send a token only as a password."""
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    token = credential if scheme.lower() == "bearer" else ""
    if scheme.lower() == "basic":
        with suppress(ValueError):
            token = base64.b64decode(credential).decode().partition(":")[2]
    token = token.strip()
    return token_digest(token) if token else ""


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _healthz(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _readyz(request: web.Request) -> web.Response:
    """Ready while any store answers. Without the ledger reads go on, so that is not asked."""
    runtime = request.app[api.RUNTIME]
    if runtime.draining:
        return web.Response(status=503, text="shutting down\n")
    if all(store.upstream.problem for store in runtime.stores.values()):
        return web.Response(status=503, text="no store answers; see /api/v1/stores\n")
    return web.Response(text="ready\n")


async def _metrics(request: web.Request) -> web.Response:
    body = prometheus_client.generate_latest(request.app[api.RUNTIME].metrics.registry)
    return web.Response(
        body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    )
