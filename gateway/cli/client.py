"""The commands' own MCP client. It is the one that the gateway uses for its backends."""

from contextlib import aclosing
from pathlib import Path

from gateway.config.settings import Backend, Limits
from gateway.policy.report import REPORT
from gateway.upstream.connection import Outgoing
from gateway.upstream.server import Upstream
from gateway.wire import headers
from gateway.wire.jsontext import Json, member

_SECONDS = 120


class Client:
    """Its methods raise UpstreamError or RpcError."""

    def __init__(self, name: str, backend: Backend, directory: Path) -> None:
        self.upstream = Upstream(name, backend, directory, Limits().reply)

    async def tools(self) -> dict[str, Json]:
        return (await self.upstream.catalogue.get("tools/list", _SECONDS, at_least=60)).entries

    async def call(self, tool: str, arguments: Json) -> Json:
        mirrors = headers.mirrors((await self.tools()).get(tool, {}).get("inputSchema"))
        params = {"name": tool, "arguments": arguments}
        request = Outgoing("tools/call", params, headers=headers.mirrored(mirrors, arguments))
        return await self.upstream.call(request, _SECONDS)

    async def aclose(self) -> None:
        await self.upstream.close()


def connect(name: str, backend: Backend, directory: Path = Path()) -> aclosing[Client]:
    return aclosing(Client(name, backend, directory))


def report_of(result: Json) -> Json:
    """Empty if the result did not come through a gateway."""
    return member(member(result, "_meta"), REPORT)
