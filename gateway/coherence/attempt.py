"""One write's state, and what each of its steps does. write.py has their order."""

import asyncio
import logging
import time
from contextlib import suppress

from gateway.coherence import entries, observe, records, recovery
from gateway.coherence.call import Call
from gateway.coherence.idempotency import IdempotencyKey
from gateway.coherence.lookup import look_up
from gateway.coherence.readback import ReadBack
from gateway.coherence.store import Store
from gateway.ledger.base import Closing, LedgerDown, Lock, View, new_id
from gateway.ledger.journal import timestamp
from gateway.ledger.retention import slot
from gateway.policy import decision
from gateway.policy.decision import Items, Objection
from gateway.policy.plan import Plan, Policy
from gateway.policy.report import SUCCESSES, Refusal, Report
from gateway.upstream.channel import NotSent, Unanswered
from gateway.wire import headers
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 5  # long enough for a sweep to close an expired intent, with its revisions


class Attempt:
    def __init__(self, store: Store, policy: Policy, call: Call, plan: Plan) -> None:
        self.store, self._policy, self._call, self._plan = store, policy, call, plan
        self.answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._key = IdempotencyKey.of(call)
        self._lock = Lock(store.name, "store")
        if policy.pack.isolation == "key" and not plan.rule.wholesale:
            # A retry waits for its first try, even if that names no key.
            names = [*map(slot, plan.targets), *([self._key.name] if self._key else [])]
            self._lock.mode, self._lock.keys = "keys", frozenset(names)
        self._before: Items = {}
        self._notes: Json = {}  # more fields for the journal entry
        self._rpc_error: RpcError | None = None
        self._begun = False
        self._told: Report | None = None

    async def lock(self) -> None:
        await self._replay(final=False)
        if not await self.store.acquire(self._lock, self._call.trace):
            await self._replay(final=True)
            raise Refusal(Report("busy", "Other writes hold the lock on what this one changes."))

    async def _replay(self, *, final: bool) -> None:
        if self._key:
            view = await self.store.ledger.view(self.store.name, [], self._key.name)
            self._key.check(view.binding, final=final)

    def release(self) -> None:
        self.store.ledger.release(self._lock)

    async def look_up(self) -> None:
        store, plan, trace = self.store, self._plan, self._call.trace
        with trace.step("lookup"):
            if plan.lookup:
                self._before = await look_up(store, plan.lookup, plan.targets, trace)
            view = await self._view()
            if view.orphans:
                for intent in view.orphans:
                    await recovery.close_orphan(store, intent, trace)
                view = await self._view()
        if self._key:
            self._key.check(view.binding, final=True)
        self._generation = view.generation
        if not plan.lookup:
            self._before = {key: records.counted(self._policy, view, key) for key in plan.targets}
        elif recorded := records.explain(self._policy, view, self._before.values()):
            await self._record_drift(recorded)

    async def _view(self) -> View:
        keys = [item.key for item in self._before.values()] or self._plan.targets
        binding = self._key.name if self._key else None
        return await self.store.ledger.view(self.store.name, [*map(slot, keys)], binding)

    async def _record_drift(self, recorded: Json) -> None:
        store, items = self.store, [i for i in self._before.values() if i.key in recorded]
        entry = entries.entry(new_id(), store, self._call, "", "drift", recorded)
        entry |= {"principal": None, "tool": None}
        entry |= {"before": recorded, "after": entries.revisions(items)}
        known = records.records(self._policy, self._generation, entry["id"], items)
        if not await store.ledger.append(store.name, Closing(entry, records=known), self._lock):
            raise _lost_lock()
        store.meters.drift.inc(len(items))

    async def decide(self) -> None:
        store, before = self.store, self._before
        decision.authorize(self._policy, self._plan, before)
        if not store.enforced:
            self._plan = await observe.as_if_enforced(store, self._plan, before)
        plan = self._plan
        objection = decision.objection(plan, before)
        if not objection and (repeated := decision.blind_retry(plan, before)):
            store.meters.blind_retries.inc()
            if store.settings.blind_retry == "refuse":
                objection = Objection("blind_retry", repeated)
        if objection:
            report = decision.refusal_report(self._policy, plan, before, objection)
            if store.enforced:
                raise Refusal(report)
            self._notes = {"mode": "observe", "reason": objection.reason}
            if report.reason:
                self._notes |= entries.conflict_fields(report)
                store.meters.conflict(plan.tool.name, report.reason, bool(report.convergent))
        self._arguments = plan.arguments
        if plan.rule.set and store.enforced:
            added = plan.rule.set(plan.scope(before=decision.contents(before)))
            self._arguments = plan.arguments | added

    async def begin(self) -> None:
        store, plan, key, items = self.store, self._plan, self._key, self._before.values()
        keys = dict.fromkeys(item.key for item in items)
        entry = entries.entry(self._lock.id, store, self._call, plan.tool.name, "unknown", keys)
        entry |= {"sent": timestamp(time.time() * 1000), "before": entries.revisions(items)}
        self._entry = entry | self._notes
        self._expires = time.monotonic() + store.hold
        self._outcome = ReadBack(
            store, self._policy, plan, self._before, self._entry, self._generation
        )
        intent = {
            "entry": self._entry,
            "pack": self._policy.fingerprint,
            "case": next(i for i, case in enumerate(plan.tool.cases) if case is plan.rule),
            "targets": list(plan.targets.values()),
            "wholesale": plan.rule.wholesale,
            "idempotency": key and [key.name, key.call],
        }
        state = await store.ledger.begin(
            self._lock, intent, store.hold, key.begun(entry["id"]) if key else None
        )
        if state == "bound":
            await self._replay(final=True)
        if state != "begun":
            raise _lost_lock()
        self._begun = True

    def not_begun(self) -> None:
        """The intent may be on record all the same, and would keep the lock for nothing."""
        report = Report("unavailable", "The gateway's ledger cannot be reached.")
        self.store.chores.detach(recovery.persist(self.store, self._closing(report)))
        report.entry = None
        self._tell(report)

    async def send(self, by: float, until: float) -> Json:
        """The caller hears `unknown` at `by`; the answer is awaited `until` later."""
        if (left := by - time.monotonic()) <= 0:  # The transport checks again, as the bytes leave.
            raise NotSent("was not called, as the gateway stalled")
        mirrored = headers.mirrored(self._plan.tool.mirrors, self._arguments)
        request = self._call.guarded(self._arguments, mirrored)
        request.send_by = by
        overdue = asyncio.get_running_loop().call_later(left, self._overdue)
        try:
            with self._call.trace.step("write"):
                result = await self.store.upstream.call(request, until - time.monotonic())
        except RpcError as error:
            self._rpc_error = error
            return mcp.error_result(f"Error {error.code}: {error}")
        finally:
            overdue.cancel()
        if result["resultType"] not in ("complete", "input_required") or "task" in result:
            raise Unanswered("made a background task of the write")
        return result

    def _overdue(self) -> None:
        seconds = self.store.timeouts.write
        self._doubt(f"The store {self.store.name} did not answer within {seconds:g} s.")

    def _doubt(self, message: str) -> None:
        if not self._told:
            self.release()
            self.store.meters.in_doubt.inc()
            log.warning("the write %s is in doubt. %s", self._lock.id, message)
            self._tell(Report("unknown", message, entry=self._lock.id))

    def leave_in_doubt(self, error: object) -> None:
        self._doubt(f"The store {self.store.name} {error}.")
        # A ledger that forgets the intent leaves nothing to sweep, and only we know of the write.
        delay = self._expires - time.monotonic() + _SWEEP_SECONDS
        closing = self._closing(Report("unknown"), sent=True)
        self.store.chores.detach(recovery.persist(self.store, closing, delay))

    async def find_out(self, error: Unanswered) -> Report:
        """The write can no longer land: see what it left."""
        await self._outcome.look(self._call.trace)
        return Report("unknown", f"The store {self.store.name} {error}.")

    async def read_back(self, result: Json) -> Report:
        with self._call.trace.step("read-back"):
            return await self._outcome.judge(result, self._call.trace)

    async def finish(self, report: Report, result: Json | None = None) -> None:
        store, sent = self.store, report.outcome not in ("unavailable", "input_required")
        report = self._told or report  # The journal says what the caller was told.
        recorded = False
        with suppress(LedgerDown):
            recorded = await store.ledger.finish(self._lock, self._closing(report, sent=sent))
        if not recorded:  # Another write may have come in between, so the read-back proves nothing.
            self._outcome.disown()
            if report.outcome in (*SUCCESSES, "not_applied"):
                report = Report("unverified", "The gateway lost its lock or its ledger meanwhile.")
            elif report.outcome == "conflict":
                report.items = [{"key": item["key"]} for item in report.items]
            store.chores.detach(recovery.persist(store, self._closing(report, sent=sent)))
        if not store.enforced and report.outcome in SUCCESSES:
            await observe.remember(store, self._call.principal, self._outcome.seen(report))
        self._tell(report, result)

    def _closing(self, report: Report, *, sent: bool = False) -> Closing:
        report.entry = self._lock.id
        closing = Closing({**self._entry, "outcome": report.outcome})
        if report.outcome == "conflict":
            closing.entry |= entries.conflict_fields(report)
        if sent:
            self._outcome.add_to(closing, report)
        closing.binding = self._key.ended(report) if self._key else None
        return closing

    def _tell(self, report: Report, result: Json | None = None) -> None:
        if self._told:
            return
        self._told, error = report, self._rpc_error
        entries.count(self.store, self._call, self._plan.tool.name, report)
        if self.answer.done():
            return
        # These two ask the client itself for something, and it knows them only as errors.
        if error and (
            not self.store.enforced or error.code in (mcp.MISSING_CAPABILITY, mcp.HEADER_MISMATCH)
        ):
            self.answer.set_exception(error)
        elif result and (not self.store.enforced or report.outcome == "input_required"):
            self.answer.set_result(result)
        else:
            self.answer.set_result(report.attach(result, self._plan.tool.report_field))

    def ended(self, task: asyncio.Task[None]) -> None:
        """However the task ended, the caller gets an answer and the lock is not held for ever."""
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if error is None:
            return
        if self._begun:
            log.error("the write %s was interrupted", self._lock.id, exc_info=error)
            self._doubt("The gateway was interrupted.")
        elif not self.answer.done():
            interrupted = Refusal(Report("unavailable", "The gateway was interrupted."))
            self.answer.set_exception(error if isinstance(error, Exception) else interrupted)
        self.release()


def _lost_lock() -> Refusal:
    return Refusal(Report("busy", "The gateway lost its lock before it could send the write."))
