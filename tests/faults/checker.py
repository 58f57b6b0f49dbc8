"""Judges a history by the guarantees. It shares no code with the gateway."""

import math
import string
from collections import Counter, defaultdict
from datetime import datetime
from itertools import zip_longest
from typing import NamedTuple

NOT_SENT = ("conflict", "busy", "unavailable", "a protocol error")
SENT = ("applied", "unverified", "unknown")


class Finding(NamedTuple):
    kind: str
    about: str  # a trace, an entry's id or a revision
    excuse: str | None = None  # the guarantee's stated condition that was broken, if one was


LATE = "a write landed after write + settle"
FORGOTTEN = "Redis lost what it had acknowledged"


def check(history):
    checker = _Checker(history)
    return [
        *checker.lost_updates(),
        *checker.repeats(),
        *checker.answers(),
        *checker.records(),
        *checker.revisions(),
        *checker.drift(),
        *checker.merges(),
        *checker.versions(),
        *(Finding("dropped for a caller's _meta", a.trace) for a in history.arrivals if a.dropped),
        *(Finding(*complaint) for complaint in history.complaints),
    ]


def violations(findings):
    return [finding for finding in findings if not finding.excuse]


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def _merged(base, mine, now):
    """What `now` becomes under the change from `base` to `mine`; None if it has another there."""
    lines = []
    for was, wanted, found in zip_longest(
        *(t.splitlines(True) for t in (base, mine, now)), fillvalue=""
    ):
        if was not in (wanted, found):
            return None
        lines.append(found if wanted == was else wanted)
    return "".join(lines)


class _Checker:
    def __init__(self, history):
        self.history, self.calls = history, history.calls
        self.landed = sorted((a for a in history.arrivals if a.landed), key=lambda a: a.landed)
        self.arrived = {arrival.trace: arrival for arrival in history.arrivals}
        self.refused = {arrival.trace for arrival in history.arrivals if arrival.refused}
        self.by_text = {self.calls[arrival.trace].text: arrival for arrival in self.landed[::-1]}
        self.entries = defaultdict(list)
        for entry in history.journal:
            if entry["outcome"] != "drift":
                self.entries[entry.get("traceId")].append(entry)
        self.replaced = {}  # when each text stopped being its key's
        for arrival in self.landed:
            for key, text in arrival.replaced.items():
                self.replaced.setdefault((arrival.store, key, text), arrival.landed)

    def late(self, arrival):
        """A contained store has no such condition, unless the ledger lost the write's intent."""
        if arrival.store in self.history.contained and not self.forgotten(arrival.trace):
            return False
        begun = [_seconds(e["sent"]) for e in self.entries[arrival.trace] if "sent" in e]
        return arrival.landed > max(begun, default=arrival.arrived) + self.history.hold

    def forgotten(self, *traces):
        return FORGOTTEN if self.history.forgotten.intersection(traces) else None

    def unrecorded(self, trace):
        """With `min_replicas`, nothing excuses the loss of a record."""
        return None if self.history.min_replicas else self.forgotten(trace)

    def renamed(self, store, since=0, until=math.inf):
        """A revision names its store, so it does not outlast the store's name."""
        return any(s == store and a <= until and since <= b for s, a, b in self.history.renames)

    def lost_updates(self):
        """G1 and G7. A failover is no excuse: the gateway is to wait for earlier writes."""
        last = {}
        for arrival in self.landed:
            call = self.calls[arrival.trace]
            for key, text in arrival.replaced.items():
                based = text == call.read.text or arrival.store in self.history.merging
                right = _merged(call.read.text, call.text, text) if based else None
                if (key, arrival.text) != (call.read.key, right):
                    parties = filter(None, (arrival, last.get((arrival.store, key))))
                    excuse = LATE if any(map(self.late, parties)) else None
                    yield Finding("lost update", arrival.trace, excuse)
                last[arrival.store, key] = arrival

    def repeats(self):
        traces = defaultdict(list)
        for arrival in self.history.arrivals:
            traces[self.calls[arrival.trace].text].append(arrival.trace)
        for first, *others in traces.values():
            for trace in others:  # A retry is known only by its key, which is in the ledger.
                excuse = self.unrecorded(first) if trace != first else None
                yield Finding("sent twice", trace, excuse)

    def answers(self):
        """G2, G3 and G6: what a client was told is true."""
        for call in self.calls.values():
            if not call.report:
                continue
            outcome, read = call.report["outcome"], call.read
            arrival = self.by_text.get(call.text)
            if call.heard_of - {read.key}:
                yield Finding("heard of another's item", call.trace)
            if call.trace in self.refused:
                if outcome not in ("failed", "unknown"):
                    yield Finding(f"told {outcome}, but it was refused", call.trace)
            elif outcome not in SENT + NOT_SENT + call.excusable:
                yield Finding(f"told {outcome}, for which there was no cause", call.trace)
            elif outcome not in SENT and call.trace in self.arrived:
                yield Finding("sent, but told that it was not", call.trace)
            elif outcome in ("applied", "unverified"):
                if not arrival or arrival.landed > call.answered:
                    yield Finding(f"told {outcome}, but it was not", call.trace)
            elif outcome == "conflict" and not self.renamed(read.store, read.asked, call.answered):
                replaced = self.replaced.get((read.store, read.key, read.text))
                if not replaced or replaced > call.answered:
                    yield Finding("told of a conflict that there was not", call.trace)

    def records(self):
        """G4."""
        for entry_id, count in Counter(entry["id"] for entry in self.history.journal).items():
            if count > 1:
                yield Finding("on record twice", entry_id)
        for trace in self.arrived:
            outcomes, report = [e["outcome"] for e in self.entries[trace]], self.calls[trace].report
            possible = ("failed", "unknown") if trace in self.refused else SENT
            unsure = "failed" if trace in self.refused else "unverified"
            if not outcomes:
                yield Finding("sent, but not on record", trace, self.unrecorded(trace))
            elif len(outcomes) > 1 or outcomes[0] not in possible:
                yield Finding("sent, but on record as something else", trace)
            # `unverified` is also the answer when the gateway cannot tell what the ledger recorded.
            # One that was refused may be closed as `unknown` by another replica, as well.
            elif report and report["outcome"] not in (outcomes[0], unsure):
                yield Finding("on record with another outcome", trace, self.unrecorded(trace))
        for entry in self.history.journal:
            arrival = self.arrived.get(entry.get("traceId"))
            if entry["outcome"] == "applied" and not (arrival and arrival.landed):
                yield Finding("on record as applied, but it was not", entry["id"])

    def revisions(self):
        """G5: on every replica, a revision names one text and a text has one revision."""
        named = {(r.store, r.key, r.revision, r.text) for r in self.history.reads}
        for call in self.calls.values():
            for item in call.report.get("items", []) if call.report else []:
                text = item.get("content") if call.report["outcome"] == "conflict" else call.text
                revision = item.get("revision", "").partition("-")[0]  # A conflict's has a mark.
                named.add((call.read.store, call.read.key, revision, text))
        texts, revisions = {}, {}
        for store, key, revision, text in named:
            if not revision:
                continue
            if text is None or texts.setdefault((store, key, revision), text) != text:
                yield Finding("a revision without the content it names", revision)
            elif revisions.setdefault(
                (store, key, text), revision
            ) != revision and not self.renamed(store):
                yield Finding("two revisions for one content", revision)

    def drift(self):
        """Nobody writes around the gateway here, so only a late write can cause drift."""
        late = [arrival for arrival in self.landed if self.late(arrival)]
        for entry in self.history.journal:
            if entry["outcome"] == "drift":
                caused = any(
                    arrival.store == entry["store"].rstrip(string.digits)
                    and arrival.replaced.keys() & set(entry["keys"])
                    and arrival.landed <= _seconds(entry["time"]) + 0.001
                    for arrival in late
                )
                yield Finding("drift", entry["id"], LATE if caused else None)

    def merges(self):
        """G7: the reply says that it merged, and what with, and gives no revision."""
        for call in self.calls.values():
            arrival, report = self.by_text.get(call.text), call.report
            if not (arrival and report and report["outcome"] == "applied"):
                continue
            merged, (item,) = arrival.text != call.text, report["items"]
            lines = (set(text.splitlines()) for text in (call.text, arrival.text))
            if merged != report.get("merged", False):
                yield Finding("wrong about whether it merged", call.trace)
            elif merged and "revision" in item:
                yield Finding("a revision for a merged write", call.trace)
            elif not report.get("replayed") and any(
                line not in item.get("changes", "") for line in set.symmetric_difference(*lines)
            ):
                yield Finding("merged with a change that it does not show", call.trace)
        for trace, arrival in self.arrived.items():
            for entry in self.entries[trace]:
                if entry.get("merged", False) != (arrival.text != self.calls[trace].text):
                    yield Finding("on record wrongly as to merging", trace)

    def versions(self):
        """G8."""
        if self.history.kept is None:
            return
        late = {
            (each.store, key) for each in self.landed if self.late(each) for key in each.replaced
        }
        for arrival in self.landed:
            replaced = arrival.replaced.get(key := self.calls[arrival.trace].read.key)
            kept = [self.history.kept.get(entry["id"]) for entry in self.entries[arrival.trace]]
            if replaced is not None and replaced not in kept:
                excuse = LATE if (arrival.store, key) in late else self.unrecorded(arrival.trace)
                yield Finding("replaced what is not on record", arrival.trace, excuse)
