"""What every transport does: carry one request, and say truly whether it may have arrived."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy

from msgspec import Struct

from gateway.wire import jsontext
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json, member

Notify = Callable[[Json], None]

# The two ends of a response, in the orders in which serialisers write its members.
_VERSION = rb'"jsonrpc" ?: ?"2\.0"'
_ID = rb'"id" ?: ?(?P<id>\d{1,18})'
_OPENING = re.compile(
    rb'\s*\{ ?(?:(?:%b|%b) ?, ?){0,2}"(?P<kind>result|error)" ?:' % (_VERSION, _ID)
)
_CLOSING = re.compile(rb"(?:, ?(?:%b|%b) ?){1,2}\}\s*$" % (_VERSION, _ID))


class UpstreamError(Exception):
    """The message completes "the store ...", and holds no address and no secret.

    If it is `lasting`, trying again cannot help, and the message gives the next step.
    """

    def __init__(self, message: str | None, *, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting


class NotSent(UpstreamError):
    """The backend did not act on the request, so sending it again is safe."""

    def __init__(self, message: str, status: int = 0, *, lasting: bool = False) -> None:
        super().__init__(message, lasting=lasting)
        self.status = status  # of the HTTP response that turned it away


class Unanswered(UpstreamError):
    """The request may have been sent. Unless it is `over`, it may still take effect."""

    def __init__(self, message: str, *, over: bool = False, lasting: bool = False) -> None:
        super().__init__(message, lasting=lasting)
        self.over = over


class Exchange(Struct):
    id: int
    method: str
    body: bytes
    headers: Mapping[str, str]
    notify: Notify | None
    send_by: float | None
    write: bool = False  # It waits for an answer that is beyond doubt.
    once: bool = False  # It may write, so it is not repeated even if it is turned away.
    sent: bool = False
    status: int = 0

    def leave(self) -> None:
        """The last step before the bytes go out: nothing may be awaited in between."""
        if self.send_by is not None and time.monotonic() >= self.send_by:
            raise NotSent("could not be reached in time")
        self.sent = True

    def failure(self, message: str) -> UpstreamError:
        return Unanswered(message) if self.sent else NotSent(message)


class Channel(ABC):
    """`on_notice` gets the notifications that belong to no request."""

    def __init__(self, most_bytes: int, on_notice: Notify) -> None:
        self._most_bytes = most_bytes
        self._on_notice = on_notice
        self.child: str | None = None  # as `children` names it
        self.lost = asyncio.Event()

    @abstractmethod
    async def request(self, exchange: Exchange) -> Json:
        """The response message. Raises NotSent or Unanswered."""

    @abstractmethod
    def send(self, message: Json) -> "asyncio.Future[object] | None":
        """Send a notification or a response, as best it can. May return its progress."""

    @abstractmethod
    async def close(self) -> None: ...

    def agreed(self, version: str) -> None:  # noqa: B027
        """The handshake of an older revision has settled on `version`."""

    def abandon(self, exchange: Exchange) -> None:
        self.send(mcp.notification(mcp.CANCELLED, {"requestId": exchange.id}))

    def _answer_server(self, request: Json) -> None:
        """Callers share this connection, so there is no one client to put a question to."""
        refusal = mcp.RpcError(
            mcp.METHOD_NOT_FOUND,
            "coherence-gateway cannot pass a server's request to a client; "
            f"that needs a server of MCP {mcp.MODERN}.",
        )
        self.send(mcp.response(request["id"], {} if request["method"] == "ping" else refusal))

    def _too_large(self, *, over: bool = False) -> Unanswered:
        return Unanswered(
            f"sent a reply larger than limits.reply ({self._most_bytes} bytes); "
            "ask for less, or have an operator raise the limit",
            over=over,
            lasting=True,
        )


def unreadable(error: jsontext.BadJson, *, over: bool = False) -> Unanswered:
    return Unanswered(f"sent a reply that cannot be read: {error}", over=over)


def opens_result(head: bytes) -> bool:
    return bool((opening := _OPENING.match(head)) and opening["kind"] == b"result")


def response_to(head: bytes, tail: bytes) -> tuple[int | None, bool]:
    """From the ends of an unreadable message: the id it answers, and if it is a whole result."""
    if not (opening := _OPENING.match(head)):
        return None, False
    closing = _CLOSING.search(tail)
    request_id = opening["id"] or (closing and closing["id"])
    named = b"jsonrpc" in opening[0] + (closing[0] if closing else b"")
    whole = named and opens_result(head) and tail.rstrip().endswith(b"}")
    return int(request_id) if request_id else None, whole


async def decode(raw: bytes) -> Json:
    """Raises BadJson."""
    message = await jsontext.loads_aside(raw)
    if not isinstance(message, dict) or not isinstance(message.get("method", ""), str):
        raise jsontext.BadJson("it is not a JSON-RPC message")
    return message


class SharedChannel(Channel):
    """A transport on which all answers come back in one stream."""

    def __init__(self, most_bytes: int, on_notice: Notify) -> None:
        super().__init__(most_bytes, on_notice)
        self._waiting: dict[object, tuple[Exchange, asyncio.Future[Json | UpstreamError]]] = {}
        self._names_jsonrpc = False  # Then a line that does not is none of its answers.

    @abstractmethod
    async def _transmit(self, exchange: Exchange) -> None: ...

    async def request(self, exchange: Exchange) -> Json:
        if self.lost.is_set():
            raise NotSent("is not connected")
        answer: asyncio.Future[Json | UpstreamError] = asyncio.get_running_loop().create_future()
        self._waiting[exchange.id] = exchange, answer
        try:
            await self._transmit(exchange)
            outcome = await answer
        finally:
            del self._waiting[exchange.id]
        if isinstance(outcome, UpstreamError):
            raise outcome
        return outcome

    async def _receive(self, raw: bytes) -> None:
        try:
            message = await decode(raw)
        except jsontext.BadJson as error:
            self._unreadable(raw[:100], raw[-100:], unreadable(error))
            return
        if "method" not in message:
            self._answered(message)
        elif "id" in message:
            self._answer_server(message)
        else:
            params = member(message, "params")
            owner = member(params, "_meta").get(mcp.SUBSCRIPTION, params.get("progressToken"))
            if message["method"] == mcp.CANCELLED:
                # This is how a server ends a subscription. Otherwise the id is of its own request.
                if (entry := self._waiter(params.get("requestId"))) and (
                    entry[0].method == mcp.LISTEN
                ):
                    self._settle(entry[0].id, Unanswered("ended the subscription"))
            elif owner is None:
                self._on_notice(message)
            elif (entry := self._waiter(owner)) and entry[0].notify:
                entry[0].notify(message)

    def _answered(self, message: Json) -> None:
        if not (entry := self._waiter(message.get("id"))):
            return
        named = message.get("jsonrpc") == "2.0"
        self._names_jsonrpc |= named
        if "result" in message or "error" in message:
            is_answer = named or not self._names_jsonrpc
        else:
            is_answer = named and not entry[0].write
        if is_answer:
            self._settle(entry[0].id, message)

    def _unreadable(self, head: bytes, tail: bytes, error: Unanswered) -> None:
        """Tell its caller at once, if the two ends show a response and whose it is."""
        request_id, error.over = response_to(head, tail)
        if (entry := self._waiter(request_id)) and (error.over or not entry[0].write):
            self._settle(request_id, error)

    def _waiter(
        self, request_id: object
    ) -> "tuple[Exchange, asyncio.Future[Json | UpstreamError]] | None":
        return self._waiting.get(request_id) if type(request_id) is int else None

    def _settle(self, request_id: object, outcome: Json | UpstreamError) -> None:
        if (entry := self._waiter(request_id)) and not entry[1].done():
            entry[1].set_result(outcome)

    def _end(self, error: Unanswered) -> None:
        self.lost.set()
        for request_id in self._waiting:
            self._settle(request_id, copy(error))
