"""What came of a write that was sent: by the server's answer, and by reading it back."""

from contextlib import suppress

from gateway.cel.expression import ExpressionError, Scope
from gateway.policy import restore_calls
from gateway.policy.decision import Send
from gateway.policy.outcome import Outcome
from gateway.policy.plan import Plan, ToolCall
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Item, Snapshot
from gateway.wire.jsontext import Json


def stopped_waiting(policy: Policy, call: ToolCall, result: Json) -> bool:
    """Whether the pack takes this answer for somebody's timeout, behind which the write goes on."""
    if policy.pack.in_doubt:
        with suppress(ExpressionError):  # An error often lacks the fields that a pack reads.
            return bool(policy.pack.in_doubt(_scope(policy, call, result)))
    return False


def refusal(policy: Policy, call: ToolCall, result: Json) -> Outcome | None:
    """CONFLICT or FAILED if the server refused the call, None if it acknowledged it."""
    rule, error = call.rule, result.get("isError")
    try:
        if rule.conflict and rule.conflict(_scope(policy, call, result)):
            return Outcome.CONFLICT
    except ExpressionError:
        if not error:
            raise
    failed = error or (rule.failed and rule.failed(_scope(policy, call, result)))
    return Outcome.FAILED if failed else None


def _scope(policy: Policy, call: ToolCall, result: Json) -> Scope:
    return Scope(result, args=call.arguments, vars=policy.variables)


def changed(before: Snapshot, after: Snapshot) -> list[Item]:
    """The items of `after` that differ. It may have keys that the write created."""
    old = {**before.taken, **before.named}
    return [
        item
        for key, item in {**after.taken, **after.named}.items()
        if key not in old or not old[key].holds_the_same(item)
    ]


def read_back(send: Send, result: Json, after: Snapshot) -> tuple[Outcome, bool]:
    """The outcome of an acknowledged write, and whether waiting for more to show is needless."""
    plan, before = send.plan, send.before
    for created in after.named.keys() - before.named.keys():
        if not after.named[created].present:
            return Outcome.NOT_APPLIED, False
    differing = changed(before, after)
    if send.wanted and plan.lookup:
        (item,) = after.named.values()
        holds = restore_calls.same(plan.lookup, item.content, send.wanted[0])
    elif plan.rule.expect:
        holds = plan.rule.expect(
            plan.scope(result, before=before.contents(), after=after.contents())
        )
    else:  # Nothing tells a write that was dropped, or has yet to show, from one not needed.
        whole = len(differing) == len(after.items())
        return Outcome.APPLIED if differing else Outcome.UNVERIFIED, whole
    if not holds:
        return Outcome.NOT_APPLIED, False
    whole = not after.taken or not any(item.present for item in after.taken.values())
    return Outcome.APPLIED if differing else Outcome.UNCHANGED, whole


def was_needless(plan: Plan, result: Json) -> bool:
    """Whether an acknowledged write that names no item was an empty batch, and is as expected."""
    rule = plan.rule
    empty_batch = rule.keys and not (rule.created or plan.wholesale)
    return bool(
        empty_batch and rule.expect and rule.expect(plan.scope(result, before={}, after={}))
    )


def earned(send: Send, after: Snapshot) -> list[Json]:
    """Each item written, with its revision if the writer made it or held the previous one.

    A merged write earns none: its author's copy lacks the others' changes, and with the new
    revision its next whole write would erase them.
    """
    if send.merged:
        told = {each["key"] for each in send.merged}
        return [*send.merged, *({"key": i.key} for i in after.named.values() if i.key not in told)]
    makes, proven = send.plan.rule.kind in ("create", "upsert"), {i.key for i in send.proven}
    shown = []
    for key, item in after.named.items():
        old, facts = send.before.named.get(key), {"key": item.key}
        knows = not old or old.key in proven or old.absent or (makes and not old.present)
        if knows and item.revision and not item.absent:
            facts["revision"] = item.revision
        if item.successor is not None:
            facts["successor"] = item.successor
        shown.append(facts)
    return shown
