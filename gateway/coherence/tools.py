"""`tools/call`: from the tool's name to the guarded read, the guarded write, or a refusal."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from gateway.cel.expression import ExpressionError
from gateway.coherence import admission, refusals, unguarded
from gateway.coherence.oversight import delivery, given, holds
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
from gateway.policy.report import Refusal, Report, invalid, quoted
from gateway.policy.rules import Policy
from gateway.policy.tools.tool import Tool
from gateway.stores.call import Call
from gateway.stores.idempotency import Replay
from gateway.stores.store import Store
from gateway.tasks import off_loop
from gateway.upstream.channel import NotSent
from gateway.wire import headers
from gateway.wire.jsontext import Json, dumps, member, without
from gateway.wire.messages import INVALID_PARAMS, RpcError

# Checks the request's Mcp-Param-* headers, and returns those that the tool does not know.
CheckHeaders = Callable[[headers.Mirrors], Mapping[str, str]]


async def call_tool(store: Store, call: Call, check_headers: CheckHeaders) -> Json:
    """Raises Refusal, once it is on record; RpcError; or, without a pack, UpstreamError."""
    try:
        tool, result = await _call(store, call, check_headers)
    except Refusal as refusal:
        await delivery.add_to_refusal(store, call, refusal)
        raise
    return await delivery.add_to_result(store, call, tool, result)


async def _call(store: Store, call: Call, check_headers: CheckHeaders) -> tuple[Tool, Json]:
    name, plan = call.params["name"], None
    try:
        tool = await _known_tool(store, call)
        unknown_headers = check_headers(tool.mirrors)
        drop_arguments(store, call, tool)
        if not (policy := store.policy):
            return tool, await unguarded.without_pack(store, call, tool, unknown_headers)
        try:
            plan = await plan_call(store, policy, call, tool)
            if plan.rule.kind == "unguarded":  # The pack says that it is no part of the memory.
                policy.authorize(plan)
                return tool, await unguarded.unobserved(store, call, tool)
            await admission.admit(store, policy, call, plan)
            answer = await attempt(store, policy, call, plan)
        except Held as held:
            raise await holds.keep(held) from None
        except Refusal as refusal:
            if not unguarded.passes_unobserved(store, call, tool, refusal.report):
                raise
            given.record_unknown(store, call)
            sending = unguarded.unobserved(store, call, tool)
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
        _describe(call, report, refusal.report.entry)
        raise
    _describe(call, answer.report, answer.report.entry)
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
        await ledger.append(store, Closing(replace(entry, reason=Reason.UNKNOWN_TOOL), "refusals"))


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


def _describe(call: Call, report: Report, entry: str | None) -> None:
    call.trace.describe({"coherence.outcome": report.outcome, "coherence.entry": entry})
