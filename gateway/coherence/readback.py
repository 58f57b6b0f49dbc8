"""What a write that was sent has left in the store, for its report and for the ledger."""

import asyncio
import time
from contextlib import suppress

from gateway.coherence import entries, records
from gateway.coherence.draft import Draft
from gateway.coherence.lookup import look_up
from gateway.ledger.base import Closing
from gateway.policy import decision
from gateway.policy.conflict import refusal_report
from gateway.policy.decision import Item, Items, Objection
from gateway.policy.expression import ExpressionError
from gateway.policy.plan import targets_of
from gateway.policy.report import SUCCESSES, Refusal, Report
from gateway.telemetry.trace import Trace
from gateway.wire.jsontext import Json


class ReadBack:
    def __init__(self, draft: Draft, entry: Json) -> None:
        self._store, self._policy, self._plan = draft.store, draft.policy, draft.plan
        self._before, self._entry, plan = draft.before, entry, draft.plan
        self._generation = draft.generation
        if plan.rule.wholesale:
            self._generation = records.after_wholesale(entry["id"])
        self._patience = draft.policy.patience(plan.rule)
        self._targets = dict(plan.targets)  # and the keys that the write created
        self._after: Items | None = None  # None unless it was read
        self._successor: str | None = None
        self._acknowledged = False

    async def _look(self, trace: Trace) -> Items | None:
        self._after = None
        if self._plan.lookup and self._targets:
            with suppress(Refusal):
                self._after = await look_up(self._store, self._plan.lookup, self._targets, trace)
        return self._after

    async def look_when_visible(self, trace: Trace) -> None:
        """For a write of which nothing says what it should have left."""
        await asyncio.sleep(self._patience)
        await self._look(trace)

    def disown(self) -> None:
        self._after = None

    async def judge(self, result: Json, trace: Trace) -> Report:
        plan = self._plan
        try:
            if refused := decision.backend_verdict(plan, result):
                await self._look(trace)  # It may have changed some targets first.
                return self._refused(refused)
            self._acknowledged = True
            if plan.rule.created:
                made = targets_of(plan.rule.created, plan.scope(result), self._policy.most_keys)
                self._targets = {target["key"]: target for target in made} | plan.targets
                if made and plan.rule.kind == "supersede":
                    self._successor = made[0]["key"]
            outcome = await self._until_visible(result, trace)
        except ExpressionError as error:
            self._store.log_failure(error)
            await self.look_when_visible(trace)
            return Report("unverified", f"In checking it, {error}; tell the gateway's operator.")
        if outcome == "not_applied":
            self._successor = None
            return Report(outcome, items=[{"key": item.key} for item in self._items().values()])
        shown = decision.earned(plan, self._before, self._items())
        if outcome == "unverified" and not self._policy.counts_versions:
            shown = [{"key": item["key"]} for item in shown]
        return Report(outcome, items=shown)

    async def _until_visible(self, result: Json, trace: Trace) -> str:
        """The lock is kept until the write shows or must have, even if no lookup is answered."""
        started, pause = time.monotonic(), 0.01
        while self._plan.lookup and self._targets:
            last = time.monotonic() - started >= self._patience
            outcome = "unverified"
            if (after := await self._look(trace)) is not None:
                outcome = decision.read_back_verdict(self._plan, result, self._before, after)
            if outcome == "applied":
                self._store.meters.visible.observe(time.monotonic() - started)
            if last or outcome in ("applied", "unchanged"):
                return outcome
            await asyncio.sleep(min(pause, started + self._patience - time.monotonic()))
            pause = min(pause * 2, 0.25)
        return "unverified"

    def _refused(self, outcome: str) -> Report:
        if outcome == "conflict":
            now = list((self._items(ours=False) if self._after else self._before).values())
            objection = Objection("backend", now)
            return refusal_report(self._policy, self._plan, self._before, objection)
        report = Report("failed", "The store refused the write, as it says above.")
        for key, item in (self._after or {}).items():
            if item.revision != self._before[key].revision:
                report.items.append({"key": item.key})
        if report.items:
            report.message += " It changed these items all the same; read them before you go on:"
        return report

    def _items(self, *, ours: bool = True) -> Items:
        """Each target as the write left it. A change is this caller's if `ours`."""
        items = {}
        for key in self._targets:
            old = self._before.get(key)
            item = self._after[key] if self._after else self._unread(key, old)
            if old and old.revision == item.revision and self._after and not self._successor:
                item.writer, item.written_at, item.drifted = old.writer, old.written_at, old.drifted
            elif ours and (self._after or self._acknowledged):
                item.writer, item.written_at = self._entry["principal"], self._entry["sent"]
            if old and key != self._successor:
                item.successor = self._successor or old.successor
            items[key] = item
        return items

    def _unread(self, key: str, old: Item | None) -> Item:
        item = records.unknown(old.key if old else key)
        if self._policy.counts_versions:
            item.revision = records.version(self._policy, self._generation, key, self._entry["id"])
            if self._acknowledged:
                item.gone = self._plan.rule.removes and old is not None
                item.exists = not item.gone
            elif old:
                item.exists, item.gone = old.exists, old.gone
        return item

    def add_to(self, closing: Closing, report: Report) -> None:
        conflict = report.outcome == "conflict"
        if conflict and not self._after:
            return
        items = self._items(ours=not conflict).values()
        closing.entry["keys"] = list(
            dict.fromkeys([*closing.entry["keys"], *(i.key for i in items)])
        )
        closing.entry["after"] = entries.revisions(items)
        closing.records = records.records(self._policy, self._generation, self._entry["id"], items)
        if self._plan.rule.wholesale:
            closing.generation = self._generation

    def seen(self, report: Report) -> list[Json]:
        """What the writer knows now: items that it earned a revision of, replaced or deleted."""
        replaced = self._plan.rule.kind in ("correct", "upsert") and report.outcome in SUCCESSES
        now = entries.revisions(self._items().values()) if replaced else {}
        earned = [item for item in report.items if "revision" in item]
        return [*earned, *({"key": key, "revision": each or ""} for key, each in now.items())]
