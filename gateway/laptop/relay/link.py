"""Sends a gateway one request over Streamable HTTP, and says what is known if none answers."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from yarl import URL

from gateway.failure import Failure
from gateway.policy.outcome import Outcome
from gateway.upstream.pool import Broken, Pool, Response, Unreachable
from gateway.wire import jsontext, sse
from gateway.wire.jsontext import BadJson, Json, member
from gateway.wire.messages import is_response

TOKEN_VARIABLE = "COHERENCE_TOKEN"

_CONNECT_SECONDS = 10
_LONGEST_REPLY = 256 * 2**20
_ACCEPT = {"Accept": "application/json, text/event-stream"}


class NoAnswer(Exception):
    """The message is a sentence for the model. Unless `unknown`, nothing was acted on."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


@dataclass
class Post:
    body: bytes
    headers: Mapping[str, str]
    id: Any = None
    notify: Callable[[bytes], None] = field(default=lambda _: None)
    sent: bool = False


@dataclass(frozen=True)
class Received:
    raw: bytes  # passed on as it came
    message: Json


class Link:
    """One window's connection to a gateway."""

    def __init__(self, url: URL, name: str, token: str = "", socket: str | None = None) -> None:
        # The gateway tells by this whose request a cancellation means.
        headers = {"User-Agent": f"coherence-gateway/{os.urandom(12).hex()}"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._url, self._name, self._pool = url, name, Pool(url, headers, None, socket)

    @classmethod
    def to(cls, address: str, token: str) -> "Link":
        try:
            url = URL(address)
            usable = url.scheme in ("http", "https") and url.host and url.port
        except ValueError:
            usable = False
        if not usable:
            raise Failure("--url must be the gateway's address, such as https://host:8080/mcp")
        if url.user or url.password:
            raise Failure(f"put the token in the variable {TOKEN_VARIABLE}, not in --url")
        if not re.fullmatch(r"[!-~]*", token := token.strip()):
            raise Failure(f"{TOKEN_VARIABLE} must be the token alone: ASCII, with no spaces")
        url = url.with_path("/mcp", keep_query=True) if url.path == "/" else url
        return cls(url, f"The gateway at {url.with_query(None)}", token)

    async def ask(self, post: Post) -> Received:
        """Raises NoAnswer. Cancelling it hangs up."""
        try:
            with await self._send(post) as response:
                streams = response.header(b"content-type").startswith("text/event-stream")
                read = self._from_stream if streams and response.status == 200 else self._from_body
                return await read(response, post)
        except (Unreachable, Broken, TimeoutError) as error:
            raise self._lost(post, error) from None
        except (BadJson, sse.TooLong):
            problem = f"{self._name} sent a reply that is not MCP, or is too large."
            raise NoAnswer(Outcome.UNKNOWN, problem) from None

    async def tell(self, post: Post) -> None:
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                (await self._send(post)).release()

    async def _send(self, post: Post) -> Response:
        async with asyncio.timeout(_CONNECT_SECONDS) as connecting:

            def leave() -> None:
                post.sent = True
                connecting.reschedule(None)  # How long to wait for an answer is up to the host.

            post.sent = False
            headers = {**post.headers, **_ACCEPT}
            return await self._pool.request("POST", self._url, headers, post.body, leave)

    def _lost(self, post: Post, error: OSError) -> NoAnswer:
        if post.sent:
            return NoAnswer(Outcome.UNKNOWN, f"{self._name} stopped before it had answered.")
        if "TLS" in str(error):
            cause = "the TLS handshake failed; SSL_CERT_FILE can name its authority"
        else:
            cause = "it is down, or the address is wrong"
        return NoAnswer(Outcome.UNAVAILABLE, f"{self._name} could not be reached: {cause}.")

    async def _from_stream(self, response: Response, post: Post) -> Received:
        parser = sse.Parser(_LONGEST_REPLY)
        while chunk := await response.read():
            for event in parser.feed(chunk):
                message = jsontext.loads(event.data)
                if _answers(message, post):
                    return Received(event.data, message)
                if isinstance(message, dict) and "method" in message and "id" not in message:
                    post.notify(event.data)
        raise Broken

    async def _from_body(self, response: Response, post: Post) -> Received:
        body, status, message = bytearray(), response.status, None
        while chunk := await response.read():
            body += chunk
            if len(body) > _LONGEST_REPLY:
                raise BadJson("it is too long")
        with suppress(BadJson):
            message = jsontext.loads(raw := bytes(body))
        if status != 401 and _answers(message, post):
            assert message is not None
            return Received(raw, message)
        said = member(message, "error").get("message")
        raise self._turned_away(status, said if isinstance(said, str) else None)

    def _turned_away(self, status: int, said: str | None) -> NoAnswer:
        problem = f"{self._name} answered HTTP {status}" + (f": {said[:500]}" if said else ".")
        if status == 401:
            advice = f"Ask the user to set {TOKEN_VARIABLE} to a valid token in the host's entry."
            return NoAnswer(Outcome.FORBIDDEN, f"{problem} {advice}")
        if status in (403, 421):
            return NoAnswer(Outcome.FORBIDDEN, problem)
        if status in (400, 413):
            return NoAnswer(Outcome.INVALID, problem)
        if status == 429 or (status == 503 and said):
            return NoAnswer(Outcome.UNAVAILABLE, problem)
        if 300 <= status < 500:
            return NoAnswer(Outcome.UNAVAILABLE, f"{problem} Ask the user to check --url.")
        # A proxy's 502 or 504 says nothing of what the gateway behind it has done.
        return NoAnswer(Outcome.UNKNOWN, f"{problem} It may be down, or --url may be wrong.")


def _answers(message: Any, post: Post) -> bool:
    return isinstance(message, dict) and message.get("id") == post.id and is_response(message)
