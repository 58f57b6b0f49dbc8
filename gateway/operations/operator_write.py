"""An operator's write: it makes one item hold a given content, by the pack's own calls."""

from gateway.coherence.tools import attempt
from gateway.packs.lookup import Address
from gateway.policy import restore_calls
from gateway.policy.origin import Restore
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream.connection import OWN_META
from gateway.wire.messages import result_text

WITHHELD = "The store answered with an error, which only an operator with `content` is shown."

_QUOTED = 500  # characters of the server's refusal


async def write(
    store: Store,
    operator: str,
    address: Address,
    origin: Restore,
    *,
    quotes: bool = True,
    chat: str | None = None,
) -> Report:
    """Make the write, and return its report. Writes that are started together go as a group.

    A server's errors may hold content, so the report has them only with `quotes`. A write that
    is refused is in no journal: the operator is told, and no agent was.
    """
    assert store.policy
    plan = restore_calls.plan(store.policy, operator, address, origin)
    params = {"name": plan.tool.name, "_meta": OWN_META}
    try:
        await store.list_tools()
        call = Call(plan.principal, "tools/call", params, Trace(), chat=chat)
        answer = await attempt(store, store.policy, call, plan)
    except Refusal as refusal:
        report, result = refusal.report, None
        store.meters.count(origin.tool, report)
    else:
        report, result = answer.report, answer.result
    if result and result.get("isError") and quotes:
        report.message = f"The store refused: {result_text(result)[:_QUOTED]}"
    elif report.outcome is Outcome.FAILED and not quotes:
        report.message = WITHHELD
    return report
