"""Previews and makes a revert, and says what came of earlier ones."""

from aiohttp import web
from pydantic import StrictBool

from gateway.admin.api import RUNTIME, accept_only, parameter, reply
from gateway.admin.operations.operation import DryRun, Lines, Operation, Operator, as_problems
from gateway.admin.rights import require
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.ledger.journal import parse_time
from gateway.model import Model
from gateway.operations.history.past import NotFound, require_past
from gateway.operations.revert import detached, results
from gateway.operations.revert.revert import revert
from gateway.operations.revert.selection import Selection, Text
from gateway.stores.runtime import Runtime

routes = web.RouteTableDef()


class _Revert(Selection):
    dry_run: DryRun = False
    detach: StrictBool = False
    later: StrictBool = False


class _Stop(Model):
    id: Text


def _revert(runtime: Runtime, operator: Operator, asked: _Revert) -> Lines:
    shown = {"diffs": operator.sees_content, "later": asked.later}
    lines = revert(runtime, operator.name, asked, dry_run=asked.dry_run, **shown)
    if asked.detach and not asked.dry_run:
        return detached.detached(runtime, asked.store, operator.name, lines)
    return lines


async def _stop(runtime: Runtime, _: Operator, asked: _Stop) -> Lines:
    if not detached.stop(runtime, asked.id):
        raise NotFound("That revert has ended, or another replica runs it.")
    yield {"stopping": True}


@routes.get("/api/v1/reverts")
async def _reverts(request: web.Request) -> web.Response:
    with as_problems():
        runtime, store = request.app[RUNTIME], await _store(request, "id")
        wanted = request.query.get("id")
        found = [each for each in detached.running(runtime, store) if wanted in (None, each["id"])]
        ended = await results.finished(runtime.ledger, store, wanted)
        over = {each.get("id") for each in ended}
        return reply({"reverts": [each for each in found if each["id"] not in over] + ended})


@routes.get("/api/v1/undone")
async def _undone(request: web.Request) -> web.Response:
    with as_problems():
        store, since = await _store(request, "since"), parameter(request, "since", parse_time, 0)
        return reply({"undone": await results.undone(request.app[RUNTIME].ledger, store, since)})


async def _store(request: web.Request, *optional: str) -> str:
    require(request, "view")
    accept_only(request, "store", *optional)
    if "store" not in request.query:
        raise Failure("The parameter `store` is missing.")
    runtime, store = request.app[RUNTIME], canonical(request.query["store"])
    await require_past(runtime.config, runtime.ledger, store)
    return store


OPERATIONS = [
    Operation("revert", _Revert, _revert, ("operate",), streams=True),
    Operation("stop-revert", _Stop, _stop, ("operate",)),
]
