"""The guarded write. docs/request.md follows a request through it."""

import asyncio
import logging
from functools import partial

from gateway.coherence import admission
from gateway.coherence.reply import Answer
from gateway.coherence.write.account import Account
from gateway.coherence.write.lease import Lease, Phase
from gateway.coherence.write.readback import ReadBack, read_back
from gateway.coherence.write.request import Write
from gateway.coherence.write.send import send
from gateway.coherence.write.survey import Survey, survey
from gateway.ledger.base import LedgerDown
from gateway.policy.decision import Decision, Send, corrected, decide
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.report import Refusal, Report
from gateway.stores import notes, records
from gateway.stores.store import NO_USE
from gateway.tasks import off_loop
from gateway.upstream.delivery import Fate

log = logging.getLogger(__name__)


class _Caller:
    """Is told once. It may hear `unknown`, or hang up, long before its write has ended."""

    def __init__(self, write: Write, lease: Lease) -> None:
        self._write, self._lease = write, lease
        self.answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self.told: Report | None = None

    def tell(self, answer: Answer) -> None:
        if not self.told:
            self.told = answer.report
            self._write.store.meters.count(self._write.plan.tool.name, answer.report)
            if not self.answer.done():
                self.answer.set_result(answer)

    def doubt(self, problem: str) -> None:
        message = f"The store {self._write.store.name} {problem}."
        self._lease.doubt(message)
        self.tell(Answer(Report(Outcome.UNKNOWN, message, entry=self._lease.lock.id)))

    def ended(self, task: asyncio.Task[None]) -> None:
        """However the write's task ended, the caller gets an answer."""
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error is None:
            return
        if self._lease.phase is not Phase.OPEN and not isinstance(error, (Refusal, LedgerDown)):
            log.error("the write %s was interrupted", self._lease.lock.id, exc_info=error)
            self.doubt("was being written when the gateway was interrupted")
        elif not self.answer.done():
            interrupted = Refusal(Report(Outcome.UNAVAILABLE, "The gateway was interrupted."))
            self.answer.set_exception(error if isinstance(error, Exception) else interrupted)


async def guarded_write(write: Write) -> Answer:
    """Raises Refusal, Replay, LedgerDown or ExpressionError only if nothing was sent."""
    lease = Lease(write)
    caller = _Caller(write, lease)
    task = write.store.writes.start(_carry_out(write, lease, caller))
    task.add_done_callback(caller.ended)
    try:
        return await caller.answer
    finally:
        if lease.phase is Phase.OPEN:  # Once it has begun, a caller that goes away cancels nothing.
            task.cancel()


async def _carry_out(write: Write, lease: Lease, caller: _Caller) -> None:
    store, plan = write.store, write.plan
    async with lease:
        seen = await survey(write, lease)
        size = plan.size + seen.found.size() + seen.presented.size
        decided = await off_loop(size, decide, write.policy, plan, seen.found, seen.presented)
        await _take_note(write, seen, decided)
        if isinstance(decided, Refusal):
            raise decided
        if (rate := store.settings.rate_limits.items) and not plan.origin.by_operator:
            await admission.check_items(store, plan.principal, rate, corrected(decided))

        account = Account(write, lease.lock.id, seen, decided)
        replaced = records.versions(store, decided.before.items())
        await lease.begin(
            account.intent(), replaced, partial(account.close, ReadBack(Outcome.UNAVAILABLE))
        )

        sent = await send(write, lease, decided.calls, overdue=caller.doubt)
        if sent.delivery.fate is Fate.IN_DOUBT:
            caller.doubt(sent.delivery.problem)
            await lease.outlast()

        read = await read_back(write, decided, sent)
        report = await lease.finish(
            account.close(read, caller.told), partial(account.close_unproven, read, caller.told)
        )
        if sent.delivery.lasting and report.outcome is Outcome.UNAVAILABLE:
            report.advice = NO_USE
        caller.tell(Answer(report, sent.result, sent.delivery.error))


async def _take_note(write: Write, seen: Survey, decided: Decision) -> None:
    """Of a precondition that failed, whether or not the write is refused for it."""
    meters = write.store.meters
    objection = decided.waived if isinstance(decided, Send) else decided.report
    blind = isinstance(decided, Send) and decided.blind
    if blind or (objection and objection.reason is Reason.BLIND_RETRY):
        meters.blind_retries.inc()
    if objection:
        if isinstance(decided, Send):
            meters.objection(write.plan.tool.name, objection)
        await notes.after_refusal(write.store, write.call, seen.presented, objection)
