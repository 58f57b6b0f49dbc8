"""A write from its intent to its one outcome."""

import asyncio
import logging
import time
from contextlib import suppress

from gateway.coherence import entries, observe, recovery
from gateway.coherence.draft import Draft, lost_lock
from gateway.coherence.readback import ReadBack
from gateway.ledger.base import Closing, LedgerDown
from gateway.ledger.journal import timestamp
from gateway.policy.report import SUCCESSES, Refusal, Report
from gateway.upstream.channel import NotSent, Unanswered
from gateway.wire import headers
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 5  # long enough for a sweep to close an expired intent, with its revisions
# These ask the client itself for something, and it knows them only as errors.
_FOR_THE_CLIENT = (mcp.MISSING_CAPABILITY, mcp.HEADER_MISMATCH)


class Attempt:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._store, self._call = draft, draft.store, draft.call
        self._id, self._tool = draft.lock.id, draft.plan.tool
        self.answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._began = time.monotonic()  # before the ledger reads its clock, so ours runs out first
        keys = dict.fromkeys(item.key for item in draft.before.values())
        self._entry = {
            **entries.entry(self._id, self._store, self._call, self._tool.name, "unknown", keys),
            "sent": timestamp(time.time() * 1000),
            "before": entries.revisions(draft.before.values()),
            **draft.observed,
        }
        self._left = ReadBack(draft, self._entry)
        self._on_record = False
        self._rpc_error: RpcError | None = None
        self._told: Report | None = None

    async def begin(self) -> None:
        draft, plan, key = self._draft, self._draft.plan, self._draft.key
        intent = {
            "entry": self._entry,
            "pack": draft.policy.fingerprint,
            "case": next(i for i, case in enumerate(plan.tool.cases) if case is plan.rule),
            "targets": list(plan.targets.values()),
            "wholesale": plan.rule.wholesale,
            "idempotency": key and [key.name, key.call],
        }
        binding = key.begun(self._id) if key else None
        state = await self._store.ledger.begin(draft.lock, intent, self._store.hold, binding)
        if state == "bound":
            await draft.replay(final=True)
        if state != "begun":
            raise lost_lock()
        self._on_record = True

    def not_begun(self, error: LedgerDown) -> None:
        """The intent may be on record all the same, and would keep the lock for nothing."""
        self._persist(self._closing(Report("unavailable"), sent=False))
        self._tell(Report("unavailable", f"The gateway's ledger {error}."))

    async def send(self) -> Json:
        """The caller hears `unknown` after `timeouts.write`; the answer is awaited for longer."""
        timeouts, arguments = self._store.timeouts, self._draft.arguments
        request = self._call.guarded(arguments, headers.mirrored(self._tool.mirrors, arguments))
        request.send_by = self._began + timeouts.write  # checked again as the bytes leave
        if (left := request.send_by - time.monotonic()) <= 0:
            raise NotSent("was not called, as the gateway stalled")
        late = f"The store {self._store.name} did not answer within {timeouts.write:g} s."
        overdue = asyncio.get_running_loop().call_later(left, self._doubt, late)
        try:
            with self._call.trace.step("write"):
                result = await self._store.upstream.call(request, left + timeouts.settle)
        except RpcError as error:
            self._rpc_error = error
            return mcp.error_result(f"Error {error.code}: {error}")
        finally:
            overdue.cancel()
        if result["resultType"] not in ("complete", "input_required") or "task" in result:
            raise Unanswered("made a background task of the write")
        return result

    def _doubt(self, message: str) -> None:
        if not self._told:
            self._draft.release()
            self._store.meters.in_doubt.inc()
            log.warning("the write %s is in doubt. %s", self._id, message)
            self._tell(Report("unknown", message, entry=self._id))

    def leave_in_doubt(self, error: Unanswered) -> None:
        self._doubt(f"The store {self._store.name} {error}.")
        # A ledger that forgets the intent leaves nothing to sweep, and only we know of the write.
        delay = self._began + self._store.hold + _SWEEP_SECONDS - time.monotonic()
        self._persist(self._closing(Report("unknown"), sent=True), delay)

    async def find_out(self, error: Unanswered) -> Report:
        await self._left.look_when_visible(self._call.trace)
        return Report("unknown", f"The store {self._store.name} {error}.")

    async def read_back(self, result: Json) -> Report:
        with self._call.trace.step("read-back"):
            return await self._left.judge(result, self._call.trace)

    async def finish(self, report: Report, result: Json | None = None) -> None:
        store, sent = self._store, report.outcome not in ("unavailable", "input_required")
        report = self._told or report  # The journal says what the caller was told.
        recorded = False
        with suppress(LedgerDown):
            recorded = await store.ledger.finish(self._draft.lock, self._closing(report, sent=sent))
        if not recorded:  # Another write may have come in between, so the read-back proves nothing.
            self._left.disown()
            if report.outcome in (*SUCCESSES, "not_applied"):
                report = Report("unverified", "The gateway lost its lock or its ledger meanwhile.")
            elif report.outcome == "conflict":
                report.items = [{"key": item["key"]} for item in report.items]
            self._persist(self._closing(report, sent=sent))
        if not store.enforced and report.outcome in SUCCESSES:
            await observe.remember(store, self._call.principal, self._left.seen(report))
        self._tell(report, result)

    def _closing(self, report: Report, *, sent: bool) -> Closing:
        report.entry = self._id
        closing = Closing({**self._entry, "outcome": report.outcome})
        if report.outcome == "conflict":
            closing.entry |= entries.conflict_fields(report)
        if sent:
            self._left.add_to(closing, report)
        if self._draft.key:
            closing.binding = self._draft.key.ended(report)
        return closing

    def _persist(self, closing: Closing, delay: float = 0) -> None:
        self._store.chores.detach(recovery.persist(self._store, closing, delay))

    def _tell(self, report: Report, result: Json | None = None) -> None:
        if self._told:
            return
        self._told, error, enforced = report, self._rpc_error, self._store.enforced
        entries.count(self._store, self._call, self._tool.name, report)
        if self.answer.done():
            return
        if error and (not enforced or error.code in _FOR_THE_CLIENT):
            self.answer.set_exception(error)
        elif result and (not enforced or report.outcome == "input_required"):
            self.answer.set_result(result)
        else:
            self.answer.set_result(report.attach(result, self._tool.report_field))

    def ended(self, task: asyncio.Task[None]) -> None:
        """However the task ended, the caller gets an answer and the lock is not held for ever."""
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error is None:
            return
        if self._on_record:
            log.error("the write %s was interrupted", self._id, exc_info=error)
            self._doubt("The gateway was interrupted.")
        elif not self.answer.done():
            interrupted = Refusal(Report("unavailable", "The gateway was interrupted."))
            self.answer.set_exception(error if isinstance(error, Exception) else interrupted)
        self._draft.release()
