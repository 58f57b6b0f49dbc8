"""What each method does, once a request is authenticated and well formed."""

from collections.abc import Mapping
from functools import partial

from msgspec import Struct

from gateway.coherence import admission, refusals
from gateway.coherence.oversight import given
from gateway.coherence.read import in_turn
from gateway.coherence.tools import call_tool, record_unknown_tool
from gateway.front import listing, request_state
from gateway.front.router import Router
from gateway.ledger.rows import NO_STORE
from gateway.policy.access import Principal, Right
from gateway.policy.report import Refusal
from gateway.stores import notes
from gateway.stores.call import Call, in_foreground
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import Notify, Unanswered, UpstreamError
from gateway.wire import eras, headers
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json, member, without
from gateway.wire.messages import RpcError
from gateway.wire.request import Request

IDEMPOTENCY_KEY = "coherence-gateway/idempotencyKey"
IDEMPOTENCY_HEADER = "Idempotency-Key"
AGENT_HEADER = "Coherence-Agent"
CHAT_HEADER = "Coherence-Chat"
EARLIER_HEADER = "Coherence-Earlier"

_LONGEST_NAME = 128
_READS = ("resources/read", "prompts/get", "completion/complete")


class Visit(Struct):
    """One request, and what has been learned about it."""

    request: Request
    principal: Principal
    router: Router
    headers: Mapping[str, str]
    trace: Trace
    notify: Notify | None
    private: bool  # Callers may differ in what they see.
    store: Store | None = None


async def dispatch(visit: Visit) -> Json:
    """The result, in the caller's own era. Raises RpcError or Refusal."""
    request = visit.request
    if not request.legacy:
        try:
            return await _modern(visit)
        except RpcError as error:
            raise eras.error_for_modern_client(error) from None
    if request.method == "initialize":
        discovery = await listing.discover(visit.router, visit.private)
        result = eras.initialize_result(request.params.get("protocolVersion"), discovery)
    elif request.method in eras.SESSION_METHODS:
        return {}  # There is no session to change, and clients take an error here as fatal.
    else:
        meta = eras.meta_from_old_client(member(request.params, "_meta"))
        request.params = {**request.params, "_meta": meta}
        try:
            result = await _modern(visit)
        except RpcError as error:
            raise eras.error_for_old_client(request.method, error) from None
    return eras.result_for_old_client(request.method, result)


async def _modern(visit: Visit) -> Json:
    method, principal = visit.request.method, visit.principal
    if method in mcp.LISTS:
        cursor = visit.request.params.get("cursor") or None
        return await listing.merged_list(visit.router, principal, method, cursor, visit.private)
    if method == "server/discover":
        return await listing.discover(visit.router, visit.private)
    if (
        method in eras.SESSION_METHODS
        or method == mcp.LISTEN
        or method.startswith("notifications/")
    ):
        raise mcp.unknown_method(method)

    store, params = await _route(visit)
    visit.store = store
    call = Call(principal, method, params, visit.trace, visit.notify)
    call.agent = _name_in(visit.headers, AGENT_HEADER)
    call.chat = _name_in(visit.headers, CHAT_HEADER) or None
    call.earlier = visit.headers.get(EARLIER_HEADER, "")
    try:
        async with store.in_use():
            return request_state.seal(store, principal, await _serve(visit, store, call))
    except UpstreamError as error:
        if store.asleep and store.pack and method == "tools/call":
            raise store.unavailable(error) from None
        code = mcp.UNANSWERED if isinstance(error, Unanswered) else mcp.UNAVAILABLE
        raise listing.store_error(store, error, code) from None


async def _serve(visit: Visit, store: Store, call: Call) -> Json:
    if store.settings.per_principal:  # Whoever may have a private store is routed to that.
        await _admit(store, call, "read")
    call.params = request_state.unseal(store, call.principal, call.params)
    if call.method != "tools/call":
        return await _forward(store, call, visit.private)
    _take_idempotency_key(call, visit.headers)
    return await call_tool(store, call, partial(_check_param_headers, visit))


async def _admit(store: Store, call: Call, right: Right) -> None:
    try:
        admission.require(store, call, right)
        await admission.check_rate(store, call, writes=right != "read")
    except Refusal as refusal:
        name = call.params["name"] if call.method == "tools/call" else call.method
        await refusals.record_refusal(store, call, name[:128], refusal)
        raise


async def _route(visit: Visit) -> tuple[Store, Json]:
    """The store, and the parameters with its own name for the tool or prompt."""
    router, method, params = visit.router, visit.request.method, visit.request.params
    if method == "completion/complete":
        ref = member(params, "ref")
        of_prompt = ref.get("type") == "ref/prompt"
        like, field = ("prompts/get", "name") if of_prompt else ("resources/read", "uri")
        if not isinstance(ref.get(field), str):
            raise RpcError(
                mcp.INVALID_PARAMS, "`ref` must have a prompt's name or a resource's uri."
            )
        store, name = await router.find(like, ref[field], also=method)
        return store, {**params, "ref": {**ref, field: name}}
    if method not in mcp.NAME_FIELDS:
        return (await router.find(method, ""))[0], params
    field = mcp.NAME_FIELDS[method]
    try:
        store, name = await router.find(method, params[field])
    except RpcError as error:
        if method == "tools/call" and error.code == mcp.INVALID_PARAMS and router.stores:
            ledger = router.stores[0].ledger
            await record_unknown_tool(ledger, NO_STORE, visit.principal, params[field])
        raise
    return store, params if name == params[field] else {**params, field: name}


def _name_in(given: Mapping[str, str], header: str) -> str:
    name = given.get(header, "")
    if len(name) > _LONGEST_NAME or not name.isprintable():
        message = f"{header} must be at most {_LONGEST_NAME} printable characters."
        raise RpcError(mcp.INVALID_PARAMS, message)
    return name


def _take_idempotency_key(call: Call, given: Mapping[str, str]) -> None:
    meta, key = call.params["_meta"], given.get(IDEMPOTENCY_HEADER) or None
    if (in_body := meta.get(IDEMPOTENCY_KEY)) not in (None, ""):
        if key is not None and key != in_body:
            raise headers.mismatch(IDEMPOTENCY_HEADER, f"differs from _meta[{IDEMPOTENCY_KEY!r}]")
        key = in_body
    if IDEMPOTENCY_KEY in meta:
        call.params = {**call.params, "_meta": without(meta, IDEMPOTENCY_KEY)}
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= 256):
        raise RpcError(mcp.INVALID_PARAMS, "An idempotency key must have 1 to 256 characters.")
    call.idempotency_key = key


def _check_param_headers(visit: Visit, mirrors: headers.Mirrors) -> Mapping[str, str]:
    arguments, given = visit.request.params.get("arguments"), visit.headers
    headers.check_mirrored(given, mirrors, arguments, required=not visit.request.legacy)
    if visit.store and visit.store.pack:
        return {}  # A header that the gateway cannot check might steer a write past its lookups.
    known, prefix = set(map(str.lower, mirrors)), headers.PARAM_PREFIX.lower()
    return {
        name: value
        for name, value in given.items()
        if name.lower().startswith(prefix) and name.lower() not in known and headers.is_plain(value)
    }


async def _forward(store: Store, call: Call, private: bool) -> Json:
    """Any method but a tool call."""
    reads = call.method in _READS
    if store.pack and not reads:
        raise mcp.unknown_method(call.method)
    await _admit(store, call, "read" if reads else "admin")
    if store.pack:
        call.params = in_foreground(call.params)
    if call.method != "resources/read":
        return await store.upstream.call(call.outgoing(), store.timeouts.read)
    result = await in_turn(store, call, call.outgoing())
    given.record_unknown(store, call)
    if store.policy and store.policy.terms.remembered and store.policy.terms.merge:
        store.glimpses.add(notes.reader(call), result)
    if not mcp.is_complete(result):
        return result
    # A cached copy of guarded memory would be a stale read.
    ttl = 0 if store.pack else result.get("ttlMs", 0)
    scope = "private" if private else result.get("cacheScope", "private")
    return {**result, "ttlMs": ttl, "cacheScope": scope}
