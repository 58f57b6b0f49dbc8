"""A client that sends exactly what a test tells it to, and shares no code with the gateway."""

import json
from dataclasses import dataclass
from itertools import count

MODERN = "2026-07-28"
REPORT = "coherence-gateway/report"
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


@dataclass
class Reply:
    status: int
    headers: dict
    raw: bytes
    messages: list

    @property
    def result(self):
        assert "result" in self.messages[-1], self.messages[-1]
        return self.messages[-1]["result"]

    @property
    def error(self):
        assert "error" in self.messages[-1], self.messages[-1]
        return self.messages[-1]["error"]

    @property
    def notifications(self):
        return self.messages[:-1]

    @property
    def report(self):
        return self.result["_meta"][REPORT]

    @property
    def outcome(self):
        return self.report["outcome"]

    @property
    def revision(self):
        return self.report["items"][0]["revision"]

    @property
    def data(self):
        return self.result["structuredContent"]

    @property
    def text(self):
        return "\n".join(block["text"] for block in self.result["content"])


class Agent:
    """`version` other than 2026-07-28 makes it an old client. A header set to None is left out."""

    def __init__(self, http, url, token=None, version=MODERN):
        self.http, self.url, self.token, self.version = http, url, token, version
        self._ids = count(1)

    def compose(self, method, params=None, *, meta=None, headers=None, id=None):
        params = dict(params or {})
        sent = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "Authorization": self.token and f"Bearer {self.token}",
            "MCP-Protocol-Version": self.version,
        }
        if self.version == MODERN:
            meta = META | (meta or {})
            sent |= {"Mcp-Method": method, "Mcp-Name": params.get("name", params.get("uri"))}
        if meta:
            params["_meta"] = meta
        message = {
            "jsonrpc": "2.0",
            "id": id or next(self._ids),
            "method": method,
            "params": params,
        }
        return message, {k: v for k, v in (sent | (headers or {})).items() if v is not None}

    async def post(self, body, headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        async with self.http.post(self.url, data=data, headers=headers) as response:
            raw = await response.read()
        if response.content_type == "text/event-stream":
            texts = [line[5:] for line in raw.splitlines() if line.startswith(b"data:")]
        else:
            texts = [raw] if response.content_type == "application/json" else []
        return Reply(response.status, response.headers, raw, [json.loads(each) for each in texts])

    async def request(self, method, params=None, **options):
        return await self.post(*self.compose(method, params, **options))

    async def stream(self, method, params=None, **options):
        """Each message of a streamed answer, as it arrives."""
        message, headers = self.compose(method, params, **options)
        async with self.http.post(self.url, json=message, headers=headers) as response:
            async for line in response.content:
                if line.startswith((b"data:", b"{")):
                    yield json.loads(line.removeprefix(b"data:"))

    async def call(self, tool, /, *, _meta=None, _headers=None, **arguments):
        params = {"name": tool, "arguments": arguments}
        return await self.request("tools/call", params, meta=_meta, headers=_headers)

    async def tools(self):
        return {tool["name"]: tool for tool in (await self.request("tools/list")).result["tools"]}
