"""Asks the host for its roots, for a file server whose entry names no directory.

The directories decide which gateway the window joins, so the relay makes this handshake itself.
"""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from gateway.failure import Failure
from gateway.laptop.relay import offline_replies
from gateway.wire import jsontext
from gateway.wire import messages as mcp
from gateway.wire.jsontext import BadJson, Json, dumps, member
from gateway.wire.messages import RpcError
from gateway.wire.request import Request, id_of

_ID = "coherence-gateway/roots"
_MOST_HELD = 64


class Roots(NamedTuple):
    directories: list[str]
    handshake: Request
    held: list[bytes | None]  # the lines that came meanwhile, and have no answer yet


async def ask(
    lines: AsyncIterator[bytes | None], write: Callable[[bytes], None], otherwise: Failure
) -> Roots:
    """Raises `otherwise` if the host gives no directory."""
    handshake = None
    held: list[bytes | None] = []
    async for line in lines:
        message: Json = {}
        with suppress(BadJson):
            message = parsed if isinstance(parsed := jsontext.loads(line or b""), dict) else {}
        method, params, number = message.get("method"), member(message, "params"), id_of(message)
        if handshake and method == "notifications/initialized":
            write(dumps(mcp.notification("roots/list", {}) | {"id": _ID}))
        elif handshake and method is None and number == _ID:
            if directories := _directories(member(message, "result").get("roots")):
                return Roots(directories, handshake, held)
            break
        elif handshake:
            held.append(line)
            if len(held) > _MOST_HELD:
                break
        elif method == "initialize" and "roots" in member(params, "capabilities"):
            handshake = Request(number, method, params, mcp.LEGACY[0])
            write(dumps(mcp.response(number, offline_replies.handshake(handshake))))
        elif number is not None:
            # A host that tries `server/discover` first goes on to `initialize` after this error.
            write(dumps(mcp.response(number, RpcError(mcp.METHOD_NOT_FOUND, str(otherwise)))))
            if method == "initialize":
                break
    raise otherwise


def _directories(roots: object) -> list[str]:
    found = []
    for root in roots if isinstance(roots, list) else ():
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            address = urlsplit(root["uri"])
            if address.scheme == "file" and os.path.isdir(path := unquote(address.path)):
                found.append(path)
    return found
