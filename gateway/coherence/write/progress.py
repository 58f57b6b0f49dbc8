"""What is known of one write after each step."""

from collections.abc import Mapping

from msgspec import Struct

from gateway.cel.expression import ExpressionError
from gateway.ledger.base import Closing, View
from gateway.policy.outcome import Outcome
from gateway.policy.presented import Presented
from gateway.policy.report import Report
from gateway.policy.snapshot import Snapshot
from gateway.upstream.delivery import Delivery, Fate
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json


class Survey(Struct, frozen=True):
    found: Snapshot
    presented: Presented
    view: View
    hides: dict[str, list[str]]  # see notes.hidden
    child: str | None
    wholesale: bool  # The write may change items that were not found.


class Sent(Struct, frozen=True):
    delivery: Delivery  # of the last call that was tried
    result: Json | None = None  # the server's answer to it, an error included
    refusal: Outcome | None = None  # how the server refused it
    earlier: int = 0  # the calls before it, all acknowledged
    unreadable: ExpressionError | None = None  # why the answer could not be judged
    combined: bool = False  # The call carried other writes too. `result` is this one's share.

    @property
    def acknowledged(self) -> bool:
        if self.delivery.fate is not Fate.ANSWERED or self.refusal or self.unreadable:
            return False
        return self.combined or (self.result is not None and mcp.is_complete(self.result))


class ReadBack(Struct, frozen=True):
    outcome: Outcome
    found: Snapshot | None = None  # None if it was not read
    created: Mapping[str, Json] = {}  # the targets that the server assigned
    acknowledged: bool = False
    message: str = ""


class Ending(Struct, frozen=True):
    """What the caller is told, and what the ledger is."""

    report: Report
    closing: Closing
