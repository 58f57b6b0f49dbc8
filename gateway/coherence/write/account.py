"""The account of one write: its intent, then its report and all that is recorded with that."""

import time

from msgspec.structs import replace

from gateway.coherence import refusals
from gateway.coherence.write.progress import Ending, ReadBack, Survey
from gateway.coherence.write.request import Write
from gateway.ledger.base import Closing, Opening
from gateway.ledger.journal import timestamp
from gateway.ledger.rows import Entry, Intent, slot
from gateway.policy import conflict, verdict
from gateway.policy.again import written_again
from gateway.policy.conflict import Objection
from gateway.policy.decision import Send
from gateway.policy.origin import Approved, Restore
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.report import Report
from gateway.policy.snapshot import Author, Item, Presence, Snapshot
from gateway.stores import notes, records
from gateway.wire.jsontext import without


class Account:
    """Builds one write's intent, journal entry and report. It has no I/O, and never changes."""

    def __init__(self, write: Write, entry_id: str, survey: Survey, send: Send) -> None:
        self._write, self._survey, self._send = write, survey, send
        self._before = before = send.before
        plan, waived = write.plan, send.waived
        self._generation = survey.view.generation
        if survey.wholesale:
            self._generation = records.after_wholesale(entry_id)
        self._entry = Entry(
            *(entry_id, write.store.name, write.call.principal.name, plan.tool.name),
            *(Outcome.UNKNOWN, before.canonical_keys()),
            trace_id=write.call.trace.id,
            sent=timestamp(time.time() * 1000),
            before=before.revisions(),
            mode="observe" if waived else None,
            reason=(waived.reason or Reason.PRECONDITION_REQUIRED) if waived else None,
            convergent=waived.convergent if waived else None,
            rivals=refusals.rivals(waived),
            merged=bool(send.merged) or None,
            taken=[*before.taken] or None,
            not_kept=records.too_large_to_keep(write.store, before.items()),
            chat=write.call.chat,
            again=written_again(plan, survey.found) if write.store.settings.history else None,
            reverts=plan.origin.reverts if isinstance(plan.origin, Restore) else None,
            hold=plan.origin.hold if isinstance(plan.origin, Approved) else None,
            approved_by=plan.origin.approver if isinstance(plan.origin, Approved) else None,
        )

    def open(self) -> Opening:
        """What Begin tests and records."""
        write, bound = self._write, self._write.idempotency
        return Opening(
            self._intent(),
            bound.begun(self._entry.id) if bound else None,
            records.versions(write.store, self._before.items()),
            None if write.plan.origin.by_operator else write.call.principal.name,
        )

    def _intent(self) -> Intent:
        write, plan = self._write, self._write.plan
        targets, lookups = [], []
        for item in self._before.items():
            if item.address:
                targets.append(item.address.target)
                lookups.append(write.policy.name_of(item.address.lookup))
        return Intent(
            self._entry,
            write.policy.fingerprint,
            plan.case,
            targets,
            self._survey.wholesale,
            [*write.idempotency] if write.idempotency else None,
            lookups,
            self._survey.child,
            write.store.gate.memory,
        )

    def close(self, read: ReadBack, told: Report | None = None) -> Ending:
        """Build the report and the entry. `told` is a report that the caller has had already."""
        write, after = self._write, self._after(read)
        report = told or self._report(read, after)
        report.entry, entry = self._entry.id, self._entry
        if report.outcome is Outcome.CONFLICT and not self._send.waived:
            rivals = refusals.rivals(report)
            entry = replace(
                entry, reason=report.reason, convergent=report.convergent, rivals=rivals
            )
        binding = write.idempotency.ended(report) if write.idempotency else None
        if not read.outcome.may_have_written and read.found is None:
            return Ending(report, Closing(replace(entry, outcome=report.outcome), binding=binding))

        if write.plan.lookup and write.plan.lookup.key:
            entry = self._under_canonical_keys(entry, after)
        changed = verdict.changed(self._before, after) if write.store.settings.history else []
        entry = replace(
            entry,
            outcome=report.outcome,
            keys=[*dict.fromkeys([*entry.keys, *after.canonical_keys()])],
            after=after.revisions(),
            not_kept=records.too_large_to_keep(write.store, [*self._before.items(), *changed]),
        )
        # Only the pack can say that an assigned key is never that of an item which was there.
        if new := {key: None for key, target in read.created.items() if target.get("new")}:
            entry = replace(entry, before=new | (entry.before or {}))
        entry = self._with_items_left_out(entry)
        known = records.records(write.policy, self._generation, entry.id, after.items())
        if report.outcome is Outcome.FAILED:  # Any caller can fail on ever new keys.
            for item in after.items():
                earlier = self._survey.view.records.get(name := slot(item.key))
                known[name] = replace(known[name], keep=bool(earlier and earlier.keep))
        closing = Closing(entry, records=known, binding=binding)
        closing.generation = self._generation if self._survey.wholesale else None
        closing.versions = records.versions(write.store, changed)
        if self._send.waived:
            closing.notes = notes.after_waiver(self._before, after, self._survey.hides)
        elif write.reader:
            presented = self._survey.presented
            closing.notes = notes.after_write(write.call, presented, self._before, after, report)
        return Ending(report, closing)

    def close_unproven(self, read: ReadBack, told: Report | None) -> Ending:
        """As `close`, where the lock was lost, so that the read-back may show another's write."""
        if read.outcome.succeeded or read.outcome is Outcome.NOT_APPLIED:
            message = "The gateway lost its lock or its ledger meanwhile."
            read = replace(read, outcome=Outcome.UNVERIFIED, message=message)
        ending = self.close(replace(read, found=None), told)
        # A ledger that has lost the intent has lost these with it.
        ending.closing.versions = records.versions(self._write.store, self._before.items())
        return ending

    def _with_items_left_out(self, entry: Entry) -> Entry:
        """A merged create sends nothing for an item that is there, but its author wrote it too."""
        if not entry.again or not self._send.merged:
            return entry
        found = self._survey.found.revisions()
        same = {key: found[key] for key in entry.again.keys() - entry.keys}
        before, after = same | (entry.before or {}), same | (entry.after or {})
        return replace(entry, keys=[*entry.keys, *same], before=before, after=after)

    def _under_canonical_keys(self, entry: Entry, after: Snapshot) -> Entry:
        """File each item that the write made under its canonical key, not the call's spelling."""
        made = {old.key: after.named[k].key for k, old in self._before.named.items() if old.absent}
        before = {made.get(key, key): old for key, old in self._before.revisions().items()}
        return replace(entry, keys=[made.get(key, key) for key in entry.keys], before=before)

    def _report(self, read: ReadBack, after: Snapshot) -> Report:
        write, send, outcome = self._write, self._send, read.outcome
        if not outcome.succeeded:
            return self._failure(read, after)
        shown = verdict.earned(send, after)
        if outcome is Outcome.UNVERIFIED and (read.message or not write.policy.counts_versions):
            shown = [without(each, "revision") for each in shown]
        if send.merged:
            return conflict.merged(send.plan, outcome, read.message, shown)
        return Report(outcome, read.message, shown)

    def _failure(self, read: ReadBack, after: Snapshot) -> Report:
        write, waived, outcome = self._write, self._send.waived, read.outcome
        changed = verdict.changed(self._before, after) if read.found else []
        keys = [{"key": item.key} for item in after.named.values()]
        if outcome is Outcome.CONFLICT:
            objection = Objection(Reason.BACKEND, [*after.named.values()])
            presented = self._survey.presented
            return conflict.report(write.policy, write.plan, self._before, presented, objection)
        if outcome is Outcome.FAILED:
            message = read.message or "The store refused the write, as it says above."
            if changed:
                message += " It changed these items all the same; read them before you go on:"
            return Report(outcome, message, [{"key": item.key} for item in changed])
        if outcome is Outcome.NOT_APPLIED and waived and waived.reason:
            # The store dropped what enforcement would have refused, which is no fault of its own.
            return Report(Outcome.PARTIAL if changed else Outcome.CONFLICT, items=keys)
        named = outcome in (Outcome.NOT_APPLIED, Outcome.PARTIAL)
        return Report(outcome, read.message, keys if named else [])

    def _after(self, read: ReadBack) -> Snapshot:
        """Each item as the write left it, with who last wrote it."""
        before, found = self._before, read.found
        author = Author(self._entry.principal, self._entry.sent)
        ours = read.outcome is not Outcome.CONFLICT and (found is not None or read.acknowledged)
        succeeds = self._write.plan.rule.kind == "supersede" and read.outcome.succeeded
        successor = next(iter(read.created), None) if succeeds else None
        verified = self._write.plan.rule.expect or self._send.wanted  # Else it may have moved.

        def left(key: str, old: Item | None, new: Item | None) -> Item:
            item = new or self._unread(key, old, read.acknowledged)
            if old and verified and item.absent:  # A lookup knows only a present item's own key.
                item = replace(item, key=old.key)
            same = old and new and old.holds_the_same(new) and not successor
            next_one = (successor or old.successor) if old and key != successor else None
            last = old.author if old and same else author if ours else None
            trail = old.trail if old and same else item.trail_after(old.trail if old else None)
            return replace(item, author=last, successor=next_one, trail=trail)

        named, taken = (found.named, found.taken) if found else ({}, {})
        keys = dict.fromkeys([*read.created, *before.named])
        return Snapshot(
            {key: left(key, before.named.get(key), named.get(key)) for key in keys},
            {key: left(key, old, taken.get(key)) for key, old in before.taken.items()},
        )

    def _unread(self, key: str, old: Item | None, acknowledged: bool) -> Item:
        policy, presence = self._write.policy, Presence.UNKNOWN
        if not policy.counts_versions:
            return Item(old.key if old else key, presence)
        if acknowledged:
            removed = self._write.plan.rule.removes and old is not None
            presence = Presence.ABSENT if removed else Presence.PRESENT
        elif old:
            presence = old.presence
        revision = records.counted_revision(policy, self._generation, key, self._entry.id)
        return Item(key, presence, revision)
