"""A write with an idempotency key is sent at most once, and its retries get its first outcome."""

from typing import NamedTuple

from gateway.ledger.rows import Binding
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.report import Report, invalid
from gateway.stores.call import Call
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json, without


class Replay(Exception):
    """The call has been made before."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.outcome)
        self.report = report


class Idempotency(NamedTuple):
    name: str  # of its binding in the ledger
    call: str

    @classmethod
    def of(cls, call: Call) -> "Idempotency | None":
        if call.idempotency_key is None:
            return None
        name = digest([call.principal.name, call.idempotency_key])
        return cls(name, digest([call.params["name"], call.params.get("arguments", {})]))

    def begun(self, entry: str) -> Binding:
        return Binding(self.name, {"call": self.call, "entry": entry})

    def ended(self, report: Report) -> Binding:
        if report.outcome in (Outcome.UNAVAILABLE, Outcome.INPUT_REQUIRED):
            return Binding(self.name, None)
        # A binding holds no content, and a conflict's revision goes only with its content.
        hidden = ("revision",) if report.outcome is Outcome.CONFLICT else ()
        items = [without(item, "content", "changes", *hidden) for item in report.items]
        first = without(report.to_json(), "items") | {"items": items}
        return Binding(self.name, {"call": self.call, **first})

    def check(self, bound: Json | None, *, final: bool) -> None:
        """Raises if the key is bound. One that has no outcome yet is `unknown`, if `final`."""
        if bound is None:
            return
        if bound["call"] not in (self.call, None):  # `forget` erases the digest of a call.
            raise invalid("This idempotency key was used with other arguments; use a new key.")
        if "outcome" in bound or final:
            message = "This call was made before, and was not sent again. Its outcome follows."
            first = without(bound, "call", "outcome", "reason")
            outcome, reason = Outcome(bound.get("outcome", Outcome.UNKNOWN)), bound.get("reason")
            report = Report(outcome, message, replayed=True, **first)
            report.reason = Reason(reason) if reason else None
            raise Replay(report)
