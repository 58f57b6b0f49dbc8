"""The report that every guarded call gets, for programs and for models."""

from msgspec import Struct

from gateway.policy.outcome import Outcome, Reason
from gateway.wire import jsontext
from gateway.wire.jsontext import Json, member, without
from gateway.wire.messages import blocks, result_text

REPORT = "coherence-gateway/report"

_AGAIN = "Nothing was changed, so it is safe to try again in a moment."
_ADVICE = {
    Outcome.APPLIED: "The change was written and read back.",
    Outcome.UNCHANGED: "The store already held this, so nothing changed.",
    Outcome.UNVERIFIED: "The store accepted the write, but it could not be read back. "
    "Read the item before you rely on it or change it again.",
    Outcome.NOT_APPLIED: "The store said that it had written this, but reading it back shows "
    "that it had not. Read the item to see what it holds, then decide whether to write again.",
    Outcome.PARTIAL: "Read the item to see what it holds, then make the rest of your change.",
    Outcome.UNKNOWN: "The write was sent, but no answer came, so it may or may not have happened. "
    "Do not simply repeat it: read the item first.",
    Outcome.PRECONDITION_REQUIRED: "Nothing was written.",
    Outcome.FORBIDDEN: "Nothing was sent, and trying again will not help.",
    Outcome.INVALID: "Nothing was sent. Correct the call and try again.",
    Outcome.BUSY: _AGAIN,
    Outcome.UNAVAILABLE: _AGAIN,
    Outcome.RATE_LIMITED: "Nothing was sent.",
    Outcome.HELD: "Nothing is written yet. Do not try again, or make the change another way. Go on "
    "with your work: a later reply from this store will tell you the verdict.",
}


class Report(Struct):
    outcome: Outcome
    message: str = ""  # what happened to this call in particular
    items: list[Json] = []
    reason: Reason | None = None
    convergent: bool | None = None
    entry: str | None = None
    truncated: bool | None = None
    replayed: bool | None = None
    retry_after: float | None = None
    merged: bool | None = None
    advice: str | None = None  # the next step, where the outcome's usual one would be wrong
    id: str | None = None  # of the hold, if the write is held
    notices: list[str] | None = None  # what the caller is told without having asked
    # For the record of reads, and never sent: every item that a read gave, with its revision.
    # None if the read may have shown others.
    given: list[Json] | None = None

    def to_json(self) -> Json:
        fields = {
            "outcome": self.outcome,
            "reason": self.reason,
            "convergent": self.convergent,
            "merged": self.merged,
            "id": self.id,
            "entry": self.entry,
            "items": self.items,
            "truncated": self.truncated,
            "replayed": self.replayed,
            "retryAfter": self.retry_after,
            "notices": self.notices,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def to_text(self) -> str:
        title = f"{self.outcome} ({self.reason})" if self.reason else self.outcome
        if self.merged:
            title += " (merged)"
        advice = _ADVICE.get(self.outcome) if self.advice is None else self.advice
        sentences = (f"[coherence-gateway] {title}.", self.message, advice)
        lines = [" ".join(filter(None, sentences)), *map(_line, self.items)]
        return "\n".join([*lines, *map(_notice, self.notices or ())])

    def attach(self, result: Json | None = None, report_field: str = "coherence") -> Json:
        """The backend's `result`, if there is one, with this report wherever a host may look."""
        report, succeeded = self.to_json(), self.outcome.succeeded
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

    def attach_quietly(self, result: Json) -> Json:
        """Where only a program that knows of the gateway would look."""
        return {**result, "_meta": {**member(result, "_meta"), REPORT: self.to_json()}}

    def attach_within_schema(self, result: Json) -> Json:
        """As `attach`, for a success whose `structuredContent` may take no other field.

        Some hosts show a model nothing else, so a field that repeats the text gets ours too.
        """
        told, said = self.attach(result), result_text(result)
        if isinstance(structured := result.get("structuredContent"), dict):
            both = f"{said}\n{self.to_text()}"
            told["structuredContent"] = {k: both if v == said else v for k, v in structured.items()}
        return told


def with_notices(result: Json, notices: list[str], report_field: str | None) -> Json:
    """Add notices to a finished reply, wherever a host may look.

    `report_field` is None where the tool's output schema has no room for a report.
    """
    text = {"type": "text", "text": "\n".join(map(_notice, notices))}
    meta = member(result, "_meta")
    report = {**member(meta, REPORT), "notices": notices}
    told = {**result, "content": [*blocks(result), text], "_meta": {**meta, REPORT: report}}
    if report_field and isinstance(structured := result.get("structuredContent"), dict):
        while structured.get(report_field, meta.get(REPORT)) != meta.get(REPORT):
            report_field = "gateway_" + report_field  # The server has a field of that name.
        told["structuredContent"] = {**structured, report_field: report}
    return told


class Refusal(Exception):
    """A call that ends before anything is sent."""

    def __init__(
        self, report: Report, scopes: list[str] | None = None, reason: Reason | None = None
    ) -> None:
        super().__init__(report.outcome)
        self.report = report
        # For the journal:
        self.reason = reason or report.reason
        self.keys: list[str] = [item["key"] for item in report.items]
        self.scopes = scopes or []  # any one of these would have allowed the call


def invalid(message: str) -> Refusal:
    return Refusal(Report(Outcome.INVALID, message))


def quoted(value: object) -> str:
    """Callers' text as a JSON string, so that it cannot pass for the gateway's own words."""
    return jsontext.text(value)


def _notice(text: str) -> str:
    return f"[coherence-gateway] notice. {text}"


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
    if "changes" in item:  # Indented, so that no line of it can pass for one of ours.
        facts.append("\n    ".join(["changes:", *item["changes"].splitlines()]))
    return f"- {quoted(item['key'])}" + (f": {'; '.join(facts)}" if facts else "")
