"""The guarded write. docs/request.md follows a request through it.

Writes that wait for one lock and touch different items go as a group, with one lookup, one Begin,
one read-back and one Finish. A lone write is a group of one.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from gateway.coherence.reply import Answer
from gateway.coherence.write.decide import decide_each
from gateway.coherence.write.group import Group, Queue
from gateway.coherence.write.lease import Deserted, Lease, Phase
from gateway.coherence.write.member import Member, refuse_all
from gateway.coherence.write.readback import read_back
from gateway.coherence.write.request import Write
from gateway.coherence.write.send import send
from gateway.coherence.write.survey import survey
from gateway.ledger.base import LedgerDown
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.stores.store import Store

log = logging.getLogger(__name__)

_queues: WeakKeyDictionary[Store, Queue] = WeakKeyDictionary()


async def guarded_write(write: Write) -> Answer:
    """Raises Refusal, Replay, LedgerDown or ExpressionError only if nothing was sent."""
    store, member, queue = write.store, Member(write), _queue_for(write)
    await member.check_replay(final=False)
    await store.gate.enter(member.id, store.timeouts.lock)
    queue.add(member)
    try:
        return await member.answer
    finally:
        if not member.begun:  # Once it has begun, a caller that goes away cancels nothing.
            queue.leave(member)
            store.gate.leave(member.id)


async def _carry_out(group: Group, lease: Lease) -> None:
    with suppress(Deserted):
        async with lease:
            surveys = await survey(group, lease)
            accepted = await decide_each(group, surveys)
            await lease.begin(accepted)
            if lease.begun:
                await send(group, lease)
                await lease.finish(await read_back(group, lease.begun))


def _queue_for(write: Write) -> Queue:
    """Where each item has a lock of its own, no two writes wait for the same one."""
    if write.policy.pack.isolation == "key":
        return Queue(_start)
    return _queues.get(write.store) or _queues.setdefault(write.store, Queue(_start))


def _start(group: Group) -> asyncio.Task[None]:
    task = group.store.writes.start(_carry_out(group, lease := Lease(group)))
    task.add_done_callback(partial(_ended, group, lease))
    return task


def _ended(group: Group, lease: Lease, task: asyncio.Task[None]) -> None:
    """However a group's task ended, each caller gets an answer."""
    if (error := asyncio.CancelledError() if task.cancelled() else task.exception()) is None:
        return
    if lease.phase is not Phase.OPEN and not isinstance(error, (Refusal, LedgerDown)):
        log.error("the writes under the lock %s were interrupted", lease.lock.id, exc_info=error)
        lease.leave_in_doubt("was being written when the gateway was interrupted")
    if not isinstance(error, Exception):
        error = Refusal(Report(Outcome.UNAVAILABLE, "The gateway was interrupted."))
    waiting = group.queue.remove() if group.queue.asking is group else []
    refuse_all([*group.members, *waiting], error)
