"""Shows what a write tried that ended in a conflict."""

from aiohttp import web

from gateway.admin.api import RUNTIME, accept_only, problem, reply, using_the_ledger
from gateway.admin.rights import require
from gateway.ledger.journal import find
from gateway.ledger.keys import stored_slot
from gateway.ledger.versions import unpack

routes = web.RouteTableDef()


@routes.get("/api/v1/attempt")
async def _attempt(request: web.Request) -> web.Response:
    require(request, "content")
    accept_only(request, "entry")
    ledger = request.app[RUNTIME].ledger
    with using_the_ledger():
        if not (entry := await find(ledger, request.query.get("entry", ""))):
            raise problem(web.HTTPNotFound, "`entry` must be the id of an entry in the journal.")
        wanted = [(stored_slot(key), entry["id"]) for key in entry.get("tried", ())]
        body = next(iter(await ledger.packed(entry["store"], wanted)), None)
    tried = unpack(entry["id"], body) if body else None
    return reply({"tool": entry["tool"], "arguments": tried.content if tried else None})
