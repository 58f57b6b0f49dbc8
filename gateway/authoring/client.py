"""The commands' own MCP client. It is the one that the gateway uses for its backends."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path
from typing import Protocol

from gateway.config.settings import Backend, Limits
from gateway.failure import Failure
from gateway.policy.report import REPORT
from gateway.upstream.channel import UpstreamError
from gateway.upstream.connection import Outgoing
from gateway.upstream.last_words import HEARD, telling
from gateway.upstream.server import Upstream
from gateway.wire import headers
from gateway.wire.jsontext import Json, member
from gateway.wire.messages import RpcError, error_result

_SECONDS = 120


class Say(Protocol):
    """Shows progress to the person who waits."""

    def __call__(self, *lines: str) -> None: ...


class Client:
    """Its methods raise UpstreamError or RpcError."""

    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream

    async def tools(self) -> dict[str, Json]:
        return (await self.upstream.catalogue.get("tools/list", _SECONDS, at_least=60)).entries

    async def call(self, tool: str, arguments: Json) -> Json:
        mirrors = headers.mirrors((await self.tools()).get(tool, {}).get("inputSchema"))
        params = {"name": tool, "arguments": arguments}
        request = Outgoing("tools/call", params, headers=headers.mirrored(mirrors, arguments))
        return await self.upstream.call(request, _SECONDS)

    async def call_to_the_end(self, tool: str, arguments: Json) -> Json:
        """An RpcError comes as a result. If cancelled, it still waits for the answer."""
        sent = asyncio.ensure_future(self.call(tool, arguments))
        try:
            return await asyncio.shield(sent)
        except asyncio.CancelledError:  # A write left in flight could land after the clean-up.
            await asyncio.wait([sent])
            raise
        except RpcError as error:
            return error_result(str(error))

    async def aclose(self) -> None:
        await self.upstream.close()


def connect(name: str, backend: Backend, directory: Path = Path()) -> aclosing[Client]:
    return aclosing(Client(Upstream(name, backend, directory, Limits().reply)))


def report_of(result: Json) -> Json:
    """Empty if the result did not come through a gateway."""
    return member(member(result, "_meta"), REPORT)


async def first_contact(client: Client) -> dict[str, Json]:
    """The server's tools. Raises Failure."""
    with explained(client):
        try:
            return await client.tools()
        except RpcError as error:
            raise UpstreamError(f"refused to list its tools: {error}") from None


@contextmanager
def explained(client: Client) -> Iterator[None]:
    """Turns an UpstreamError into a Failure that has the server's own last words."""
    with overheard("gateway.upstream.stdio", HEARD) as records:
        try:
            yield
        except UpstreamError as error:
            name = client.upstream.name
            lines = telling(each.getMessage().partition(" says: ")[2] for each in records)
            said = "".join(f"\n  store {name} says: {line}" for line in lines)
            raise Failure(f"the store {name} {error}{said}") from None


@contextmanager
def overheard(logger: str, most: int) -> Iterator[deque[logging.LogRecord]]:
    """Keep the latest records of one logger, instead of printing them."""
    records: deque[logging.LogRecord] = deque(maxlen=most)

    def keep(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    log = logging.getLogger(logger)
    level = log.level
    log.setLevel(logging.INFO)
    log.addFilter(keep)
    try:
        yield records
    finally:
        log.removeFilter(keep)
        log.setLevel(level)
