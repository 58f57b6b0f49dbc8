"""Carries one window's messages between its host and a gateway. It holds no policy."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from gateway.laptop.relay import offline_replies
from gateway.laptop.relay.chats import Chats
from gateway.laptop.relay.link import Link, NoAnswer, Post, Received
from gateway.laptop.relay.pipes import LONGEST_LINE
from gateway.policy.outcome import Outcome
from gateway.tasks import Tasks
from gateway.wire import eras, headers, jsontext
from gateway.wire import messages as mcp
from gateway.wire.jsontext import BadJson, Json, dumps, member
from gateway.wire.messages import RpcError
from gateway.wire.request import Request, id_of

log = logging.getLogger(__name__)

HOST_HEADER = "Coherence-Host"  # Only a background gateway, whose callers are one user, heeds it.

_MOST_IN_FLIGHT = 1024
_LAST_ANSWERS_SECONDS = 10
_LONGEST_PAUSE = 10
_HARMLESS = (*offline_replies.HANDSHAKES, *mcp.LISTS, "resources/read", "prompts/get")
_OWN_META = {mcp.VERSION: mcp.MODERN, mcp.CAPABILITIES: {}}


class Relay:
    def __init__(self, link: Link, write: Callable[[bytes], None]) -> None:
        self._link, self._write = link, write
        self._headers: dict[str, str] = {}
        self._chats = Chats()
        self._agreed = mcp.LEGACY[0]  # by `initialize`
        self._mirrors: dict[Any, headers.Mirrors] = {}  # by tool
        self._running: dict[Any, asyncio.Task[object]] = {}  # by request id
        self._calls, self._endless = Tasks(), Tasks()
        self._outage: asyncio.Event | None = None  # since a handshake of our own; set at its end

    def resume(self, handshake: Request, held: list[bytes | None]) -> None:
        """Go on from a handshake that was made without the gateway."""
        self._learn_from(handshake)
        self._begin_outage(handshake)
        for line in held:
            self._take(line)

    async def run(self, lines: AsyncIterator[bytes | None]) -> None:
        try:
            async for line in lines:
                self._take(line)
                await asyncio.sleep(0)
            await self._calls.wait(_LAST_ANSWERS_SECONDS)
        finally:
            await self._endless.finish(0)
            await self._calls.finish(0)

    def _take(self, line: bytes | None) -> None:
        try:
            message = _parsed(line)
        except RpcError as unreadable:
            self._say(mcp.response(None, unreadable))
            return
        method, params, request_id = (
            message.get("method"),
            member(message, "params"),
            id_of(message),
        )
        if method == mcp.CANCELLED:
            if task := self._running.get(id_of({"id": params.get("requestId")})):
                task.cancel()
        elif isinstance(method, str) and request_id is not None and line:
            claimed = member(params, "_meta").get(mcp.VERSION)
            version = claimed if isinstance(claimed, str) else self._agreed
            self._start(Request(request_id, method, params, version), line)
        elif "id" in message and not message.keys() & {"result", "error"}:
            problem = "a request needs a `method`, and an `id` that is a string or an integer"
            error = RpcError(mcp.INVALID_REQUEST, f"Invalid request: {problem}.")
            self._say(mcp.response(request_id, error))
        # Anything else is a reply or a notification, and the gateway has no use for either.

    def _learn_from(self, request: Request) -> None:
        params = request.params
        host = member(params, "clientInfo") or member(member(params, "_meta"), mcp.CLIENT_INFO)
        if isinstance(name := host.get("name"), str):
            self._headers.setdefault(HOST_HEADER, headers.encode(name[:64]))
        if request.method == "initialize" and params.get("protocolVersion") in mcp.LEGACY:
            self._agreed = params["protocolVersion"]

    def _start(self, request: Request, line: bytes) -> None:
        self._learn_from(request)
        if request.method == "ping" and request.legacy:  # A host restarts a server that fails it.
            self._say(mcp.response(request.id, {}))
        elif len(self._running) >= _MOST_IN_FLIGHT:
            problem = NoAnswer(Outcome.BUSY, f"{_MOST_IN_FLIGHT} requests are under way already.")
            self._say(mcp.response(request.id, offline_replies.failure(request, problem)))
        else:
            owner = self._endless if request.method == mcp.LISTEN else self._calls
            task = self._running[request.id] = owner.detach(self._serve(request, line))
            task.add_done_callback(lambda _: self._forget(request.id, task))

    def _forget(self, request_id: Any, task: asyncio.Task[object]) -> None:
        if self._running.get(request_id) is task:
            del self._running[request_id]

    async def _serve(self, request: Request, line: bytes) -> None:
        post = Post(line, self._headers_of(request), request.id, self._write)
        outcome: Json | RpcError
        try:
            if (
                request.method == "tools/call"
                and request.params.get("name") == offline_replies.TOOL
            ):
                await self._ask_for_ourselves("server/discover")
                outcome = offline_replies.recovered(request)
            else:
                answer = await self._exchange(request, post)
                self._chats.note(answer.message)
                return self._write(answer.raw)
        except NoAnswer as problem:
            outcome = await self._instead(request, problem)
        except asyncio.CancelledError:
            if request.legacy and post.sent:  # For a modern one, hanging up has said it.
                body = dumps(mcp.notification(mcp.CANCELLED, {"requestId": request.id}))
                told = self._headers | {headers.VERSION_HEADER: self._agreed}
                await self._link.tell(Post(body, told))
            raise
        return self._say(mcp.response(request.id, outcome))

    def _headers_of(self, request: Request) -> dict[str, str]:
        given = self._headers | {headers.VERSION_HEADER: headers.encode(request.version)}
        given |= headers.routing(request.method, request.params)
        if request.method == "tools/call":
            mirrors = self._mirrors.get(given.get(headers.NAME_HEADER), {})
            given |= headers.mirrored(mirrors, request.params.get("arguments"))
            given |= self._chats.headers(request)
        return given

    async def _exchange(self, request: Request, post: Post) -> Received:
        try:
            answer = await self._ask(post)
        except NoAnswer as problem:
            if problem.outcome is not Outcome.UNKNOWN or request.method not in _HARMLESS:
                raise
            answer = await self._ask(post)
        code = member(answer.message, "error").get("code")
        if code == mcp.HEADER_MISMATCH and request.method == "tools/call":
            # Nothing was done: the tool's schema wants some arguments as HTTP headers too.
            await self._learn_mirrors()
            if (corrected := self._headers_of(request)) != post.headers:
                post.headers = corrected
                return await self._ask(post)
        return answer

    async def _ask(self, post: Post) -> Received:
        answer = await self._link.ask(post)
        if self._outage:
            self._outage.set()
            self._outage = None
        return answer

    async def _ask_for_ourselves(self, method: str, **params: Any) -> Json:
        request = Request(os.urandom(8).hex(), method, {**params, "_meta": _OWN_META}, mcp.MODERN)
        body = dumps(mcp.notification(method, request.params) | {"id": request.id})
        answer = await self._ask(Post(body, self._headers_of(request), request.id))
        return member(answer.message, "result")

    async def _learn_mirrors(self) -> None:
        page = await self._ask_for_ourselves("tools/list")
        while True:
            for tool in page.get("tools", ()):  # The gateway lists none with invalid annotations.
                schema = member(tool, "inputSchema")
                self._mirrors[headers.encode(tool["name"])] = headers.mirrors(schema)
            if "nextCursor" not in page:
                return
            page = await self._ask_for_ourselves("tools/list", cursor=page["nextCursor"])

    async def _instead(self, request: Request, problem: NoAnswer) -> Json | RpcError:
        if request.method in offline_replies.HANDSHAKES and problem.outcome is not Outcome.INVALID:
            log.error("%s", problem)
            self._begin_outage(request)
            return offline_replies.handshake(request)
        if self._outage and request.method == "tools/list":
            return offline_replies.tools(request, problem)
        if self._outage and request.method == mcp.LISTEN:
            wanted = member(request.params, "notifications").get("toolsListChanged")
            granted = {"toolsListChanged": True} if wanted else {}
            self._say(
                offline_replies.of_subscription(request, mcp.ACKNOWLEDGED, notifications=granted)
            )
            await self._outage.wait()
            if wanted:
                self._say(offline_replies.of_subscription(request, mcp.TOOLS_CHANGED))
            return offline_replies.ended(request)
        if self._outage and request.legacy and request.method in eras.SESSION_METHODS:
            return {}
        return offline_replies.failure(request, problem)

    def _begin_outage(self, handshake: Request) -> None:
        if not self._outage:
            self._outage = asyncio.Event()
            self._endless.detach(self._await_gateway(self._outage))
        if handshake.legacy:
            self._endless.detach(self._announce(self._outage))

    async def _await_gateway(self, over: asyncio.Event) -> None:
        pause = 0.25
        while not over.is_set():
            await asyncio.sleep(pause := min(pause * 1.5, _LONGEST_PAUSE))
            with suppress(NoAnswer):
                await self._ask_for_ourselves("server/discover")

    async def _announce(self, over: asyncio.Event) -> None:
        await over.wait()
        self._say(mcp.notification(mcp.TOOLS_CHANGED, {}))

    def _say(self, message: Json) -> None:
        self._write(dumps(message))


def _parsed(line: bytes | None) -> Json:
    if line is None:
        limit = LONGEST_LINE >> 20
        raise RpcError(mcp.INVALID_REQUEST, f"The line is longer than {limit} MiB; split the call.")
    try:
        message = jsontext.loads(line)
    except BadJson as error:
        raise RpcError(mcp.PARSE_ERROR, f"Parse error: {error}. Send JSON in UTF-8.") from None
    if not isinstance(message, dict):
        raise RpcError(mcp.INVALID_REQUEST, "Invalid request: send one object on each line.")
    return message
