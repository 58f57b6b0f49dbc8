"""Shows what a store's command wrote before it exited. That may quote its memory."""

from aiohttp import web

from gateway.admin.api import RUNTIME, accept_only, reply
from gateway.admin.rights import require
from gateway.telemetry.logs import redacted

routes = web.RouteTableDef()


@routes.get("/api/v1/last-words")
async def _last_words(request: web.Request) -> web.Response:
    require(request, "content")
    accept_only(request)
    runtime = request.app[RUNTIME]
    stores = [
        {"store": store.name, "lines": [*map(redacted, store.upstream.last_words)]}
        for store in (*runtime.stores.values(), *runtime.private.awake())
        if store.upstream.problem and store.upstream.last_words
    ]
    return reply({"stores": stores})
