"""Whether a write is sent, and as which calls, given what its items hold. The one place."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.cel.expression import Scope
from gateway.merge.three_way import Collision
from gateway.policy import additions, conflict, restore_calls
from gateway.policy.change import Change
from gateway.policy.conflict import Objection
from gateway.policy.origin import Restore
from gateway.policy.outcome import Reason
from gateway.policy.plan import RIGHTS, Plan, ToolCall
from gateway.policy.presented import Presented
from gateway.policy.report import Refusal, Report, invalid, quoted
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Item, Snapshot
from gateway.wire.jsontext import Json, dumps

# A conflict goes before a missing revision.
_GRAVEST_FIRST = (
    *(Reason.SUPERSEDED, Reason.EXISTS, Reason.DELETED, Reason.STALE),
    Reason.PRECONDITION_REQUIRED,
)


class Send(Struct, frozen=True):
    plan: Plan  # with the arguments that are really sent
    calls: Sequence[ToolCall]
    before: Snapshot  # without the items that these calls leave alone
    proven: Sequence[Item] = ()  # those whose current revision the writer held
    merged: Sequence[Json] = ()  # for the report: the items that others had changed, and how
    wanted: tuple[Any] | None = None  # an operator's write: the content to leave
    blind: bool = False  # a blind retry, on a store that only counts them
    waived: Report | None = None  # observe mode: the refusal that is left out


Decision = Send | Refusal


def decide(policy: Policy, plan: Plan, found: Snapshot, presented: Presented) -> Decision:
    """Raises ExpressionError."""
    try:
        if isinstance(plan.origin, Restore):
            calls, wanted = restore_calls.towards(policy, plan.origin, found)
            found = found if any(call.rule.takes for call in calls) else Snapshot(found.named)
            additions.check_contents(policy, [i.content for i in found.named.values()], wanted)
            return Send(plan, _prepared(policy, calls, found), found, wanted=(wanted,))
        _authorize(policy, plan, found)
        return _for_caller(policy, plan, found, presented)
    except Refusal as refusal:
        return refusal


def _for_caller(policy: Policy, plan: Plan, found: Snapshot, presented: Presented) -> Send:
    terms, sent = policy.terms, plan
    objections = _objections(plan, found, presented)
    proven = [item for item in found.named.values() if presented.current(item)]
    repeated = _blind_retries(plan, found, presented, proven) if proven else []
    if repeated and terms.refuses_blind_retries:
        objections.append(Objection(Reason.BLIND_RETRY, repeated))

    merged: list[Json] = []
    # Whether a write merges depends on what others wrote, so it would tell that to any caller.
    if terms.merge and len(objections) == 1 and policy.may_read(plan.principal):
        with suppress(Collision):
            sent = _merge(policy, Change(plan, found), objections[0], presented)
            merged = conflict.merged_items(objections.pop().items, presented)
    additions.check_call(policy, sent, found, sent.arguments if terms.enforced else plan.arguments)
    waived = conflict.report(policy, plan, found, presented, objections[0]) if objections else None
    if not terms.enforced:
        as_it_came = [ToolCall(plan.tool.name, plan.rule, plan.arguments)]
        return Send(plan, as_it_came, found, proven, blind=bool(repeated), waived=waived)
    if waived:
        raise Refusal(waived)

    if merged:
        found = replace(found, named={key: found.named[key] for key in sent.targets})
    calls = _calls(policy, sent, found)
    for step in calls if plan.rule.composed else ():
        additions.check_call(policy, sent, found, step.arguments)
    return Send(sent, _prepared(policy, calls, found), found, proven, merged, blind=bool(repeated))


def _authorize(policy: Policy, plan: Plan, found: Snapshot) -> None:
    """Check access to each canonical key, now that it is known whether it exists."""
    if all(policy.access.grant(plan.principal, right) for right in RIGHTS[plan.rule.kind]):
        return  # for every key
    for item in found.named.values():
        if not policy.access.grant(plan.principal, right := plan.right_for(item), item.key):
            raise policy.denial(plan.principal, [right], item.key)


def _objections(plan: Plan, found: Snapshot, presented: Presented) -> list[Objection]:
    """Each precondition that the write fails."""
    failing: dict[Reason, list[Item]] = {}
    for item in found.named.values():
        if reason := _reason(plan, item, presented):
            failing.setdefault(reason, []).append(item)
    objections = [Objection(each, failing[each]) for each in _GRAVEST_FIRST if each in failing]
    # A revision of some other item proves nothing, and its caller believes that it does.
    if plan.if_match and found.named and plan.rule.kind != "create" and not presented.tokens:
        objections.append(Objection(Reason.PRECONDITION_REQUIRED, list(found.named.values())))
    if plan.rule.require and not plan.rule.require(plan.scope()):
        objections.append(Objection(Reason.PRECONDITION_REQUIRED, []))
    return objections


def _reason(plan: Plan, item: Item, presented: Presented) -> Reason | None:
    kind = plan.rule.kind
    if kind == "create":
        return Reason.EXISTS if item.present else None
    if item.successor is not None and "correct" in RIGHTS[kind]:
        return Reason.SUPERSEDED
    if presented.current(item):
        return None
    if item.key in presented.tokens:
        return Reason.DELETED if item.absent else Reason.STALE
    if kind == "correct" or (kind == "upsert" and item.present):
        return Reason.PRECONDITION_REQUIRED
    return Reason.DELETED if kind == "supersede" and item.absent else None


def _blind_retries(
    plan: Plan, found: Snapshot, presented: Presented, proven: list[Item]
) -> list[Item]:
    """The items that it would set back, on the revision given when this same call was refused."""
    if not any(token.mark for tokens in presented.tokens.values() for token in tokens):
        return []
    change = Change(plan, found)
    return [
        item
        for item in proven
        if all(t.mark and t.was_given_to(plan.signature()) for t in presented.current(item))
        and not change.undoes_nothing(item, item.content)
    ]


def _merge(policy: Policy, change: Change, objection: Objection, presented: Presented) -> Plan:
    """Raises Collision."""
    if objection.reason is Reason.EXISTS:
        return change.without(objection.items)
    if objection.reason is not Reason.STALE:
        raise Collision("only a changed item can be merged with")
    plan = change.onto(objection.items, presented)
    too_large = len(dumps(plan.arguments)) > policy.terms.most_bytes
    if too_large or plan.tool.schema.problem(plan.arguments):
        raise Collision("the merged text is more than a call may carry")
    return plan


def _calls(policy: Policy, plan: Plan, found: Snapshot) -> list[ToolCall]:
    rule = plan.rule
    own = [ToolCall(plan.tool.name, rule, plan.arguments)]
    if not rule.refuse and not rule.composed:
        return own
    scope = plan.scope(before=found.contents())
    if because := next((each.because for each in rule.refuse if each.when(scope)), None):
        raise invalid(because)
    if not rule.composed:
        return own
    steps = [step for step in rule.composed.calls if not step.when or step.when(scope)]
    if not steps:
        raise invalid(f"With these arguments {quoted(plan.tool.name)} has nothing to do.")
    return [policy.call(step.tool, step.arguments(scope)) for step in steps]


def _prepared(policy: Policy, calls: list[ToolCall], found: Snapshot) -> list[ToolCall]:
    """Return the calls with the arguments that the pack adds."""
    prepared = []
    for call in calls:
        if call.rule.set:
            scope = Scope(args=call.arguments, vars=policy.variables, before=found.contents())
            call = replace(call, arguments=call.arguments | call.rule.set(scope))
        prepared.append(call)
    return prepared


def corrected(send: Send) -> int:
    """How many items the write corrects or deletes."""
    plan, named, taken = send.plan, send.before.named, send.before.taken
    return len(taken) + sum(plan.right_for(i) == "correct" and not i.absent for i in named.values())


def touched(send: Send) -> int:
    """How many items the write makes, adds to, corrects or deletes. Unnamed ones count as one."""
    return max(len(send.before.canonical_keys()), 1)
