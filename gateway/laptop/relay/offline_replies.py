"""What the relay says when the gateway says nothing.

A host drops a server whose handshake fails, and its model never hears why. So the relay makes
the handshake itself, and lists one tool that explains, until the gateway answers.
"""

import gateway
from gateway.laptop.relay.link import NoAnswer
from gateway.policy.outcome import Outcome
from gateway.policy.report import Report
from gateway.wire import eras
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError
from gateway.wire.request import Request

HANDSHAKES = ("initialize", "server/discover")
TOOL = "why_memory_is_unavailable"

_UNCACHED = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
_IN_DOUBT = (
    "If this call was a write, it may or may not have happened. "
    "Do not simply repeat it: read the item first."
)
_CODES = {Outcome.UNKNOWN: mcp.UNANSWERED, Outcome.FORBIDDEN: mcp.FORBIDDEN}


def handshake(request: Request) -> Json:
    identity = {"name": "coherence-gateway", "version": gateway.__version__}
    capabilities = {"tools": {"listChanged": True}}
    discovery = {"capabilities": capabilities, "_meta": {mcp.SERVER_INFO: identity}}
    if request.method == "initialize":
        agreed = eras.initialize_result(request.params.get("protocolVersion"), discovery)
        return agreed | {"capabilities": capabilities}
    return discovery | {"supportedVersions": list(mcp.VERSIONS)} | _UNCACHED


def tools(request: Request, problem: NoAnswer) -> Json:
    about = f"The memory's tools are missing for now, and come back by themselves. {problem}"
    tool = {"name": TOOL, "description": about, "inputSchema": {"type": "object", "properties": {}}}
    return _in_its_era(request, {"tools": [tool]} | _UNCACHED)


def recovered(request: Request) -> Json:
    text = "The gateway answers again. If its tools do not show, ask the user to reconnect it."
    result = {"resultType": "complete", "content": [{"type": "text", "text": text}]}
    return _in_its_era(request, result)


def failure(request: Request, problem: NoAnswer) -> Json | RpcError:
    """A tool's error is a result, since hosts show the model no other kind."""
    if request.method == mcp.LISTEN and problem.outcome is Outcome.UNKNOWN:
        return ended(request)
    if request.method != "tools/call":
        return RpcError(_CODES.get(problem.outcome, mcp.UNAVAILABLE), str(problem))
    advice = _IN_DOUBT if problem.outcome is Outcome.UNKNOWN else None
    return _in_its_era(request, Report(problem.outcome, str(problem), advice=advice).attach())


def of_subscription(request: Request, method: str, **params: Json) -> Json:
    return mcp.notification(method, {**params, "_meta": {mcp.SUBSCRIPTION: request.id}})


def ended(subscription: Request) -> Json:
    """Tells the client to listen again."""
    return {"resultType": "complete", "_meta": {mcp.SUBSCRIPTION: subscription.id}}


def _in_its_era(request: Request, result: Json) -> Json:
    return eras.result_for_old_client(request.method, result) if request.legacy else result
