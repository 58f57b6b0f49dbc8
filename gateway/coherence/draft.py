"""A write up to its decision. Nothing has been sent, so any step may refuse it."""

from gateway.coherence import entries, observe, records, recovery
from gateway.coherence.call import Call
from gateway.coherence.idempotency import IdempotencyKey
from gateway.coherence.lookup import look_up
from gateway.coherence.store import Store
from gateway.ledger.base import Closing, Lock, View, new_id
from gateway.ledger.retention import slot
from gateway.policy import decision
from gateway.policy.conflict import refusal_report
from gateway.policy.decision import Items, Objection
from gateway.policy.plan import Plan, Policy
from gateway.policy.report import Refusal, Report
from gateway.wire.jsontext import Json


class Draft:
    def __init__(self, store: Store, policy: Policy, call: Call, plan: Plan) -> None:
        self.store, self.policy, self.call, self.plan = store, policy, call, plan
        self.key = IdempotencyKey.of(call)
        self.lock = Lock(store.name, "store")
        if policy.pack.isolation == "key" and not plan.rule.wholesale:
            # A retry waits for its first try, even if that names no key.
            names = [*map(slot, plan.targets), *([self.key.name] if self.key else [])]
            self.lock.mode, self.lock.keys = "keys", frozenset(names)
        self.before: Items = {}
        self.generation = ""
        self.arguments = plan.arguments
        self.observed: Json = {}  # for the journal: what enforcement would have said

    async def take_lock(self) -> None:
        await self.replay(final=False)
        if not await self.store.acquire(self.lock, self.call.trace):
            await self.replay(final=True)
            raise Refusal(Report("busy", "Other writes hold the lock on what this one changes."))

    async def replay(self, *, final: bool) -> None:
        if self.key:
            view = await self.store.ledger.view(self.store.name, [], self.key.name)
            self.key.check(view.binding, final=final)

    def release(self) -> None:
        self.store.ledger.release(self.lock)

    async def look_up(self) -> None:
        store, plan, trace = self.store, self.plan, self.call.trace
        with trace.step("lookup"):
            if plan.lookup:
                self.before = await look_up(store, plan.lookup, plan.targets, trace)
            view = await self._view()
            if view.orphans:
                for intent in view.orphans:
                    await recovery.close_orphan(store, intent, trace)
                view = await self._view()
        if self.key:
            self.key.check(view.binding, final=True)
        self.generation = view.generation
        if not plan.lookup:
            self.before = {key: records.counted(self.policy, view, key) for key in plan.targets}
        elif recorded := records.explain(self.policy, view, self.before.values()):
            await self._record_drift(recorded)

    async def _view(self) -> View:
        keys = [item.key for item in self.before.values()] or self.plan.targets
        binding = self.key.name if self.key else None
        return await self.store.ledger.view(self.store.name, [*map(slot, keys)], binding)

    async def _record_drift(self, recorded: Json) -> None:
        store, items = self.store, [item for item in self.before.values() if item.key in recorded]
        entry = entries.entry(new_id(), store, self.call, "", "drift", recorded)
        entry |= {"principal": None, "tool": None}
        entry |= {"before": recorded, "after": entries.revisions(items)}
        known = records.records(self.policy, self.generation, entry["id"], items)
        if not await store.ledger.append(store.name, Closing(entry, records=known), self.lock):
            raise lost_lock()
        store.meters.drift.inc(len(items))

    async def decide(self) -> None:
        store, before = self.store, self.before
        decision.authorize(self.policy, self.plan, before)
        if not store.enforced:
            self.plan = await observe.as_if_enforced(store, self.plan, before)
        plan = self.plan
        objection = decision.objection(plan, before)
        if not objection and (repeated := decision.blind_retry(plan, before)):
            store.meters.blind_retries.inc()
            if store.settings.blind_retry == "refuse":
                objection = Objection("blind_retry", repeated)
        if objection:
            report = refusal_report(self.policy, plan, before, objection)
            if store.enforced:
                raise Refusal(report)
            self.observed = {"mode": "observe", "reason": objection.reason}
            if report.reason:
                self.observed |= entries.conflict_fields(report)
                store.meters.conflict(plan.tool.name, report.reason, bool(report.convergent))
        if plan.rule.set and store.enforced:
            added = plan.rule.set(plan.scope(before=decision.contents(before)))
            self.arguments = plan.arguments | added


def lost_lock() -> Refusal:
    return Refusal(Report("busy", "The gateway lost its lock before it could send the write."))
