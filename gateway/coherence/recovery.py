"""Gives an outcome to each write whose own gateway could not."""

import asyncio
import logging
import time
from contextlib import suppress

from gateway.coherence import entries, records
from gateway.coherence.idempotency import IdempotencyKey
from gateway.coherence.lookup import look_up
from gateway.coherence.store import Store
from gateway.ledger.base import Closing, LedgerDown, Lock
from gateway.ledger.retention import slot
from gateway.policy.decision import Item
from gateway.policy.report import Refusal, Report
from gateway.telemetry.trace import Trace
from gateway.wire.jsontext import Json

log = logging.getLogger(__name__)

_PERSIST_SECONDS = 3600


async def sweep(store: Store) -> None:
    """Close the store's orphaned intents without waiting for a write to come across them."""
    lock, trace = Lock(store.name, "store"), Trace()
    if await store.acquire(lock, trace):
        try:
            for intent in (await store.ledger.view(store.name, [])).orphans:
                await close_orphan(store, intent, trace)
        finally:
            store.ledger.release(lock)


async def close_orphan(store: Store, intent: Json, trace: Trace) -> None:
    """Every writer does this before its own write, so the first to finish read the truth."""
    entry = {**intent["entry"], "outcome": "unknown"}
    view = await store.ledger.view(store.name, [slot(key) for key in entry["keys"]])
    closing = Closing(entry)
    if intent["wholesale"]:
        closing.generation = records.after_wholesale(entry["id"])
    if store.policy:
        generation = closing.generation or view.generation
        items = await _found(store, intent, trace)
        if store.policy.counts_versions:
            for item in items:
                item.revision = records.version(store.policy, generation, item.key, entry["id"])
                item.exists = records.counted(store.policy, view, item.key).exists
        records.explain(store.policy, view, items)
        entry["after"] = entries.revisions(items)
        for item in items:
            item.drifted = False
            if item.key in entry["after"] and item.revision != entry["before"].get(item.key):
                item.writer, item.written_at = entry["principal"], entry["sent"]
        closing.records = records.records(store.policy, generation, entry["id"], items)
    if bound := intent["idempotency"]:
        closing.binding = IdempotencyKey(*bound).ended(Report("unknown", entry=entry["id"]))
    if await store.ledger.settle(store.name, closing):
        log.warning(
            "store %s: the write %s got no answer; closed as unknown", store.name, entry["id"]
        )


async def _found(store: Store, intent: Json, trace: Trace) -> list[Item]:
    policy, entry = store.policy, intent["entry"]
    if policy and policy.fingerprint == intent["pack"]:
        cases = policy.pack.tools.get(entry["tool"], [])[intent["case"] :]
        if cases and (lookup := cases[0].lookup or policy.pack.lookup):
            targets = {target["key"]: target for target in intent["targets"]}
            with suppress(Refusal):
                return list((await look_up(store, lookup, targets, trace)).values())
    return [records.unknown(key) for key in entry["keys"]]


async def persist(store: Store, closing: Closing, delay: float = 0) -> None:
    """Record an outcome as soon as the ledger can be reached, unless the intent has one by then."""
    await asyncio.sleep(delay)
    deadline = time.monotonic() + _PERSIST_SECONDS
    while time.monotonic() < deadline:
        with suppress(LedgerDown):
            await store.ledger.settle(store.name, closing)
            return
        await asyncio.sleep(0.25)
