"""Shows what an item held."""

from aiohttp import web

from gateway.admin.api import RUNTIME, accept_only, parameter, reply
from gateway.admin.operations.operation import as_problems
from gateway.admin.rights import require
from gateway.config.load import Config
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.ledger.base import Journal
from gateway.ledger.journal import parse_time
from gateway.operations.blame.blame import blame
from gateway.operations.history import past

routes = web.RouteTableDef()


@routes.get("/api/v1/item")
async def _item(request: web.Request) -> web.Response:
    with as_problems():
        item = past.Past(*await _named(request, optional=("at", "revision")))
        if "at" in request.query and "revision" in request.query:
            raise Failure("Give only one of `at` and `revision`.")
        at = parameter(request, "at", parse_time, None)
        return reply(await item.state(at, request.query.get("revision")))


@routes.get("/api/v1/diff")
async def _diff(request: web.Request) -> web.Response:
    with as_problems():
        item, query = past.Past(*await _named(request, "before", "after")), request.query
        return reply({"changes": await item.changes(query["before"], query["after"])})


@routes.get("/api/v1/blame")
async def _blame(request: web.Request) -> web.Response:
    with as_problems():
        return reply(await blame(*await _named(request)))


async def _named(
    request: web.Request, *needed: str, optional: tuple[str, ...] = ()
) -> tuple[Config, Journal, str, str]:
    require(request, "content")
    runtime, query, needed = request.app[RUNTIME], request.query, ("store", "key", *needed)
    accept_only(request, *needed, *optional)
    for name in needed:
        if name not in query:
            raise Failure(f"The parameter `{name}` is missing.")
    store = canonical(query["store"])
    await past.require_past(runtime.config, runtime.ledger, store)
    return runtime.config, runtime.ledger, store, query["key"]
