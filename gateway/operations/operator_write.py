"""An operator's write: it makes one item hold a given content, by the pack's own calls."""

from collections.abc import Callable, Sequence
from typing import Any

from gateway.coherence.tools import attempt
from gateway.packs.lookup import Address
from gateway.policy import restore_calls
from gateway.policy.origin import Restore
from gateway.policy.report import Refusal, Report
from gateway.policy.snapshot import Item
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream.connection import OWN_META
from gateway.wire.messages import result_text

_QUOTED = 500  # characters of the server's refusal


async def restore(
    store: Store,
    operator: str,
    address: Address,
    goal: Callable[[Item], Any],
    reverts: Sequence[str],
) -> Report:
    """`goal` is called under the lock, perhaps on another thread, with the item as it is.

    It returns the content wanted, None for an absent item, or raises Collision. A write that
    is refused is in no journal: the operator is told, and no agent was.
    """
    assert store.policy
    plan = restore_calls.plan(store.policy, operator, address, Restore(goal, list(reverts)))
    params = {"name": plan.tool.name, "_meta": OWN_META}
    try:
        await store.list_tools()
        call = Call(plan.principal, "tools/call", params, Trace())
        report, result, _ = await attempt(store, store.policy, call, plan)
    except Refusal as refusal:
        return refusal.report
    if result and result.get("isError"):
        report.message = f"The store refused: {result_text(result)[:_QUOTED]}"
    return report
