"""`tools/call`: from the tool's name to the guarded read, the guarded write, or a refusal."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from gateway.cel.expression import ExpressionError
from gateway.coherence import admission, refusals
from gateway.coherence.oversight import given, holds
from gateway.coherence.oversight.review import Held
from gateway.coherence.read import guarded_read
from gateway.coherence.reply import Answer, reply_to, reply_unobserved
from gateway.coherence.write.request import Write
from gateway.coherence.write.write import guarded_write
from gateway.ledger.base import Closing, Ledger, LedgerDown, new_id
from gateway.ledger.rows import Entry
from gateway.policy.access import Principal
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import Plan
from gateway.policy.report import Refusal, Report, invalid, quoted, with_notices
from gateway.policy.rules import Policy
from gateway.policy.tools.tool import Tool
from gateway.stores.call import Call
from gateway.stores.idempotency import Replay
from gateway.stores.store import Store
from gateway.tasks import off_loop
from gateway.upstream.channel import NotSent
from gateway.upstream.connection import Outgoing
from gateway.wire import headers
from gateway.wire.jsontext import Json, dumps, member, without
from gateway.wire.messages import INVALID_PARAMS, RpcError, is_complete

# Checks the request's Mcp-Param-* headers, and returns those that the tool does not know.
CheckHeaders = Callable[[headers.Mirrors], Mapping[str, str]]


async def call_tool(store: Store, call: Call, check_headers: CheckHeaders) -> Json:
    """Raises Refusal, once it is on record; RpcError; or, without a pack, UpstreamError."""
    try:
        tool, result = await _call(store, call, check_headers)
    except Refusal as refusal:
        # A request for more scopes is answered by the host, and the model never sees it.
        if not refusal.scopes and store.serves(call.principal):
            refusal.report.notices = await _notices(store, call) or None
        raise
    # A notice waits for a reply in which every host shows it, unless no schema may be changed.
    fits = is_complete(result) and (tool.takes_report or store.settings.mode == "observe")
    if fits and (told := await _notices(store, call)):
        return with_notices(result, told, tool.report_field if tool.takes_report else None)
    return result


async def _notices(store: Store, call: Call) -> list[str]:
    if not store.settings.has_notices or store.ledger_problem:
        return []
    told = await store.mailbox.take(call.principal.name, call.agent)
    if told:
        store.meters.notices.inc(len(told))
    return told


async def _call(store: Store, call: Call, check_headers: CheckHeaders) -> tuple[Tool, Json]:
    name, plan = call.params["name"], None
    try:
        tool = await _known_tool(store, call)
        unknown_headers = check_headers(tool.mirrors)
        drop_arguments(store, call, tool)
        if not (policy := store.policy):
            return tool, await _plain(store, call, tool, unknown_headers)
        try:
            plan = await plan_call(store, policy, call, tool)
            if plan.rule.kind == "unguarded":  # The pack says that it is no part of the memory.
                policy.authorize(plan)
                return tool, await _unobserved(store, call, tool)
            await admission.admit(store, policy, call, plan)
            answer = await attempt(store, policy, call, plan)
        except Held as held:
            raise await holds.keep(held) from None
        except Refusal as refusal:
            if not passes_unobserved(store, call, tool, refusal.report):
                raise
            given.record_unknown(store, call)
            sending = _unobserved(store, call, tool)
            return tool, await reply_unobserved(policy, call.principal, tool, sending)
    except Refusal as refusal:
        report = refusal.report
        # The keys of a write that broke a content rule may hold what the rule matched.
        keys = plan.targets if plan and report.reason is not Reason.CONTENT else ()
        if report.outcome is not Outcome.HELD:  # A hold has its entry already.
            await refusals.record_refusal(store, call, name[:128], refusal, keys)
        given.record(store, call, report)
        if not plan or plan.rule.is_guarded_write:
            store.meters.count(name, report)
        _describe(call, report)
        raise
    _describe(call, answer.report)
    given.record(store, call, answer.report, answer.result)
    return tool, reply_to(policy, call.principal, tool, answer)


async def _known_tool(store: Store, call: Call) -> Tool:
    try:
        return await find_tool(store, call)
    except RpcError:
        await record_unknown_tool(store.ledger, store.name, call.principal, call.params["name"])
        raise


async def record_unknown_tool(ledger: Ledger, store: str, caller: Principal, name: str) -> None:
    """Its caller gets the protocol's error. The entry shows operators that it was turned away."""
    entry = Entry(new_id(), store, caller.name, name[:128], Outcome.INVALID, [])
    with suppress(LedgerDown):
        await ledger.append(store, Closing(entry._replace(reason=Reason.UNKNOWN_TOOL), "refusals"))


async def attempt(store: Store, policy: Policy, call: Call, plan: Plan) -> Answer:
    """Raises Refusal if nothing was sent."""
    if plan.rule.kind == "read":
        return await guarded_read(store, policy, call, plan)
    try:
        return await guarded_write(Write.of(store, policy, call, plan))
    except ExpressionError as error:
        raise undecidable(store, error) from None
    except Replay as replay:
        return Answer(replay.report)
    except LedgerDown as error:
        raise Refusal(Report(Outcome.UNAVAILABLE, f"The gateway's ledger {error}.")) from None


async def find_tool(store: Store, call: Call) -> Tool:
    name = call.params["name"]
    admission.check_suspension(store, call.principal)
    if not store.pack:
        admission.require(store, call, "admin")
    try:
        listed = await store.list_tools()
        if name not in listed and name not in store.toolbox.offered:
            listed = await store.list_tools(trusted=1)
    except Refusal as refusal:
        if not store.pack and refusal.__cause__ and not isinstance(refusal.__cause__, RpcError):
            raise NotSent(str(refusal.__cause__)) from None
        raise
    toolbox = store.toolbox
    if tool := toolbox.offered.get(name):
        call.trace.name_tool(name)
        return tool
    if name in listed:
        why = toolbox.withheld.get(name, "the store's pack does not name it")
        message = f"The tool {quoted(name)} is not offered: {why}."
        raise Refusal(Report(Outcome.FORBIDDEN, message), reason=Reason.NOT_OFFERED)
    if store.pack or store.pins is not None:
        raise RpcError(INVALID_PARAMS, f"Unknown tool: {quoted(name[:128])}; see tools/list.")
    return Tool({"name": name}, (), explicit=False)  # A server need not list all that it has.


def drop_arguments(store: Store, call: Call, tool: Tool) -> None:
    """Before anything sees them: a host's own argument may differ between two tries of a call."""
    if (dropped := store.settings.drop_arguments) and (sent := member(call.params, "arguments")):
        declared = member(member(tool.definition, "inputSchema"), "properties")
        arguments = without(sent, *(name for name in dropped if name not in declared))
        call.params = {**call.params, "arguments": arguments}


async def plan_call(store: Store, policy: Policy, call: Call, tool: Tool) -> Plan:
    arguments = call.params.get("arguments")
    size = len(dumps(sent := {} if arguments is None else arguments))
    try:
        return await off_loop(size, policy.plan, call.principal, tool, sent, size)
    except ExpressionError as error:
        raise undecidable(store, error) from None


def undecidable(store: Store, error: ExpressionError) -> Refusal:
    store.log_failure(error)
    return invalid(f"On these arguments {error}.")


def passes_unobserved(store: Store, call: Call, tool: Tool, report: Report) -> bool:
    """Whether observe mode sends on a call that it could not observe."""
    if not store.policy or store.policy.terms.enforced or call.idempotency_key is not None:
        return False
    if report.outcome in (Outcome.FORBIDDEN, Outcome.RATE_LIMITED):
        return False
    if tool.writes and store.settings.rate_limits.count_items:  # Its items could not be counted.
        return False
    return store.policy.may_make_any_call(call.principal, tool)


def _describe(call: Call, report: Report) -> None:
    call.trace.describe({"coherence.outcome": report.outcome, "coherence.entry": report.entry})


async def _plain(store: Store, call: Call, tool: Tool, unknown: Mapping[str, str]) -> Json:
    arguments = call.params.get("arguments")
    if call.idempotency_key is not None:
        raise invalid(
            f"The store {store.name} has no pack, so it cannot honour an idempotency key."
        )
    await admission.check_rate(store, call, writes=True)
    await admission.check_content(store, call, arguments)
    request = call.outgoing({**unknown, **headers.mirrored(tool.mirrors, arguments)})
    return await _unguarded(store, call, request, max(store.timeouts.read, store.timeouts.write))


async def _unobserved(store: Store, call: Call, tool: Tool) -> Json:
    arguments = without(member(call.params, "arguments"), tool.if_match)
    await admission.check_rate(store, call, writes=tool.writes)
    if tool.writes:
        await admission.check_content(store, call, arguments)
    request = call.guarded(arguments, headers.mirrored(tool.mirrors, arguments))
    try:
        return await _unguarded(store, call, request, store.timeouts.write)
    except NotSent as error:
        raise store.unavailable(error) from None


async def _unguarded(store: Store, call: Call, request: Outgoing, seconds: float) -> Json:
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
