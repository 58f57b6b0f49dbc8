"""The report that every guarded call gets, for programs and for models."""

from dataclasses import dataclass, field

from gateway.wire import jsontext
from gateway.wire.jsontext import Json, member, without
from gateway.wire.messages import blocks

REPORT = "coherence-gateway/report"

SUCCESSES = ("read", "applied", "unchanged", "unverified")
SENT = ("applied", "unchanged", "unverified", "not_applied", "failed", "unknown", "input_required")
NOT_SENT = ("precondition_required", "forbidden", "invalid", "busy", "unavailable", "rate_limited")
WRITE_OUTCOMES = (*SENT, "conflict", *NOT_SENT)
CONFLICT_REASONS = ("stale", "exists", "deleted", "superseded", "backend", "blind_retry")

_AGAIN = "Nothing was changed, so it is safe to try again in a moment."
_ADVICE = {
    "applied": "The change was written and read back.",
    "unchanged": "The store already held this, so nothing changed.",
    "unverified": "The store accepted the write, but it could not be read back. "
    "Read the item before you rely on it or change it again.",
    "not_applied": "The store said that it had written this, but reading it back shows that it "
    "had not. Read the item to see what it holds, then decide whether to write again.",
    "unknown": "The write was sent, but no answer came, so it may or may not have happened. "
    "Do not simply repeat it: read the item first.",
    "precondition_required": "Nothing was written.",
    "forbidden": "Nothing was sent, and trying again will not help.",
    "invalid": "Nothing was sent. Correct the call and try again.",
    "busy": _AGAIN,
    "unavailable": _AGAIN,
    "rate_limited": "Nothing was sent.",
}


@dataclass(slots=True)
class Report:
    outcome: str
    message: str = ""  # what happened to this call in particular
    items: list[Json] = field(default_factory=list)
    reason: str | None = None
    convergent: bool | None = None
    entry: str | None = None
    truncated: bool | None = None
    replayed: bool | None = None
    retry_after: float | None = None

    def to_json(self) -> Json:
        fields = {
            "outcome": self.outcome,
            "reason": self.reason,
            "convergent": self.convergent,
            "entry": self.entry,
            "items": self.items,
            "truncated": self.truncated,
            "replayed": self.replayed,
            "retryAfter": self.retry_after,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def to_text(self) -> str:
        title = f"{self.outcome} ({self.reason})" if self.reason else self.outcome
        sentences = (f"[coherence-gateway] {title}.", self.message, _ADVICE.get(self.outcome))
        return "\n".join([" ".join(filter(None, sentences)), *map(_line, self.items)])

    def attach(self, result: Json | None = None, report_field: str = "coherence") -> Json:
        """The backend's `result`, if there is one, with this report wherever a host may look."""
        report, succeeded = self.to_json(), self.outcome in SUCCESSES
        if result is None:
            result = {"resultType": "complete", "structuredContent": {}}
        if succeeded:
            result = dict(result)
            if isinstance(structured := result.get("structuredContent"), dict):
                while report_field in structured:
                    report_field = "gateway_" + report_field
                result["structuredContent"] = {**structured, report_field: report}
        elif result.get("isError"):
            result = dict(result)
        else:  # What the backend structured claims a success, and some hosts show only that.
            result = {**without(result, "structuredContent"), "isError": True}
        result["content"] = [*blocks(result), {"type": "text", "text": self.to_text()}]
        result["_meta"] = {**member(result, "_meta"), REPORT: report}
        return result


class Refusal(Exception):
    """A call that ends before anything is sent."""

    def __init__(self, report: Report, scopes: list[str] | None = None) -> None:
        super().__init__(report.outcome)
        self.report = report
        self.scopes = scopes or []  # any one of these would have allowed the call


def quoted(value: object) -> str:
    """Callers' text as a JSON string, so that it cannot pass for the gateway's own words."""
    return jsontext.text(value)


def _line(item: Json) -> str:
    facts = []
    if "lastWriter" in item:
        facts.append(f"last written by {quoted(item['lastWriter'])} at {item['lastWriteAt']}")
    if "successor" in item:
        facts.append(f"superseded by {quoted(item['successor'])}")
    if "revision" in item:
        facts.append(f"revision {item['revision']}")
    if "content" in item:
        facts.append(f"now holds {quoted(item['content'])}")
    return f"- {quoted(item['key'])}" + (f": {'; '.join(facts)}" if facts else "")
