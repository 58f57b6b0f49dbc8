"""Journal entries. Their fields are public: `journal` and the admin API give them as they are."""

import logging
from collections.abc import Iterable
from itertools import islice

from gateway.coherence.call import Call
from gateway.coherence.store import Store
from gateway.ledger.base import Closing, LedgerDown, new_id
from gateway.policy.decision import Item
from gateway.policy.report import Report
from gateway.wire.jsontext import Json

log = logging.getLogger(__name__)

# A refusal costs its caller nothing, so what one can store is small.
_REFUSED_KEYS, _REFUSED_LENGTH = 8, 256


def entry(
    entry_id: str, store: Store, call: Call, tool: str, outcome: str, keys: Iterable[str]
) -> Json:
    fields = {
        "id": entry_id,
        "store": store.name,
        "principal": call.principal.name,
        "tool": tool,
        "outcome": outcome,
        "keys": list(keys),
    }
    return fields | {"traceId": call.trace.id} if call.trace.id else fields


def revisions(items: Iterable[Item]) -> Json:
    """Null stands for an absent item. One whose state is not known is left out."""
    return {
        item.key: None if item.gone else item.revision
        for item in items
        if item.gone or item.revision
    }


def conflict_fields(report: Report) -> Json:
    rivals = {item["lastWriter"] for item in report.items[:_REFUSED_KEYS] if "lastWriter" in item}
    return {"reason": report.reason, "convergent": report.convergent, "rivals": sorted(rivals)}


def count(store: Store, call: Call, tool: str, report: Report) -> None:
    store.meters.write(tool, report.outcome)
    if report.outcome == "conflict" and report.reason:
        store.meters.conflict(tool, report.reason, bool(report.convergent))
    call.trace.describe({"coherence.outcome": report.outcome, "coherence.entry": report.entry})


async def record_refusal(
    store: Store, call: Call, tool: str, report: Report, keys: Iterable[str] = ()
) -> None:
    """Give the report its `entry`, unless the ledger is down: nothing was sent, so it can be."""
    named = [item["key"] for item in report.items] or keys
    kept = [key[:_REFUSED_LENGTH] for key in islice(named, _REFUSED_KEYS)]
    closing = Closing(entry(new_id(), store, call, tool, report.outcome, kept), "refusals")
    if report.outcome == "conflict":
        closing.lane = "conflicts"
        closing.entry |= conflict_fields(report)
    elif report.reason:
        closing.entry["reason"] = report.reason
    if report.outcome == "forbidden":
        store.meters.forbidden.inc()
    try:
        await store.ledger.append(store.name, closing)
        report.entry = closing.entry["id"]
    except LedgerDown:
        log.debug("store %s: a refusal (%s) is not on record", store.name, report.outcome)
