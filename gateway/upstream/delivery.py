"""What became of a write: the only thing that says whether it can still land."""

import re
from enum import Enum

from msgspec import Struct

from gateway.upstream.channel import Unanswered, UpstreamError
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError

# A closed connection and a timeout in the official SDKs; 408 is the timeout of Python's 1.x.
_GAVE_UP_CODES = (-32000, -32001, 408)
# Some servers use -32000 too: for a tool that has raised, and for a hop of their own that is lost.
_TOOL_RAISED = "Internal tool error"

# The same failures, once a bridge has caught them and passed on only their text. The whole text
# must match: a server's own errors quote their caller, who could otherwise stall the store.
_WRAPPERS = (
    r"MCP error -?\d+",
    r"(?:Mcp|MCP|Sdk|Type)?Error",
    r"Internal(?: server)? error",
    r"Error (?:calling|executing) tool \S+",
    r"Client failed to connect",
)
_CAUSES = (
    r"(?:MCP error (?:-3200[01]|408)|mcp-remote): .*",
    # TypeScript
    r"Request timed out|Maximum total timeout exceeded|Connection closed|Request was cancelled",
    r"fetch failed|terminated|socket hang up",
    r"(?:Streamable HTTP error: )?Error POSTing to endpoint.*",
    # Python
    r"Request '[\w/]+' timed out|Timed out (?:while|after \S+) waiting for .*",
    r"(?:SSE stream (?:ended|failed)|HTTP request failed: ).*|Server returned an error response",
    # FastMCP
    r"Upstream request timed out, please retry|Tool \S+ execution timed out after \S+",
    r"HTTP request timed out \(\w+\)|Server disconnected without sending a response",
)
_GAVE_UP = re.compile(
    rf"(?:(?:{'|'.join(_WRAPPERS)}): ){{0,6}}(?:{'|'.join(_CAUSES)})\.?", re.DOTALL
)
STOPPED_WAITING = "stopped waiting for the write, which may still be running behind it"


class Fate(Enum):
    NOT_SENT = "not sent"
    ANSWERED = "answered"
    ENDED = "ended"  # no usable answer, but proof that the write can no longer land
    IN_DOUBT = "in doubt"


class Delivery(Struct, frozen=True):
    """An answered write has `result` or `error`. Any other has `problem`."""

    fate: Fate
    result: Json | None = None
    error: RpcError | None = None
    problem: str = ""  # completes "The store X ..."
    lasting: bool = False  # as in UpstreamError

    @classmethod
    def of(cls, outcome: Json | RpcError | UpstreamError) -> "Delivery":
        if isinstance(outcome, UpstreamError):
            fate = Fate.NOT_SENT
            if isinstance(outcome, Unanswered):
                fate = Fate.ENDED if outcome.over else Fate.IN_DOUBT
            return cls(fate, problem=str(outcome), lasting=outcome.lasting)
        if isinstance(outcome, RpcError):
            if gave_up(outcome.body):
                return cls(Fate.IN_DOUBT, problem=STOPPED_WAITING)
            return cls(Fate.ANSWERED, error=outcome)
        if outcome["resultType"] not in ("complete", "input_required") or "task" in outcome:
            return cls(Fate.IN_DOUBT, problem="made a background task of the write")
        if outcome.get("isError") and gave_up({"message": mcp.result_text(outcome)}):
            return cls(Fate.IN_DOUBT, problem=STOPPED_WAITING)
        return cls(Fate.ANSWERED, result=outcome)


def gave_up(error: Json) -> bool:
    """Whether a JSON-RPC error says only that somebody stopped waiting."""
    text = str(error.get("message", "")).strip()
    by_code = error.get("code") in _GAVE_UP_CODES and text != _TOOL_RAISED
    return by_code or bool(_GAVE_UP.fullmatch(text))
