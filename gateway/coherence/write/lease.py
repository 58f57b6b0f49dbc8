"""The one owner of a write's lock. Every way out releases the lock, or leaves it in doubt."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Self

from gateway.coherence import admission
from gateway.coherence.write.request import Ending, Write
from gateway.ledger.base import Closing, Fence, LedgerDown, Opening, Turn
from gateway.ledger.rows import Intent, Version
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.stores import recovery
from gateway.upstream import children
from gateway.upstream.children import Life

log = logging.getLogger(__name__)

_SLOW_SECONDS = 1  # From this age on, reads no longer wait for the lock.
_WATCH_SECONDS = 0.1


class Phase(Enum):
    OPEN = auto()  # Nothing is on record, so the write may still be dropped.
    BEGUN = auto()  # Its intent is, or may be.
    IN_DOUBT = auto()  # It was sent, and nothing proves that it can no longer land.
    CLOSED = auto()  # Its outcome is on record, or will be once the ledger is back.


class Lease:
    def __init__(self, write: Write) -> None:
        self._write, self._store = write, write.store
        self.lock, self.phase = write.lock(), Phase.OPEN
        self.child: str | None = None  # the processes that the write goes to
        self.send_by = 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> Self:
        """Raises Refusal, Replay or LedgerDown."""
        store, trace = self._store, self._write.call.trace
        await self._replay(final=False)
        await store.gate.enter(self.lock.id, store.timeouts.lock)
        try:
            self._claim = await store.gate.claim()
            turn = await store.acquire(self.lock, trace)
            if turn is Turn.DOUBT and await recovery.end_doubts(store, trace):
                turn = await store.acquire(self.lock, trace)
            if turn is not Turn.GRANTED:
                await self._replay(final=True)
                raise _busy(turn)
        except BaseException:
            store.gate.leave(self.lock.id)
            raise
        self._timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._slow)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        self._store.gate.leave(self.lock.id)
        self._store.ledger.release(self.lock)

    async def _replay(self, *, final: bool) -> None:
        if idempotency := self._write.idempotency:
            view = await self._store.ledger.view(self._store.name, [], idempotency.name)
            idempotency.check(view.binding, final=final)

    def _slow(self) -> None:
        if self.phase is not Phase.IN_DOUBT:
            self._store.ledger.mark(self.lock, "slow")

    async def append(self, closing: Closing) -> None:
        if not await self._store.ledger.append(self._store.name, closing, self.lock):
            raise _lost()

    async def begin(
        self, intent: Intent, replaced: Sequence[Version], unsent: Callable[[], Ending]
    ) -> None:
        """The fence. Raises Refusal, Replay or LedgerDown, and then the write must not be sent."""
        store, write = self._store, self._write
        # Before the ledger reads its clock, so that our time runs out first.
        self.send_by = time.monotonic() + store.timeouts.write
        self.phase, self.child = Phase.BEGUN, intent.child
        binding = write.idempotency.begun(self.lock.id) if write.idempotency else None
        principal = None if write.plan.origin.by_operator else write.call.principal.name
        try:
            opening = Opening(intent, binding, replaced, principal)
            [fence] = await store.ledger.begin(self.lock, [opening], store.hold)
        except LedgerDown:  # The intent may be on record all the same, and would keep the lock.
            self._close_later(unsent().closing)
            raise
        if fence is Fence.BEGUN:
            if not store.gate.holds(self._claim):  # The memory may have been under another name.
                self.send_by = 0
            return
        self.phase = Phase.OPEN
        if fence is Fence.SUSPENDED:
            raise admission.suspended(write.call.principal)
        if fence is Fence.BOUND:
            await self._replay(final=True)
        raise _lost()

    def doubt(self, message: str) -> None:
        """Keep the lock, and have others told at once that it is kept."""
        if self.phase is Phase.BEGUN:
            self.phase = Phase.IN_DOUBT
            self._store.ledger.mark(self.lock, "doubt")
            self._store.meters.in_doubt.inc()
            log.warning("the write %s is in doubt. %s", self.lock.id, message)

    async def outlast(self) -> None:
        """Return once the write can no longer land: its time is up, and its child has exited."""
        store, child = self._store, self.child
        while (left := self.send_by + store.timeouts.settle - time.monotonic()) > 0:
            watched = child and store.settings.contained
            if watched and children.state(child or "") is Life.GONE:
                return
            await asyncio.sleep(min(left, _WATCH_SECONDS) if watched else left)
        if child and children.state(child) is not Life.GONE:
            log.warning("store %s: stopping its server, which may still be writing", store.name)
            await store.upstream.stop_child(child)

    async def finish(self, ending: Ending, unproven: Callable[[], Ending]) -> Report:
        """Record the outcome and release the lock. If that fails, `unproven` is recorded later.

        Another write may then have come in between, so that the read-back proves nothing.
        """
        with suppress(LedgerDown):
            if await self._store.ledger.finish(self.lock, [ending.closing]):
                self.phase = Phase.CLOSED
                return ending.report
        report, closing = unproven()
        self._close_later(closing)
        return report

    def _close_later(self, closing: Closing) -> None:
        self.phase = Phase.CLOSED
        self._store.commons.chores.detach(recovery.persist(self._store, closing))


def _busy(turn: Turn) -> Refusal:
    if turn is Turn.LATE:
        return Refusal(Report(Outcome.BUSY, "Other writes hold the lock on what this one changes."))
    message = "An earlier write got no answer and may still land, so this one was not sent."
    advice = "Try again in a few seconds; it can take a minute."
    return Refusal(Report(Outcome.BUSY, message, advice=advice))


def _lost() -> Refusal:
    return Refusal(Report(Outcome.BUSY, "The gateway lost its lock before it sent the write."))
