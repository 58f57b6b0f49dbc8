"""The routes that show content or change something. The commands use the same operations."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from aiohttp import web
from pydantic import Field, StrictBool, ValidationError, model_validator

from gateway.admin.api import RUNTIME, accept_only, parameter, problem, reply, using_the_ledger
from gateway.admin.rights import require
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.ledger.journal import parse_time
from gateway.model import Model
from gateway.operations import actions
from gateway.operations.forget.forget import forget
from gateway.operations.history import past
from gateway.operations.revert.revert import revert
from gateway.operations.revert.selection import Selection, StoreName, Text
from gateway.stores.runtime import Runtime
from gateway.telemetry.logs import redacted
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

_M = TypeVar("_M")
Lines = AsyncGenerator[Json, None]
_DryRun = Annotated[StrictBool, Field(alias="dryRun")]

routes = web.RouteTableDef()


class Operator(NamedTuple):
    name: str
    sees_content: bool = True


class _Whom(Model):
    principal: Annotated[Text, Field(max_length=4096)]


class _Revert(Selection):
    dry_run: _DryRun = False


class _Forget(Model):
    store: StoreName
    match: Text | None = None
    key: str | None = None
    dry_run: _DryRun = False

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.match is None) == (self.key is None):
            raise ValueError("give one of `match` and `key`")
        return self


async def perform(runtime: Runtime, operator: Operator, name: str, body: Any) -> Lines:
    """The answer to `POST /api/v1/NAME`. Only a revert has more than one line. Raises Failure."""
    if name == "revert":
        asked = _parsed(_Revert.model_validate, body)
        options = {"dry_run": asked.dry_run, "diffs": operator.sees_content}
        async with aclosing(revert(runtime, operator.name, asked, **options)) as lines:
            async for line in lines:
                yield line
    elif name == "forget":
        what = _parsed(_Forget.model_validate, body)
        yield await forget(runtime, operator.name, what.store, what.match, what.key, what.dry_run)
    else:
        whom = _parsed(_Whom.model_validate, body)
        yield await actions.suspend(runtime, operator.name, whom.principal, name == "suspend")


def _parsed(validate: Callable[[Any], _M], body: Any) -> _M:
    if not isinstance(body, dict):
        raise Failure("The body must be a JSON object.")
    try:
        return validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"`{each}`: " for each in first["loc"])
        raise Failure(where + first["msg"].removeprefix("Value error, ")) from None


@contextmanager
def _as_problems() -> Iterator[None]:
    try:
        with using_the_ledger():
            yield
    except past.NotFound as error:
        raise problem(web.HTTPNotFound, str(error)) from None
    except past.Unavailable as error:
        raise problem(web.HTTPServiceUnavailable, redacted(str(error))) from None
    except Failure as error:
        raise problem(web.HTTPBadRequest, str(error)) from None


@routes.post("/api/v1/{name:suspend|resume|forget|revert}")
async def _operation(request: web.Request) -> web.StreamResponse:
    name, operator = request.match_info["name"], Operator(require(request, "operate"))
    try:
        require(request, "content")
    except web.HTTPForbidden:
        if name == "forget":  # What it finds tells what the store holds.
            raise
        operator = operator._replace(sees_content=False)
    accept_only(request)
    try:
        body = jsontext.loads(await request.read())
    except jsontext.BadJson as error:
        raise problem(web.HTTPBadRequest, f"The body must be a JSON object: {error}.") from None
    async with aclosing(perform(request.app[RUNTIME], operator, name, body)) as lines:
        with _as_problems():
            first = await anext(lines)
        return await _stream(request, first, lines) if name == "revert" else reply(first)


async def _stream(request: web.Request, first: Json, lines: Lines) -> web.StreamResponse:
    headers = {"Content-Type": "application/x-ndjson", "X-Accel-Buffering": "no"}
    response = web.StreamResponse(headers=headers)
    with suppress(ConnectionError):  # The operator has gone, and so the work stops.
        await response.prepare(request)
        try:
            await response.write(jsontext.dumps(first) + b"\n")
            with _as_problems():
                async for line in lines:
                    await response.write(jsontext.dumps(line) + b"\n")
        except web.HTTPException as error:
            await response.write(f"{error.text}\n".encode())
    return response


@routes.get("/api/v1/suspended")
async def _suspended(request: web.Request) -> web.Response:
    accept_only(request)
    with _as_problems():
        return reply({"principals": sorted(await request.app[RUNTIME].ledger.suspended())})


@routes.get("/api/v1/item")
async def _item(request: web.Request) -> web.Response:
    with _as_problems():
        item = await _past(request, optional=("at", "revision"))
        if "at" in request.query and "revision" in request.query:
            raise Failure("Give only one of `at` and `revision`.")
        at = parameter(request, "at", parse_time, None)
        return reply(await item.state(at, request.query.get("revision")))


@routes.get("/api/v1/diff")
async def _diff(request: web.Request) -> web.Response:
    with _as_problems():
        item, query = await _past(request, "before", "after"), request.query
        return reply({"changes": await item.changes(query["before"], query["after"])})


async def _past(request: web.Request, *needed: str, optional: tuple[str, ...] = ()) -> past.Past:
    require(request, "content")
    runtime, query, needed = request.app[RUNTIME], request.query, ("store", "key", *needed)
    accept_only(request, *needed, *optional)
    for name in needed:
        if name not in query:
            raise Failure(f"The parameter `{name}` is missing.")
    store = canonical(query["store"])
    await past.require_past(runtime.config, runtime.ledger, store)
    return past.Past(runtime.config, runtime.ledger, store, query["key"])
