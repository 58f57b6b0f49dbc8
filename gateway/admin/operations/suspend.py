"""Suspends and resumes a principal."""

from functools import partial
from typing import Annotated

from aiohttp import web
from pydantic import Field

from gateway.admin.api import RUNTIME, accept_only, reply
from gateway.admin.operations.operation import Lines, Operation, Operator, as_problems
from gateway.model import Model
from gateway.operations import actions
from gateway.operations.revert.selection import Text
from gateway.stores.runtime import Runtime

routes = web.RouteTableDef()


class _Whom(Model):
    principal: Annotated[Text, Field(max_length=4096)]


async def _set(suspended: bool, runtime: Runtime, operator: Operator, whom: _Whom) -> Lines:
    yield await actions.suspend(runtime, operator.name, whom.principal, suspended)


@routes.get("/api/v1/suspended")
async def _suspended(request: web.Request) -> web.Response:
    accept_only(request)
    with as_problems():
        return reply({"principals": sorted(await request.app[RUNTIME].ledger.suspended())})


OPERATIONS = [
    Operation("suspend", _Whom, partial(_set, True), ("operate",)),
    Operation("resume", _Whom, partial(_set, False), ("operate",)),
]
