"""Judges a history by the guarantees. It shares no code with the gateway."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

NOT_SENT = ("conflict", "busy", "unavailable")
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
    ]


def violations(findings):
    return [finding for finding in findings if not finding.excuse]


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


class _Checker:
    def __init__(self, history):
        self.history, self.calls = history, history.calls
        self.landed = sorted((a for a in history.arrivals if a.landed), key=lambda a: a.landed)
        self.arrived = {arrival.trace: arrival for arrival in history.arrivals}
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
        begun = [_seconds(e["sent"]) for e in self.entries[arrival.trace] if "sent" in e]
        return bool(begun) and arrival.landed > max(begun) + self.history.hold

    def forgotten(self, *traces):
        return FORGOTTEN if self.history.forgotten.intersection(traces) else None

    def lost_updates(self):
        """G1. A failover is no excuse: the gateway is to wait until earlier writes have settled."""
        last = {}
        for arrival in self.landed:
            read = self.calls[arrival.trace].read
            for key, text in arrival.replaced.items():
                if (key, text) != (read.key, read.text):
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
                excuse = self.forgotten(first) if trace != first else None
                yield Finding("sent twice", trace, excuse)

    def answers(self):
        """G2, G3 and G6: what a client was told is true."""
        for call in self.calls.values():
            if not call.report:
                continue
            outcome, read = call.report["outcome"], call.read
            arrival = self.by_text.get(call.text)
            if outcome not in SENT + NOT_SENT:
                yield Finding(f"told {outcome}, for which there was no cause", call.trace)
            elif outcome in NOT_SENT and call.trace in self.arrived:
                yield Finding("sent, but told that it was not", call.trace)
            elif outcome in ("applied", "unverified"):
                if not arrival or arrival.landed > call.answered:
                    yield Finding(f"told {outcome}, but it was not", call.trace)
            elif outcome == "conflict":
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
            if not outcomes:
                yield Finding("sent, but not on record", trace, self.forgotten(trace))
            elif len(outcomes) > 1 or outcomes[0] not in SENT:
                yield Finding("sent, but on record as something else", trace)
            # `unverified` is also the answer when the gateway cannot tell what the ledger recorded.
            elif report and report["outcome"] not in (outcomes[0], "unverified"):
                yield Finding("on record with another outcome", trace, self.forgotten(trace))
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
            elif revisions.setdefault((store, key, text), revision) != revision:
                yield Finding("two revisions for one content", revision)

    def drift(self):
        """Nobody writes around the gateway here, so only a late write can cause drift."""
        late = [arrival for arrival in self.landed if self.late(arrival)]
        for entry in self.history.journal:
            if entry["outcome"] == "drift":
                caused = any(
                    arrival.store == entry["store"]
                    and arrival.replaced.keys() & set(entry["keys"])
                    and arrival.landed <= _seconds(entry["time"]) + 0.001
                    for arrival in late
                )
                yield Finding("drift", entry["id"], LATE if caused else None)
