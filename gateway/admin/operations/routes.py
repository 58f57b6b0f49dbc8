"""Runs an operation by its name: for a request, or for a command that has no gateway to ask."""

import pkgutil
from contextlib import aclosing, suppress
from functools import partial
from importlib import import_module
from typing import Any

from aiohttp import web
from pydantic import ValidationError

from gateway.admin import operations
from gateway.admin.api import RUNTIME, accept_only, problem, reply
from gateway.admin.operations.operation import Lines, Operation, Operator, as_problems
from gateway.admin.rights import require
from gateway.failure import Failure
from gateway.stores.runtime import Runtime
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

# A module of this folder offers its operations as `OPERATIONS`, and its other routes as `routes`.
_MODULES = [
    import_module(each.name)
    for each in pkgutil.iter_modules(operations.__path__, f"{operations.__name__}.")
    if each.name != __name__
]
_OPERATIONS: dict[str, Operation] = {
    each.name: each for module in _MODULES for each in getattr(module, "OPERATIONS", ())
}


def routes() -> list[web.AbstractRouteDef]:
    posts = [
        web.post(f"/api/v1/{name}", partial(_post, each)) for name, each in _OPERATIONS.items()
    ]
    return [*posts, *(each for module in _MODULES for each in getattr(module, "routes", ()))]


async def perform(runtime: Runtime, operator: Operator, name: str, body: Any) -> Lines:
    """The lines that answer `POST /api/v1/NAME`. Raises Failure."""
    if not isinstance(body, dict):
        raise Failure("The body must be a JSON object.")
    operation = _OPERATIONS[name]
    try:
        asked = operation.body.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"`{each}`: " for each in first["loc"])
        raise Failure(where + first["msg"].removeprefix("Value error, ")) from None
    async with aclosing(operation.run(runtime, operator, asked)) as lines:
        async for line in lines:
            yield line


async def _post(operation: Operation, request: web.Request) -> web.StreamResponse:
    operator = Operator(require(request, "view"))
    for right in operation.rights:
        require(request, right)
    try:
        require(request, "content")
    except (web.HTTPForbidden, web.HTTPUnauthorized):
        operator = operator._replace(sees_content=False)
    accept_only(request)
    try:
        body = jsontext.loads(await request.clone(client_max_size=operation.most_bytes).read())
    except jsontext.BadJson as error:
        raise problem(web.HTTPBadRequest, f"The body must be a JSON object: {error}.") from None
    async with aclosing(perform(request.app[RUNTIME], operator, operation.name, body)) as lines:
        with as_problems():
            first = await anext(lines)
        return await _stream(request, first, lines) if operation.streams else reply(first)


async def _stream(request: web.Request, first: Json, lines: Lines) -> web.StreamResponse:
    headers = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    with suppress(ConnectionError):  # The operator has gone, and so the work stops.
        await response.prepare(request)
        try:
            await response.write(jsontext.dumps(first) + b"\n")
            with as_problems():
                async for line in lines:
                    await response.write(jsontext.dumps(line) + b"\n")
        except web.HTTPException as error:
            await response.write(f"{error.text}\n".encode())
    return response
