"""How a command has an operation performed: by the running gateway, or else by itself."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import aiohttp

from gateway.admin.operations import routes
from gateway.admin.operations.operation import Lines, Operator
from gateway.config.load import load
from gateway.config.private import family
from gateway.failure import Failure
from gateway.ledger.opening import open_ledger
from gateway.operations.actions import system_operator
from gateway.service import presence
from gateway.stores.runtime import Runtime
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

Perform = Callable[[str, Json], Lines]


@asynccontextmanager
async def operating(file: Path, store: str = "") -> AsyncIterator[Perform]:
    """While this user's gateway serves the file, the file is not read, and so may be broken."""
    if gateway := presence.find(file):
        async with gateway.session() as http:
            yield partial(_ask, http)
        return
    config = load(file)
    stores = {name: each for name, each in config.settings.stores.items() if name == family(store)}
    # It starts no server that it does not need, and prunes nothing: that is the gateway's to do.
    runtime = Runtime(config, await open_ledger(config.settings.ledger))
    try:
        settings = config.settings.model_copy(update={"stores": stores})
        await runtime.apply(replace(config, settings=settings))
        runtime.config = config  # so that a misspelled store is told of the others
        yield partial(routes.perform, runtime, Operator(system_operator()))
    finally:
        await runtime.close(runtime.grace())


async def answer(perform: Perform, name: str, body: Json) -> Json:
    """Of an operation that has one line."""
    async with aclosing(perform(name, body)) as lines:
        return await anext(lines)


async def _ask(http: aiohttp.ClientSession, name: str, body: Json) -> Lines:
    try:
        async with http.post(f"/api/v1/{name}", data=jsontext.dumps(body)) as response:
            rest = b""
            async for chunk in response.content.iter_any():
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    yield _checked(line, response.status)
            if rest:
                yield _checked(rest, response.status)
    except aiohttp.ClientError:
        raise Failure("the gateway stopped answering; it is safe to run this again") from None


def _checked(raw: bytes, status: int) -> Json:
    try:
        line: Json = jsontext.loads(raw)
    except jsontext.BadJson:
        raise Failure(f"the gateway answered with status {status}; see its log") from None
    if "error" in line:
        raise Failure(line["error"])
    return line
