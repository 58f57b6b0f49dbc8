"""The admin port's routes, and what every request to it must pass."""

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.admin import api, health, pages, rights
from gateway.admin.operations.routes import routes as operation_routes
from gateway.admin.summary.child import Child
from gateway.config.hosts import Hosts
from gateway.stores.runtime import Runtime

_OPENABLE = {"/healthz": "health", "/readyz": "health", "/metrics": "metrics"}
_LONGEST_LINE = 64 * 1024  # A query may name the longest key, at 12 bytes a character.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": ("default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def admin_app(runtime: Runtime, key: str | None = None) -> web.Application:
    """`key` is a secret with every right, for the system user who runs the gateway."""
    app = web.Application(middlewares=[_guard], handler_args={"max_line_size": _LONGEST_LINE})
    app[api.RUNTIME] = runtime
    app[api.COUNTING] = counting = Child(runtime.config.settings.ledger)
    app.on_cleanup.append(lambda _: counting.close())
    app[rights.KEY] = key
    runtime.metrics.suspended.set_function(lambda: len(runtime.commons.suspended))
    app.add_routes(health.routes)
    app.add_routes(rights.routes)
    app.add_routes(api.routes)
    app.add_routes(operation_routes())
    app.add_routes(pages.routes())
    app.on_response_prepare.append(_add_headers)
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    settings = request.app[api.RUNTIME].config.settings
    # Probes and scrapers use a pod's address as the Host, which no list could foresee.
    our_host = Hosts(settings).accepts_host(request.headers.get("Host", ""))
    if request.path not in _OPENABLE and not our_host:
        raise api.problem(web.HTTPMisdirectedRequest, "This Host is not in allowed_hosts.")
    # The console's files hold no data, and the sign-in page is one of them.
    if not pages.is_page(request.path) and _OPENABLE.get(request.path) not in settings.admin.open:
        rights.require(request, "view")
    return await handler(request)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
