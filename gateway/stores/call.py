"""One request on its way to one store."""

from collections.abc import Mapping

from msgspec import Struct

from gateway.policy.access import Principal
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import Notify
from gateway.upstream.connection import Outgoing
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json, member, without

_KNOWN = frozenset({mcp.VERSION, mcp.CAPABILITIES, mcp.CLIENT_INFO, mcp.LOG_LEVEL})


class Call(Struct):
    principal: Principal
    method: str
    params: Json  # as 2026-07-28 has them, and without the store's prefix
    trace: Trace
    notify: Notify | None = None
    idempotency_key: str | None = None
    agent: str = ""  # tells apart the callers that share a principal
    chat: str | None = None  # the chat or window that it comes from, for the journal
    earlier: str = ""  # revisions that this agent was given before its latest ones

    def outgoing(self, headers: Mapping[str, str] | None = None) -> Outgoing:
        return Outgoing(self.method, self.params, self.trace, self.notify, headers)

    def guarded(self, arguments: Json, headers: Mapping[str, str]) -> Outgoing:
        """With the arguments that were checked, and no way to become a background task."""
        params = in_foreground({**self.params, "arguments": arguments})
        return Outgoing(self.method, params, self.trace, self.notify, headers)


def in_foreground(params: Json) -> Json:
    """Without anything that tells a server's SDK to answer later, elsewhere, or not at all.

    The SDKs act on the `_meta` keys that MCP reserves, and drop a request in which one has the
    wrong shape. So of those, only the ones that the gateway knows pass.
    """
    given = params["_meta"]
    meta = {key: each for key, each in given.items() if key in _KNOWN or not _is_reserved(key)}
    if mcp.TASKS in (extensions := member(meta[mcp.CAPABILITIES], "extensions")):
        others = without(extensions, mcp.TASKS)
        meta[mcp.CAPABILITIES] = {**meta[mcp.CAPABILITIES], "extensions": others}
    return {**without(params, "task"), "_meta": meta}


def _is_reserved(key: str) -> bool:
    return not {"modelcontextprotocol", "mcp"}.isdisjoint(key.rpartition("/")[0].split("."))
