"""Observe mode: the gateway remembers what each caller read, and presents it on its behalf."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from gateway.coherence.store import Store
from gateway.ledger.base import LedgerDown
from gateway.policy.access import Principal
from gateway.policy.decision import Items
from gateway.policy.plan import Plan
from gateway.policy.revision import IfMatch, digest
from gateway.wire.jsontext import Json

_REMEMBERED_SECONDS = 3600


def _note(principal: Principal, key: str) -> str:
    return digest([principal.name, key], 12)


async def remember(store: Store, principal: Principal, items: Iterable[Json]) -> None:
    """An item without a revision is forgotten."""
    if notes := {_note(principal, item["key"]): item.get("revision", "") for item in items}:
        with suppress(LedgerDown):
            await store.ledger.remember(store.name, notes, _REMEMBERED_SECONDS)


async def as_if_enforced(store: Store, plan: Plan, before: Items) -> Plan:
    """The plan of a caller that passes the revisions it last read, where it would have to."""
    if plan.if_match or plan.rule.kind not in ("correct", "upsert"):
        return plan
    notes = [_note(plan.principal, item.key) for item in before.values()]
    seen = await store.ledger.recall(store.name, notes)
    return replace(plan, if_match=IfMatch(",".join(filter(None, seen))))
