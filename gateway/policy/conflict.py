"""What the loser is told. It is written for a model that has never heard of the gateway."""

from gateway.policy.decision import Item, Items, Objection, contents
from gateway.policy.expression import ExpressionError
from gateway.policy.plan import Plan, Policy
from gateway.policy.report import Report, quoted
from gateway.policy.revision import marked
from gateway.wire.jsontext import Json, dumps

_MOST_CONTENT = 8192  # bytes of items' content in one conflict

_HAPPENED = {
    "stale": "was changed by {who} after you read it",
    "exists": "already exists, written by {who}",
    "deleted": "was deleted by {who} after you read it",
    "superseded": "was already corrected by {who}",
    "backend": "was changed by {who} first, and the store itself refused your write",
    "blind_retry": "was changed by {who}, and you repeated your refused call without reading it",
}


def _is_convergent(plan: Plan, before: Items) -> bool:
    """Whether the store already holds what the write was to leave there."""
    held = contents(before)
    try:
        return bool(plan.rule.expect and plan.rule.expect(plan.scope(before=held, after=held)))
    except ExpressionError:  # It needs the result, or an item that is gone.
        return False


def refusal_report(policy: Policy, plan: Plan, before: Items, failed: Objection) -> Report:
    if failed.reason == "precondition_required":
        return _missing_precondition(plan, failed.items)
    shown = _shown(policy, plan, failed.items)
    convergent = _is_convergent(plan, before)
    message = "Your write was not made: " + _what_happened(failed)
    if convergent:
        message += (
            " The store already holds what you meant to write, so you are done, unless your"
            " change was to come on top of theirs, as in counting. If it was:"
        )
    message += " " + _next_step(plan, failed, all("revision" in each for each in shown))
    return Report("conflict", message, shown, failed.reason, convergent)


def _missing_precondition(plan: Plan, items: list[Item]) -> Report:
    # No revision is given here: a caller could send it back without ever seeing the content.
    argument = f"`{plan.tool.if_match}`"
    if not items and plan.rule.require:
        needed = " ".join(plan.rule.require.source.split())
        message = f"This call needs the store's own precondition: `{needed}` must hold."
    else:
        message = (
            f"Other agents share this memory, and {argument} has no revision of the items below. "
            f"Read each one whole, then call again with their revisions in {argument}, separated "
            "by commas."
        )
        if not all(item.exists for item in items):
            message += f" An item that does not exist has no revision: to add it, omit {argument}."
    return Report("precondition_required", message, [{"key": item.key} for item in items])


def _what_happened(failed: Objection) -> str:
    if not failed.items:
        return "the store itself refused it as a conflict."
    item, others = failed.items[0], len(failed.items) - 1
    who = "someone outside the gateway" if item.drifted else "another writer"
    if item.writer is not None:
        who = f"{quoted(item.writer)} at {item.written_at}"
    more = f" The same goes for {others} more, listed below." if others else ""
    return f"{quoted(item.key)} {_HAPPENED[failed.reason].format(who=who)}.{more}"


def _next_step(plan: Plan, failed: Objection, shown: bool) -> str:
    argument = f"`{plan.tool.if_match}`"
    if failed.reason == "superseded":
        successor = quoted(failed.items[0].successor)
        return f"Read its successor {successor}, and correct that if it still needs it."
    if failed.reason == "deleted":
        return f"If it should exist after all, create it anew, without {argument}."
    if failed.reason == "exists":
        return "Look at what it holds, then add to it or correct it instead of creating it."
    if failed.reason == "stale" and shown:
        return (
            "Below is what it holds now. Work out your change again from that, and call with new "
            f"arguments and the revision below as {argument}. Do not repeat the same call: that "
            "would undo their work."
        )
    return "Read it again, and work out your change from what it holds now."


def _shown(policy: Policy, plan: Plan, items: list[Item]) -> list[Json]:
    """Who wrote each item; and, to a reader, its content with its revision, never one alone."""
    room = _MOST_CONTENT if policy.access.holds(plan.principal, "read") else 0
    signature, shown = plan.signature(), []
    for item in items:
        facts: Json = {"key": item.key}
        if item.revision and item.looked_up and (size := len(dumps(item.content))) <= room:
            room -= size
            facts |= {"revision": marked(item.revision, signature), "content": item.content}
        if item.writer is not None:
            facts |= {"lastWriter": item.writer, "lastWriteAt": item.written_at}
        if item.successor is not None:
            facts["successor"] = item.successor
        shown.append(facts)
    return shown
