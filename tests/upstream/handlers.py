"""Ways for the test backend to answer, beyond one JSON result."""

import asyncio
import json

from aiohttp import web

from gateway.wire.messages import RpcError, unknown_method
from tests.support.backend import result

OK = result({"ok": True})


def event(**message):
    return b"data: " + json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n\n"


def answer(seen, outcome=OK):
    return event(id=seen.message["id"], result=outcome)


def progress(seen):
    params = {"progressToken": seen.params["_meta"]["progressToken"], "progress": 1}
    return event(method="notifications/progress", params=params)


def streaming(*steps):
    """Each step is bytes, a function of the request that gives bytes, or an Event to wait for."""

    async def handle(seen):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(seen.http)
        for step in steps:
            if isinstance(step, asyncio.Event):
                await step.wait()
            else:
                await response.write(step(seen) if callable(step) else step)
        return response

    return handle


async def hang(seen):
    await asyncio.Event().wait()


def verbatim(text):
    """Answers with a result that is spelled exactly so."""

    def handle(seen):
        body = f'{{"jsonrpc":"2.0","id":{seen.message["id"]},"result":{text}}}'
        return web.Response(text=body, content_type="application/json")

    return handle


def offer(backend, *, ttl=60_000, more=None, **lists):
    """Gives the backend prompts, resources or resourceTemplates, which answer with its port."""
    hints = {"ttlMs": ttl, "cacheScope": "public"}
    capabilities = {"tools": {}} | {kind: {} for kind in lists if kind != "resourceTemplates"}
    hello = {"supportedVersions": ["2026-07-28"], "capabilities": capabilities} | hints
    backend.always["server/discover"] = lambda _: hello | (more or {})
    for field, entries in lists.items():
        method = "resources/templates/list" if field == "resourceTemplates" else f"{field}/list"
        backend.always[method] = lambda _, found={field: entries}: found | hints
    for method in ("resources/read", "prompts/get", "completion/complete"):
        backend.always[method] = lambda _: {"port": backend.port} | hints


class Sessions:
    """Makes the backend one of 2025-11-25, which turns an unknown session away with `status`."""

    def __init__(self, backend, status=404):
        self.known, self.opened = set(), 0
        backend.always["server/discover"] = lambda seen: unknown_method("server/discover")
        backend.always["initialize"] = self._open
        for name in ("ping", "tools/list", *(tool["name"] for tool in backend.tools)):
            backend.always[name] = self._check
        self._status = status

    def _open(self, seen):
        self.opened += 1
        self.known.add(session := f"session-{self.opened}")
        hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {}}
        body = {"jsonrpc": "2.0", "id": seen.message["id"], "result": hello}
        return web.json_response(body, headers={"Mcp-Session-Id": session})

    def _check(self, seen):
        if seen.headers.get("Mcp-Session-Id") not in self.known:
            return anonymous_error(RpcError(-32000, "No valid session", status=self._status))
        return None


def anonymous_error(error):
    return web.json_response(
        {"jsonrpc": "2.0", "id": None, "error": error.body}, status=error.status
    )
