"""A call's answer as its caller gets it: the less it knows of the gateway, the less it hears."""

from collections.abc import Awaitable

from msgspec import Struct

from gateway.policy.access import Principal
from gateway.policy.discretion import knows_its_items, without_content
from gateway.policy.outcome import Outcome
from gateway.policy.report import Report
from gateway.policy.rules import Policy, Terms
from gateway.policy.tools.tool import Tool
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json, member, without
from gateway.wire.messages import RpcError

# These ask the client itself for something, and it knows them only as errors.
_FOR_THE_CLIENT = (mcp.MISSING_CAPABILITY, mcp.HEADER_MISMATCH)
_AS_THE_SERVER_SAYS = (Outcome.READ, Outcome.APPLIED, Outcome.UNCHANGED)


class Answer(Struct, frozen=True):
    """The report, with what the server itself said."""

    report: Report
    result: Json | None = None
    error: RpcError | None = None


def reply_to(policy: Policy, principal: Principal, tool: Tool, answer: Answer) -> Json:
    """Raises RpcError. A server's words may quote what it holds, so not everyone gets them."""
    report, error = answer.report, answer.error
    asks = report.outcome is Outcome.INPUT_REQUIRED or (error and error.code in _FOR_THE_CLIENT)
    may_hear = policy.may_read(principal) or knows_its_items(report)
    if may_hear or (asks and report.outcome is not Outcome.PARTIAL):
        return reply(policy.terms, tool, answer)
    return without_content(report).attach(None, tool.report_field)


async def reply_unobserved(
    policy: Policy, principal: Principal, tool: Tool, sending: Awaitable[Json]
) -> Json:
    """As `reply_to`, for a call that observe mode sends on as it came."""
    if policy.may_read(principal):
        return await sending
    try:
        result = await sending
    except RpcError as error:
        return reply_to(policy, principal, tool, Answer(Report(Outcome.FAILED), None, error))
    ended = Outcome.FAILED if result.get("isError") else Outcome.UNVERIFIED
    outcome = ended if mcp.is_complete(result) else Outcome.INPUT_REQUIRED
    return reply_to(policy, principal, tool, Answer(Report(outcome), result))


def reply(terms: Terms, tool: Tool, answer: Answer) -> Json:
    """Raises RpcError."""
    report, result, error = answer.report, answer.result, answer.error
    plainly_failed = report.outcome is Outcome.FAILED and not report.items
    if error and (
        not terms.enforced
        or (error.code in _FOR_THE_CLIENT and report.outcome is not Outcome.PARTIAL)
    ):
        raise error
    if result and (not terms.enforced or report.outcome is Outcome.INPUT_REQUIRED):
        return result
    if result and not mcp.is_complete(result):  # A later step of a composed call asked for input.
        result = None
    if report.outcome.succeeded and tool.cases[0].composed:
        result = None  # That is the last step's, and would say "deleted" of a replacement.
    if not terms.remembered:
        return report.attach(result, tool.report_field)

    if error and plainly_failed:
        raise error
    if result and (
        (report.outcome in _AS_THE_SERVER_SAYS and not report.merged)
        or (plainly_failed and result.get("isError"))
    ):
        return report.attach_quietly(result)
    schema = member(tool.definition, "outputSchema")
    if not schema or not report.outcome.succeeded:
        return report.attach(result, tool.report_field)
    if result:
        return report.attach_within_schema(result)
    # A replay has no result to fit the schema with, and clients raise on a success without one.
    return without(report.attach(), "structuredContent") | {"isError": True}
