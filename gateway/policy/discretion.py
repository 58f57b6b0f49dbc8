"""What a caller without `read` is told of its write: nothing that depends on others' content."""

from msgspec.structs import replace

from gateway.policy.outcome import Outcome
from gateway.policy.report import Report
from gateway.wire.jsontext import without

_FAILED = (
    "The store refused the write, or the gateway's look at its items. Its words may quote what it "
    "holds, so they go only to a caller with the right `read`."
)


def knows_its_items(report: Report) -> bool:
    """Whether the write succeeded, and its author made each item or held its last revision.

    Just then it has earned every revision, and the server's reply can tell it nothing new of them.
    """
    earned = ["revision" in item for item in report.items]
    return report.outcome.succeeded and bool(earned) and all(earned)


def without_content(report: Report) -> Report:
    """Return the report as such a caller may have it.

    That an add changed nothing would confirm a guess, and so would the name of the last writer.
    """
    items = [without(item, "lastWriter", "lastWriteAt") for item in report.items]
    report = replace(report, items=items, convergent=None)
    if report.outcome is Outcome.UNCHANGED:
        return replace(report, outcome=Outcome.APPLIED)
    if report.outcome is Outcome.FAILED and not report.replayed:
        return replace(report, message=_FAILED, items=[])
    return report
