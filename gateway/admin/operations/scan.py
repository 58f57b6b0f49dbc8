"""Scans a store, and says how the scans of each stand."""

from typing import Annotated

from aiohttp import web
from pydantic import AfterValidator, Field, StrictBool

from gateway.admin.api import RUNTIME, accept_only, reply
from gateway.admin.operations.operation import Lines, Operation, Operator, as_problems
from gateway.config.private import canonical
from gateway.model import Model
from gateway.operations.scan.scan_now import scan_now, scan_status
from gateway.stores.runtime import Runtime

routes = web.RouteTableDef()


class _Scan(Model):
    store: Annotated[str, AfterValidator(canonical)]
    accept_loss: Annotated[StrictBool, Field(alias="acceptLoss")] = False


async def _scan(runtime: Runtime, operator: Operator, asked: _Scan) -> Lines:
    quotes = operator.sees_content
    yield await scan_now(runtime, asked.store, accept_loss=asked.accept_loss, quotes=quotes)


@routes.get("/api/v1/scans")
async def _scans(request: web.Request) -> web.Response:
    """Of private stores, those that are awake or have had a loss."""
    accept_only(request)
    runtime = request.app[RUNTIME]
    stores = (*runtime.stores.values(), *runtime.private.awake())
    names = {s.name for s in stores if s.settings.history and not s.settings.per_principal}
    with as_problems():
        every = sorted(names.union(runtime.commons.losses))
        return reply({"stores": [await scan_status(runtime.ledger, name) for name in every]})


OPERATIONS = [Operation("scan", _Scan, _scan, ("operate",))]
