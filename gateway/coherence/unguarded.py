"""The tool calls that go straight to the server, with no lock, lookup or journal entry."""

from collections.abc import Mapping
from contextlib import suppress

from gateway.coherence import admission
from gateway.ledger.base import LedgerDown, new_id
from gateway.policy.outcome import Outcome
from gateway.policy.report import Report, invalid
from gateway.policy.tools.tool import Tool
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.upstream.channel import NotSent
from gateway.upstream.connection import Outgoing
from gateway.wire import headers
from gateway.wire.jsontext import Json, member, without


def passes_unobserved(store: Store, call: Call, tool: Tool, report: Report) -> bool:
    """Whether observe mode sends on a call that it could not observe."""
    if not store.policy or store.policy.terms.enforced or call.idempotency_key is not None:
        return False
    if report.outcome in (Outcome.FORBIDDEN, Outcome.RATE_LIMITED):
        return False
    if tool.writes and store.settings.rate_limits.count_items:  # Its items could not be counted.
        return False
    return store.policy.may_make_any_call(call.principal, tool)


async def without_pack(store: Store, call: Call, tool: Tool, unknown: Mapping[str, str]) -> Json:
    """`unknown` has the Mcp-Param-* headers that the tool does not know."""
    arguments = call.params.get("arguments")
    if call.idempotency_key is not None:
        raise invalid(
            f"The store {store.name} has no pack, so it cannot honour an idempotency key."
        )
    await admission.check_rate(store, call, writes=True)
    await admission.check_content(store, call, arguments)
    request = call.outgoing({**unknown, **headers.mirrored(tool.mirrors, arguments)})
    return await _send(store, call, request, max(store.timeouts.read, store.timeouts.write))


async def unobserved(store: Store, call: Call, tool: Tool) -> Json:
    """Send a call that the pack passes on, or that observe mode cannot observe."""
    arguments = without(member(call.params, "arguments"), tool.if_match)
    await admission.check_rate(store, call, writes=tool.writes)
    if tool.writes:
        await admission.check_content(store, call, arguments)
    request = call.guarded(arguments, headers.mirrored(tool.mirrors, arguments))
    try:
        return await _send(store, call, request, store.timeouts.write)
    except NotSent as error:
        raise store.unavailable(error) from None


async def _send(store: Store, call: Call, request: Outgoing, seconds: float) -> Json:
    """It may write, and has no Begin in which a suspension would show."""
    request.may_write = True
    with suppress(LedgerDown):
        if not store.ledger_problem and call.principal.name in await store.ledger.suspended():
            raise admission.suspended(call.principal)
    await store.gate.enter(write := new_id(), store.timeouts.lock)
    try:
        return await store.upstream.call(request, seconds)
    finally:
        store.gate.leave(write)
