"""The calls that make an item hold a given content, as its pack describes them."""

from typing import Any

from gateway.cel.expression import Scope
from gateway.merge.three_way import Collision, elements
from gateway.packs.lookup import Address, Lookup, targets_of
from gateway.packs.pack import Rule
from gateway.policy.access import Principal
from gateway.policy.origin import Restore
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import Plan, ToolCall
from gateway.policy.report import Refusal, Report, quoted
from gateway.policy.revision import IfMatch
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Snapshot
from gateway.policy.tools.tool import Tool
from gateway.wire.jsontext import Json, dumps

ELSEWHERE = "its name now leads to another item"


def plan(policy: Policy, operator: str, address: Address, origin: Restore) -> Plan:
    """Which calls it will take is not known yet, so it is planned for the widest of them."""
    rules = [
        rule for each in address.lookup.restore for rule in policy.pack.tools.get(each.tool, ())
    ]
    rule = Rule.model_construct(
        kind="correct",
        takes=next((each.takes for each in rules if each.takes and origin.may_take), None),
        visible_within=max(map(policy.patience, rules), default=0),
    )
    tool = Tool({"name": origin.tool}, (), explicit=False)
    tool.cases = [rule]
    principal, targets = Principal.of(operator), {address.target["key"]: address.target}
    lookup, variables = address.lookup, policy.variables
    return Plan(principal, tool, rule, lookup, {}, variables, IfMatch(""), targets, origin)


def restore_calls(
    address: Address, variables: Json, now: Any, wanted: Any
) -> list[tuple[str, Json]]:
    """Each tool with its arguments; none if the pack cannot. Raises ExpressionError."""
    lookup, target = address.lookup, address.target
    scope = Scope(key=target["key"], target=target, vars=variables, now=now, wanted=wanted)
    return [(each.tool, each.arguments(scope)) for each in lookup.restore if each.when(scope)]


def resolved(address: Address, variables: Json) -> list[Address]:
    """Where the item may be today, each with the key that it has there. Raises ExpressionError."""
    lookup, target = address.lookup, address.target
    if not lookup.resolve:
        return [address]
    scope = Scope(key=target["key"], target=target, vars=variables)
    return [Address(lookup, each) for each in targets_of(lookup.resolve, scope, 8)] or [address]


def same(lookup: Lookup, one: Any, other: Any) -> bool:
    """Whether two contents are equal, but for the order within their sets."""

    def canonical(content: Any) -> bytes:
        if isinstance(content, dict):
            sets = [name for name in lookup.sets if isinstance(content.get(name), list)]
            content = content | {n: sorted(map(bytes.hex, elements(content[n]))) for n in sets}
        return dumps(content, sort=True)

    return canonical(one) == canonical(other)


def towards(policy: Policy, origin: Restore, found: Snapshot) -> tuple[list[ToolCall], Any]:
    """The calls, and the content that they are to leave. Raises Refusal."""
    (item,) = found.named.values()
    assert item.address
    named: list[Json] = [{"key": item.key}]
    if policy.access.read_only:
        raise Refusal(Report(Outcome.FORBIDDEN, f"The store {policy.store} is read-only."))
    if resolved(item.address, policy.variables)[-1].target["key"] != item.address.target["key"]:
        raise Refusal(Report(Outcome.INVALID, f"{ELSEWHERE.capitalize()}.", named))
    try:
        wanted = origin.content(item)
    except Collision as why:
        raise Refusal(Report(Outcome.CONFLICT, str(why), named, Reason.STALE, False)) from None
    if same(item.address.lookup, item.content, wanted):
        raise Refusal(Report(Outcome.UNCHANGED, items=named))
    steps = restore_calls(item.address, policy.variables, item.content, wanted)
    if not steps:
        cannot = "delete an item" if wanted is None else "make the item hold that"
        raise Refusal(Report(Outcome.INVALID, f"The store's tools cannot {cannot}.", named))
    calls = [policy.call(tool, arguments) for tool, arguments in steps]
    if any(call.rule.changes_unnamed for call in calls):
        message = "Putting it back would change other items, which the pack cannot name."
        raise Refusal(Report(Outcome.INVALID, message, named))
    if not origin.may_take and any(call.rule.takes for call in calls):
        raise Refusal(
            Report(Outcome.CONFLICT, "It has changed meanwhile.", named, Reason.STALE, False)
        )
    if found.taken and any(call.rule.takes for call in calls):
        first, others = quoted(next(iter(found.taken))), len(found.taken) - 1
        message = f"Putting it back would remove {first}{f' and {others} more' if others else ''}."
        raise Refusal(Report(Outcome.INVALID, message, named))
    return calls, wanted
