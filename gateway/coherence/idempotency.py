"""A write with an idempotency key is sent at most once, and its retries get its first outcome."""

from dataclasses import dataclass

from gateway.coherence.call import Call
from gateway.ledger.base import Binding
from gateway.policy.report import Refusal, Report
from gateway.policy.revision import digest
from gateway.wire.jsontext import Json, without


class Replay(Exception):
    """The call has been made before."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.outcome)
        self.report = report


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    name: str
    call: str

    @classmethod
    def of(cls, call: Call) -> "IdempotencyKey | None":
        if call.idempotency_key is None:
            return None
        name = digest([call.principal.name, call.idempotency_key])
        return cls(name, digest([call.params["name"], call.params.get("arguments", {})]))

    def begun(self, entry: str) -> Binding:
        return Binding(self.name, {"call": self.call, "entry": entry})

    def ended(self, report: Report) -> Binding:
        if report.outcome in ("unavailable", "input_required"):
            return Binding(self.name, None)
        # The ledger holds no content, and a conflict's revision goes only with its content.
        hidden = ("content", "revision") if report.outcome == "conflict" else ()
        items = [without(item, *hidden) for item in report.items]
        first = without(report.to_json(), "items") | {"items": items}
        return Binding(self.name, {"call": self.call, **first})

    def check(self, bound: Json | None, *, final: bool) -> None:
        """Raises if the key is bound. One that has no outcome yet is `unknown`, if `final`."""
        if bound is None:
            return
        if bound["call"] != self.call:
            message = "This idempotency key was used with other arguments; use a new key."
            raise Refusal(Report("invalid", message))
        if "outcome" in bound or final:
            message = "This call was made before, and was not sent again. Its outcome follows."
            fields = {"outcome": "unknown", **without(bound, "call")}
            raise Replay(Report(message=message, replayed=True, **fields))
