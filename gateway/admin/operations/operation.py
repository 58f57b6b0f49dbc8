"""What an operation of the admin API is."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple

from aiohttp import web
from pydantic import Field, StrictBool

from gateway.admin.api import problem, using_the_ledger
from gateway.config.settings import OperatorRight
from gateway.failure import Failure
from gateway.model import Model
from gateway.operations.history import past
from gateway.stores.runtime import Runtime
from gateway.telemetry.logs import redacted
from gateway.wire.jsontext import Json

Lines = AsyncGenerator[Json, None]
DryRun = Annotated[StrictBool, Field(alias="dryRun")]


class Operator(NamedTuple):
    name: str
    sees_content: bool = True


class Operation(NamedTuple):
    """`POST /api/v1/NAME`. `run` gets the parsed body, yields the answer, and raises Failure."""

    name: str
    body: type[Model]
    run: Callable[[Runtime, Operator, Any], Lines]
    rights: tuple[OperatorRight, ...]  # all of these, besides `view`
    streams: bool = False  # The answer is lines of JSON, sent as the work goes on.
    most_bytes: int = 2**20  # of the body


@contextmanager
def as_problems() -> Iterator[None]:
    try:
        with using_the_ledger():
            yield
    except past.NotFound as error:
        raise problem(web.HTTPNotFound, str(error)) from None
    except past.Unavailable as error:
        raise problem(web.HTTPServiceUnavailable, redacted(str(error))) from None
    except Failure as error:
        raise problem(web.HTTPBadRequest, str(error)) from None
