"""Finds out what a write has left in the store."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

from gateway.cel.expression import ExpressionError
from gateway.coherence.write.request import Write
from gateway.coherence.write.send import Sent
from gateway.packs.lookup import Address, targets_of
from gateway.policy import verdict
from gateway.policy.decision import Send
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Snapshot
from gateway.stores.lookup import look_up
from gateway.tasks import off_loop
from gateway.upstream.delivery import Fate
from gateway.wire.jsontext import Json

_RESTART_SECONDS = 3  # for a child that has exited to be started again


class ReadBack(NamedTuple):
    outcome: Outcome
    found: Snapshot | None = None  # None if it was not read
    created: Mapping[str, Json] = {}  # the targets that the server assigned
    acknowledged: bool = False
    message: str = ""


async def read_back(write: Write, send: Send, sent: Sent) -> ReadBack:
    """Only once the write can no longer land."""
    store, fate, result = write.store, sent.delivery.fate, sent.result
    before = send.before
    problem = f"The store {store.name} {sent.delivery.problem}."
    if fate in (Fate.ENDED, Fate.IN_DOUBT):
        found = await _look_when_visible(
            write, before, {}, _RESTART_SECONDS if store.settings.command else 0
        )
        return ReadBack(Outcome.UNKNOWN, found, message=problem)
    if result is None or not (sent.acknowledged or sent.unreadable):
        if sent.earlier:
            found = await _look_when_visible(write, before, {})
            message = f"Only the first {sent.earlier} of its {len(send.calls)} steps were made."
            return ReadBack(Outcome.PARTIAL, found, message=message)
        if sent.refusal:  # It may have changed some items first.
            return ReadBack(sent.refusal, await _look(write, before, {}))
        if result is None:
            return ReadBack(Outcome.UNAVAILABLE, message=problem)
        return ReadBack(Outcome.INPUT_REQUIRED)

    if sent.unreadable and (tried := sent.earlier + 1) < len(send.calls):
        store.log_failure(sent.unreadable)
        found = await _look_when_visible(write, before, {})
        message = f"Only the first {tried} of its {len(send.calls)} steps were sent."
        return ReadBack(Outcome.PARTIAL, found, message=message)

    created: dict[str, Json] = {}
    try:
        if sent.unreadable:
            raise sent.unreadable
        if assigned := send.plan.rule.created:
            most = write.policy.terms.most_keys
            created = {t["key"]: t for t in targets_of(assigned, send.plan.scope(result), most)}
        with write.call.trace.step("read-back"):
            outcome, found = await _until_visible(write, send, result, created)
    except ExpressionError as error:
        store.log_failure(error)
        found = await _look_when_visible(write, before, created)
        message = f"In checking it, {error}; tell the gateway's operator."
        return ReadBack(Outcome.UNVERIFIED, found, created, not sent.unreadable, message)
    return ReadBack(outcome, found, created, acknowledged=True)


async def _until_visible(
    write: Write, send: Send, result: Json, created: Mapping[str, Json]
) -> tuple[Outcome, Snapshot | None]:
    """The lock is kept until the write shows or must have, even if no lookup is answered."""
    before = send.before
    if not write.plan.lookup or not (before.named or created):
        rule = write.plan.rule
        empty_batch = rule.keys and not (rule.created or write.plan.wholesale)
        if (
            empty_batch
            and rule.expect
            and rule.expect(send.plan.scope(result, before={}, after={}))
        ):
            return Outcome.UNCHANGED, None
        return Outcome.UNVERIFIED, None
    started, pause, patience = time.monotonic(), 0.01, write.policy.patience(write.plan.rule)
    while True:
        last = time.monotonic() - started >= patience
        outcome, whole = Outcome.UNVERIFIED, False
        if (after := await _look(write, before, created)) is not None:
            size = write.plan.size + 2 * after.size()
            outcome, whole = await off_loop(size, verdict.read_back, send, result, after)
        if last or whole:
            if outcome is Outcome.APPLIED:
                write.store.meters.visible.observe(time.monotonic() - started)
            return outcome, after
        await asyncio.sleep(min(pause, started + patience - time.monotonic()))
        pause = min(pause * 2, 0.25)


async def _look_when_visible(
    write: Write, before: Snapshot, created: Mapping[str, Json], retrying: float = 0
) -> Snapshot | None:
    """For a write of which nothing says what it should have left."""
    await asyncio.sleep(write.policy.patience(write.plan.rule))
    deadline = time.monotonic() + (retrying if write.plan.addresses() else 0)
    while (found := await _look(write, before, created)) is None and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    return found


async def _look(write: Write, before: Snapshot, created: Mapping[str, Json]) -> Snapshot | None:
    if not (lookup := write.plan.lookup) or not (before.named or created):
        return None
    addresses = {key: item.address for part in before for key, item in part.items() if item.address}
    for key, target in created.items():
        addresses.setdefault(key, Address(lookup, target))
    try:
        found = await look_up(write.store, addresses, write.call.trace)
    except Refusal:
        return None
    if not before.taken:
        return found
    named = {key: item for key, item in found.named.items() if key not in before.taken}
    return Snapshot(named, {key: found.named[key] for key in before.taken})
