"""One store's policy: from a call to its plan, and whether its caller may make it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gateway.cel.expression import ExpressionError, Scope
from gateway.packs import uncovered
from gateway.packs.lookup import Lookup, targets_of
from gateway.packs.pack import Pack, Rule, case_for
from gateway.policy.access import Access, Principal, Right
from gateway.policy.content import Match, Matcher, matches
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import RIGHTS, Plan, ToolCall
from gateway.policy.report import Refusal, Report, invalid, quoted
from gateway.policy.revision import IfMatch
from gateway.policy.tools.tool import Tool
from gateway.wire.jsontext import Json, without

MAX_KEY_LENGTH = 4096


@dataclass(frozen=True, slots=True)
class Terms:
    """The settings that bear on a decision."""

    enforced: bool = True
    remembered: bool = False  # also in observe mode
    merge: bool = False
    refuses_blind_retries: bool = True
    content_rules: Sequence[Matcher] = ()
    most_keys: int = 1000
    most_bytes: int = 8 * 2**20


class Policy:
    def __init__(
        self, store: str, pack: Pack, variables: Json, access: Access, terms: Terms
    ) -> None:
        self.store, self.pack, self.variables = store, pack, variables
        self.access, self.terms = access, terms
        self.fingerprint = pack.fingerprint(variables)
        self.lookups = pack.lookups_by_name()
        self._names = {id(lookup): name for name, lookup in self.lookups.items()}
        self.counts_versions = not self.lookups
        self.supersedes = any(rule.kind == "supersede" for rule in pack.rules())
        self.whole_readers = [t for t, cases in pack.tools.items() if any(c.items for c in cases)]

    def name_of(self, lookup: Lookup) -> str:
        return self._names.get(id(lookup), lookup.name)

    def patience(self, rule: Rule) -> float:
        """How long a write by this rule may take to show."""
        return self.pack.visible_within if rule.visible_within is None else rule.visible_within

    def may_read(self, principal: Principal) -> bool:
        return self.access.holds(principal, "read")

    def may_call(self, principal: Principal, tool: Tool) -> bool:
        for rule in tool.cases:
            for right in RIGHTS[rule.kind]:
                if self.access.holds(principal, right):
                    return True
        return False

    def may_make_any_call(self, principal: Principal, tool: Tool) -> bool:
        """Whether the caller has every right that a call could turn out to need, for every key."""
        rights = {right for rule in tool.cases for right in RIGHTS[rule.kind]}
        return all(self.access.grant(principal, right) for right in rights)

    def plan(self, principal: Principal, tool: Tool, given: Any, size: int = 0) -> Plan:
        """Raises Refusal, or ExpressionError."""
        # If one more scope would let it try, `authorize` says which, once the keys are known.
        if not self.may_call(principal, tool) and not any(
            self.may_call(each, tool) for each in self.access.step_ups(principal).values()
        ):
            refusal = self.denial(principal, RIGHTS[tool.cases[-1].kind])
            if not self.terms.content_rules:  # A key may hold what one of those would match.
                with suppress(Refusal, ExpressionError):
                    refusal.keys = [*self._plan(principal, tool, given).targets]
            raise refusal
        return self._plan(principal, tool, given, size)

    def _plan(self, principal: Principal, tool: Tool, given: Any, size: int = 0) -> Plan:
        if not isinstance(given, dict):
            raise invalid("`arguments` must be an object.")
        arguments = without(given, tool.if_match)
        if_match = given.get(tool.if_match) or ""
        if not isinstance(if_match, str):
            raise invalid(f"`{tool.if_match}` must be one string: revisions separated by commas.")
        if problem := tool.schema.problem(arguments):
            problem = tool.schema.problem(arguments := tool.schema.converted(arguments))
        if problem:
            stray = _stray(tool, arguments)
            raise invalid(f"The arguments do not fit the tool's schema: {problem}. {stray}".strip())

        scope = Scope(args=arguments, vars=self.variables)
        rule = _case(tool.cases, scope, tool)
        if rule.kind != "read" and (stray := _stray(tool, arguments)):
            raise invalid(stray)
        targets = self._targets(rule, scope)
        lookup = rule.lookup or self.pack.lookup
        revisions = IfMatch(if_match)
        return Plan(
            principal, tool, rule, lookup, arguments, self.variables, revisions, targets, size=size
        )

    def call(self, tool: str, arguments: Json) -> ToolCall:
        """One of the calls that a pack makes up. Raises Refusal, or ExpressionError."""
        scope = Scope(args=arguments, vars=self.variables)
        return ToolCall(tool, _case(self.pack.tools.get(tool, ()), scope), arguments)

    def _targets(self, rule: Rule, scope: Scope) -> dict[str, Json]:
        if not rule.keys:
            return {}
        named = targets_of(rule.keys, scope, most := self.terms.most_keys)
        if len(named) > most:
            raise invalid(f"One write may name {most} items at most; split it.")
        targets: dict[str, Json] = {}
        for target in named:
            key = target["key"]
            if len(key) > MAX_KEY_LENGTH:
                raise invalid(f"An item's key may have {MAX_KEY_LENGTH} characters at most.")
            if key in targets and (rule.kind == "create" or targets[key] != target):
                raise invalid(f"The call names {quoted(key)} twice; name it once.")
            targets[key] = target
        return targets

    def authorize(self, plan: Plan) -> None:
        """Check access as far as it can be before the lookup."""
        if keys := self._ungranted(plan, plan.principal):
            refusal = self.denial(plan.principal, RIGHTS[plan.rule.kind], keys[0])
            wider = self.access.step_ups(plan.principal).items()
            refusal.scopes = [scope for scope, each in wider if not self._ungranted(plan, each)]
            raise refusal

    def _ungranted(self, plan: Plan, principal: Principal) -> list[str | None]:
        rights, access = RIGHTS[plan.rule.kind], self.access
        if plan.targets and plan.lookup and plan.lookup.key:  # Only the lookup knows the keys.
            return [] if any(access.holds(principal, right) for right in rights) else [None]
        keys: list[str | None] = [*plan.targets] or [None]
        if access.grant(principal, rights[0]):  # for every key
            return []
        return [k for k in keys if not any(access.grant(principal, right, k) for right in rights)]

    def denial(
        self, principal: Principal, rights: Sequence[Right], key: str | None = None
    ) -> Refusal:
        return denial(self.store, self.access, principal, rights, key)


def denial(
    store: str,
    access: Access,
    principal: Principal,
    rights: Sequence[Right],
    key: str | None = None,
) -> Refusal:
    """For a caller that has none of `rights`."""
    if access.read_only and "read" not in rights:
        message = f"The store {store} is read-only."
        return Refusal(Report(Outcome.FORBIDDEN, message), reason=Reason.READ_ONLY)
    needed = f"`{rights[0]}`"
    if len(rights) > 1:
        needed += f" (for a new item) and `{rights[1]}` (for one that exists)"
    where = "" if key is None else f"for {quoted(key)} "
    message = (
        f"{quoted(principal.name)} lacks the right {needed} {where}on the store {store}; "
        "the gateway's operator can grant it."
    )
    scopes = access.scopes(rights[-1], key, principal.name) if principal.scoped else None
    refusal = Refusal(Report(Outcome.FORBIDDEN, message), scopes, Reason.NO_GRANT)
    refusal.keys = [] if key is None else [key]
    return refusal


def check_content(rules: Sequence[Matcher], sent: Any) -> None:
    if match := next(matches(rules, sent), None):
        raise content_refusal(match)


def content_refusal(match: Match) -> Refusal:
    message = f"The arguments match the store's content rule `{match.rule}`; leave that out."
    return Refusal(Report(Outcome.FORBIDDEN, message, reason=Reason.CONTENT))


def _case(cases: Sequence[Rule], scope: Scope, tool: Tool | None = None) -> Rule:
    if rule := case_for(cases, scope):
        return rule
    if words := next((case.otherwise for case in cases if case.otherwise), None):
        raise invalid(words)
    if not tool:
        raise invalid("The store's pack has no rule for a tool that this needs.")
    raise invalid(uncovered.advice(cases, scope, tool.schema.problem))


def _stray(tool: Tool, arguments: Json) -> str:
    if not (extra := arguments.keys() - tool.schema.declared):
        return ""
    return (
        f"The tool has no argument {quoted(min(extra)[:100])}. If your host adds it to every "
        "call, the gateway's operator can list it in the store's `drop_arguments`."
    )
