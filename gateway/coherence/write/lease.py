"""The one owner of a group's lock. Every way out releases the lock, or leaves it in doubt."""

import asyncio
import logging
import time
from contextlib import suppress
from enum import Enum, auto
from typing import Self

from gateway.coherence import admission
from gateway.coherence.reply import Answer
from gateway.coherence.write.group import Group, for_each
from gateway.coherence.write.member import Accepted, Member
from gateway.coherence.write.progress import Ending, ReadBack
from gateway.ledger.base import Closing, Fence, LedgerDown, Turn
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.stores import recovery
from gateway.stores.store import NO_USE
from gateway.upstream import children
from gateway.upstream.children import Life

log = logging.getLogger(__name__)

_SLOW_SECONDS = 1  # From this age on, reads no longer wait for the lock.
_WATCH_SECONDS = 0.1


class Phase(Enum):
    OPEN = auto()  # Nothing is on record, so the writes may still be dropped.
    BEGUN = auto()  # Their intents are, or may be.
    IN_DOUBT = auto()  # One was sent, and nothing proves that it can no longer land.
    CLOSED = auto()  # Their outcomes are on record, or will be once the ledger is back.


class Lease:
    def __init__(self, group: Group) -> None:
        self._group, self._store = group, group.store
        self.lock, self.phase = group.lock, Phase.OPEN
        self.begun: list[Accepted] = []  # those with an intent and no outcome
        self.child: str | None = None  # the processes that the writes go to
        self.send_by = 0.0
        self._withdrawing: asyncio.Task[object] | None = None

    async def __aenter__(self) -> Self:
        """Raises Refusal, LedgerDown, or Deserted if its turn did not come in time."""
        store, queue = self._store, self._group.queue
        if queue.asking is self._group:
            oldest = next(iter(queue.waiting)).arrived
            self._claim = await store.gate.claim()
            turn = await self._acquire(oldest)
            if turn is Turn.DOUBT and await recovery.end_doubts(store, self._group.trace):
                turn = await self._acquire(time.monotonic())
            if turn is Turn.GRANTED:
                self._group.start()
                self._timer = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._slow)
                return self
            late = max(oldest, time.monotonic() - store.timeouts.lock)
            self._group.members = queue.remove() if turn is Turn.DOUBT else queue.remove(late)
            await for_each(((each, turn) for each in self._group.members), _turn_away)
        raise Deserted

    async def __aexit__(self, *_: object) -> None:
        self._timer.cancel()
        self._group.disband()
        self._store.ledger.release(self.lock)

    async def _acquire(self, since: float) -> Turn:
        seconds = since + self._store.timeouts.lock - time.monotonic()
        return await self._store.ledger.acquire(self.lock, max(seconds, 0))

    def _slow(self) -> None:
        if self.phase is not Phase.IN_DOUBT:
            self._store.ledger.mark(self.lock, "slow")

    async def append(self, closing: Closing) -> None:
        if not await self._store.ledger.append(self._store.name, closing, self.lock):
            raise _lost()

    async def begin(self, accepted: list[Accepted]) -> None:
        """The fence. Only those that it leaves in `begun` may be sent. Raises LedgerDown."""
        store = self._store
        if not (accepted := [each for each in accepted if not each.member.answer.done()]):
            return
        openings = [each.account.open() for each in accepted]
        # Before the ledger reads its clock, so that our time runs out first.
        self.send_by = time.monotonic() + store.timeouts.write
        self.phase, self.child, self.begun = Phase.BEGUN, openings[0].intent.child, accepted
        for each in accepted:
            each.member.begun = True
        try:
            fences = await store.ledger.begin(self.lock, openings, store.hold)
        except LedgerDown:  # The intents may be on record all the same, and would keep the lock.
            unsent = ReadBack(Outcome.UNAVAILABLE)
            self._close_later([each.account.close(unsent).closing for each in accepted])
            raise
        if not store.gate.holds(self._claim):  # The memory may have been under another name.
            self.send_by = 0
        pairs = [*zip(accepted, fences, strict=True)]
        self.begun = [each for each, fence in pairs if fence is Fence.BEGUN]
        if len(self.begun) < len(accepted):
            self.phase = Phase.BEGUN if self.begun else Phase.OPEN
            await for_each(((e.member, f) for e, f in pairs if f is not Fence.BEGUN), _fenced_out)

    def doubt(self, problem: str) -> None:
        """Keep the lock, and have others told at once that it is kept. Send nothing more."""
        if self.phase is not Phase.BEGUN:
            return
        unsent = [each for each in self.begun if not each.tried]
        self.begun = [each for each in self.begun if each.tried]
        self.leave_in_doubt(problem)
        if unsent:
            self._withdrawing = self._store.writes.detach(self._withdraw(unsent))

    def leave_in_doubt(self, problem: str) -> None:
        """Tell everyone whose write has begun that its outcome is unknown."""
        store, message = self._store, f"The store {self._store.name} {problem}."
        if self.phase is Phase.BEGUN:
            self.phase = Phase.IN_DOUBT
            store.ledger.mark(self.lock, "doubt")
            store.meters.in_doubt.inc(len(self.begun))
            for each in self.begun:
                log.warning("the write %s is in doubt. %s", each.member.id, message)
        if len(self.begun) > 1:
            message += " This write was one of several that were sent together."
        for each in self.begun:
            each.member.tell(Answer(Report(Outcome.UNKNOWN, message, entry=each.member.id)))

    async def _withdraw(self, unsent: list[Accepted]) -> None:
        """Those whose turn had not come need not wait for the doubt to end."""
        store = self._store
        message = f"The store {store.name} has not answered an earlier write."
        endings = [e.account.close(ReadBack(Outcome.UNAVAILABLE, message=message)) for e in unsent]
        closings = [ending.closing for ending in endings]
        try:
            recorded = await store.ledger.finish(self.lock, closings)
        except LedgerDown:
            recorded = False
        if not recorded:
            store.commons.chores.detach(recovery.persist(store, closings))
        for each, ending in zip(unsent, endings, strict=True):
            each.member.tell(Answer(ending.report))

    async def outlast(self) -> None:
        """Return once no write can land any more: its time is up, and its child has exited."""
        store, child = self._store, self.child
        while (left := self.send_by + store.timeouts.settle - time.monotonic()) > 0:
            watched = child and store.settings.contained
            if watched and children.state(child or "") is Life.GONE:
                return
            await asyncio.sleep(min(left, _WATCH_SECONDS) if watched else left)
        if child and children.state(child) is not Life.GONE:
            log.warning("store %s: stopping its server, which may still be writing", store.name)
            await store.upstream.stop_child(child)

    async def finish(self, reads: dict[Accepted, ReadBack]) -> None:
        """Record the outcomes, release the lock, and only then answer.

        If they cannot be recorded, another write may come in between, so that the read-back
        proves nothing. What is left to say is then recorded later.
        """
        if self._withdrawing:
            await self._withdrawing
        endings = [each.account.close(read, each.member.told) for each, read in reads.items()]
        with suppress(LedgerDown):
            if await self._store.ledger.finish(self.lock, [each.closing for each in endings]):
                self.phase = Phase.CLOSED
        if self.phase is not Phase.CLOSED:
            endings = [e.account.close_unproven(read, e.member.told) for e, read in reads.items()]
            self._close_later([each.closing for each in endings])
        for each, ending in zip(reads, endings, strict=True):
            self._answer(each, ending)

    def _answer(self, accepted: Accepted, ending: Ending) -> None:
        member, sent, report = accepted.member, accepted.sent, ending.report
        if sent.delivery.lasting and report.outcome is Outcome.UNAVAILABLE:
            report.advice = NO_USE
        if (own := member.write.call.trace) is not (shared := self._group.trace):
            own.backend_seconds = shared.backend_seconds - member.backend_before
        member.tell(Answer(report, sent.result, sent.delivery.error))

    def _close_later(self, closings: list[Closing]) -> None:
        self.phase = Phase.CLOSED
        self._store.commons.chores.detach(recovery.persist(self._store, closings))


class Deserted(Exception):
    """No write waits for this group any more."""


async def _turn_away(member: Member, turn: Turn) -> None:
    member.write.call.trace.waited(time.monotonic() - member.arrived)
    await member.check_replay(final=True)
    if turn is Turn.LATE:
        raise Refusal(Report(Outcome.BUSY, "Other writes hold the lock on what this one changes."))
    message = "An earlier write got no answer and may still land, so this one was not sent."
    advice = "Try again in a few seconds; it can take a minute."
    raise Refusal(Report(Outcome.BUSY, message, advice=advice))


async def _fenced_out(member: Member, fence: Fence) -> None:
    if fence is Fence.SUSPENDED:
        raise admission.suspended(member.write.call.principal)
    if fence is Fence.BOUND:
        await member.check_replay(final=True)
    raise _lost()


def _lost() -> Refusal:
    return Refusal(Report(Outcome.BUSY, "The gateway lost its lock before it sent the write."))
