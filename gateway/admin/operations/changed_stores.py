"""Names the stores that a principal has changed, which a revert of its work must cover."""

from contextlib import aclosing
from dataclasses import replace

from aiohttp import web

from gateway.admin.api import RUNTIME, accept_only, parameter, reply
from gateway.admin.operations.operation import as_problems
from gateway.failure import Failure
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, Reader, parse_time
from gateway.operations.history.past import may_have_changed

routes = web.RouteTableDef()


@routes.get("/api/v1/changed-stores")
async def _changed_stores(request: web.Request) -> web.Response:
    accept_only(request, "principal", "since", "until")
    ledger = request.app[RUNTIME].ledger
    with as_problems():
        if "principal" not in request.query:
            raise Failure("The parameter `principal` is missing.")
        query = Query(
            principal=request.query["principal"],
            since=parameter(request, "since", parse_time, Query.since),
            until=parameter(request, "until", parse_time, Query.until),
            lane="writes",
        )
        streams = [each.rpartition(":") for each in await ledger.streams(None, True)]
        written = sorted(store for store, _, lane in streams if lane == query.lane)
        found = [name for name in written if await _has_change(ledger, replace(query, store=name))]
    return reply({"stores": found})


async def _has_change(journal: Journal, query: Query) -> bool:
    async with aclosing(Reader(journal, query).entries()) as entries:
        async for entry in entries:
            if may_have_changed(entry):
                return True
    return False
