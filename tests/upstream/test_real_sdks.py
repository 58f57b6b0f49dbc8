"""No caller's input makes a server on an official SDK drop a guarded call, or exit."""

import json
import sys

import pytest

from gateway.policy.access import ANONYMOUS
from gateway.stores.call import Call
from gateway.telemetry.trace import Trace
from gateway.upstream.delivery import Fate
from gateway.wire import jsontext
from tests.support.agent import META
from tests.support.processes import NPM_BIN, PYTHON_WITH_MCP_1

PYTHON_SERVER = """
from typing import Any
from mcp.server.%s as Server
server = Server("echo")
@server.tool()
def search_nodes(query: Any) -> str:
    return str(query[0])
server.run()
"""
SERVERS = {
    "typescript": [str(NPM_BIN / "mcp-server-memory")],
    "python 1": [str(PYTHON_WITH_MCP_1), "-c", PYTHON_SERVER % "fastmcp import FastMCP"],
    "python 2": [sys.executable, "-c", PYTHON_SERVER % "mcpserver import MCPServer"],
}
ODD = (None, "x", [1], {}, {"taskId": "x"})
RESERVED = ("related-task", "subscriptionId", "clientInfo", "tasks")
META_KEYS = (*(f"io.modelcontextprotocol/{key}" for key in RESERVED), "progressToken", "__proto__")
PARAMS = ("task", "inputResponses", "meta", "method", "__proto__")
VALUES = ("\0\u2028", "[" * 5000, json.loads("[" * 177 + "]" * 177), [jsontext.Number("9" * 4000)])
HALVES = ("\ud83d", '["\\ud83d"]', '["\\uD83D"]')


def guarded(query="a", _meta=None, **params):
    params = {"name": "search_nodes", "_meta": META | (_meta or {}), **params}
    return Call(ANONYMOUS, "tools/call", params, Trace()).guarded({"query": query}, {})


@pytest.mark.parametrize("sdk", SERVERS)
async def test_every_call_is_answered_or_is_not_sent(upstream, tmp_path, sdk):
    store = upstream(command=SERVERS[sdk], env={"MEMORY_FILE_PATH": str(tmp_path / "memory")})
    await store.connection(60)
    child = store.child
    for request in (
        *(guarded(_meta={key: odd}) for key in META_KEYS for odd in ODD),
        *(guarded(**{key: odd}) for key in PARAMS for odd in ODD),
        *map(guarded, VALUES),
        guarded('["\\ud83d\\ude00"]'),
    ):
        assert (await store.deliver(request, 20)).fate is Fate.ANSWERED, request.params

    halves = [*map(guarded, HALVES), guarded(_meta={"\ud83d": 1})]
    if sdk == "typescript":  # It exits on a line of 10 MiB, which these would fill as escapes.
        halves.append(guarded("\ud83d" + "é" * 2_000_000))
    for request in halves:
        delivery = await store.deliver(request, 20)
        if sdk == "typescript":
            assert delivery.fate is Fate.ANSWERED
        else:
            assert delivery.fate is Fate.NOT_SENT and "lone surrogate" in delivery.problem
    assert (await store.deliver(guarded(jsontext.Number("9" * 5000)), 20)).fate is Fate.NOT_SENT
    assert (await store.deliver(guarded(), 20)).result and store.child == child
