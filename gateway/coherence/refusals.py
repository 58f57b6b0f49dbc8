"""The journal entry of a call that was refused."""

import logging
from collections.abc import Iterable

from gateway.coherence import attempts
from gateway.ledger.base import Closing, Lane, LedgerDown, new_id
from gateway.ledger.rows import Entry
from gateway.policy.discretion import without_content
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.stores.call import Call
from gateway.stores.store import Store

log = logging.getLogger(__name__)

_MOST_RIVALS = 8


def rivals(report: Report | None) -> list[str] | None:
    if not report or report.outcome is not Outcome.CONFLICT:
        return None
    return sorted({i["lastWriter"] for i in report.items[:_MOST_RIVALS] if "lastWriter" in i})


async def record_refusal(
    store: Store, call: Call, tool: str, refusal: Refusal, keys: Iterable[str] = ()
) -> None:
    """Give the report its `entry`, unless the ledger is down: nothing was sent, so it can be.

    The journal has all that the report said. The caller is left with what it may hear.
    """
    report = refusal.report
    entry = Entry(
        *(new_id(), store.name, call.principal.name, tool, report.outcome),
        list(refusal.keys or keys),
        trace_id=call.trace.id,
        reason=refusal.reason,
        convergent=report.convergent,
        rivals=rivals(report),
        chat=call.chat,
    )
    if not store.access.holds(call.principal, "read"):
        refusal.report = report = without_content(report)
    lane: Lane = "conflicts" if report.outcome is Outcome.CONFLICT else "refusals"
    if report.outcome is Outcome.FORBIDDEN:
        store.meters.forbidden.inc()
    closing = Closing(entry, lane)
    if lane == "conflicts":
        await attempts.keep_with(closing, store, call, keys)
    try:
        await store.ledger.append(store.name, closing)
        report.entry = entry.id
    except LedgerDown:
        log.debug("store %s: a refusal (%s) is not on record", store.name, report.outcome)
