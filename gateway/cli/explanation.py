"""One call's way through the checks of coherence/tools.py, with the line behind each."""

import asyncio

from gateway.coherence.lookup import look_up
from gateway.coherence.store import Store
from gateway.config import packs
from gateway.config.document import nearest
from gateway.config.load import Config
from gateway.policy import decision
from gateway.policy.access import Grant, Principal, Right
from gateway.policy.conflict import refusal_report
from gateway.policy.content import broken_rule
from gateway.policy.expression import ExpressionError
from gateway.policy.plan import RIGHTS, Plan, Policy, denial
from gateway.policy.report import Refusal, Report, quoted
from gateway.policy.tool import Tool
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import UpstreamError
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError

_PATIENCE = 10  # seconds for the server to list its tools
_MOST_KEYS = 20


class Explanation:
    def __init__(self, config: Config, store: Store, principal: Principal, tool: str) -> None:
        self._config, self._store, self._principal, self._name = config, store, principal, tool
        self._live = False
        self.lines: list[str] = []

    def add(self, topic: str, finding: str, place: str = "") -> None:
        self.lines.append(f"{topic:<10} {finding}")
        if place:
            self.lines.append(f"{'':<12} {place}")

    async def decide(self, arguments: Json | None) -> bool:
        store = self._store
        self.add("store", f"{store.name}, mode {store.settings.mode}", self._setting())
        try:
            tool = await self._tool(arguments or {})
            if not store.policy:
                self._plain(arguments)
            elif arguments is None:
                self._any_call(store.policy, tool)
            else:
                await self._guarded(store.policy, tool, arguments)
        except Refusal as refusal:
            report = refusal.report
            outcome = f"{report.outcome} ({report.reason})" if report.reason else report.outcome
            self.add("decision", f"refused, {outcome}: {report.message}")
            if refusal.scopes:
                self.add("", f"HTTP 403, insufficient_scope: {refusal.scopes[0]}")
            return False
        some = " for some arguments; give ARGUMENTS to explain one call"
        self.add("decision", "allowed" + (some if arguments is None and store.policy else ""))
        return True

    async def _tool(self, arguments: Json) -> Tool:
        store, name = self._store, self._name
        cases = store.pack.tools.get(name, []) if store.pack else []
        if store.pack and not cases:
            advice = nearest(name, (tool for tool, each in store.pack.tools.items() if each))
            self.add("pack", f"does not name this tool; {advice}", self._pack("tools"))
            raise _forbidden("A tool that the pack does not name is hidden and refused.")
        if store.pins is not None and name not in store.pins:
            self.add("pins", "this tool is not among them", self._setting("pins"))
            raise _forbidden("The tool is not pinned; review it with `coherence-gateway pin`.")
        if problem := await self._list_tools():
            if store.pins:
                basis, definition = "its pinned definition is used", store.pins[name]
            else:
                declared: Json = {key: {} for key in arguments if key != "if_match"}
                basis = "the arguments are not checked against its schema"
                definition = {"inputSchema": {"properties": declared}}
            self.add("server", f"{problem}, so {basis}")
            try:
                return Tool(definition | {"name": name}, cases, enforced=store.enforced)
            except ValueError as error:
                raise _forbidden(f"The tool is not offered: {error}.") from None
        self._live = True
        if why := store.toolbox.withheld.get(name):
            self.add("tool", "withheld", self._setting("pins"))
            raise _forbidden(f"The tool is not offered: {why}.")
        if name not in store.toolbox.offered and (store.pack or store.pins):
            raise Refusal(Report("invalid", "The server does not list this tool."))
        return store.toolbox.offered.get(name) or Tool({"name": name}, (), enforced=False)

    async def _list_tools(self) -> str | None:
        """What stood in the way, if anything."""
        seconds = min(self._store.timeouts.read, _PATIENCE)
        try:
            async with asyncio.timeout(seconds):
                await self._store.upstream.catalogue.get("tools/list", seconds)
        except (UpstreamError, TimeoutError) as error:
            return str(error) or "did not answer in time"
        except RpcError:
            return "refused to list its tools"
        return None

    def _plain(self, arguments: Json | None) -> None:
        store = self._store
        self.add("pack", "none, so every tool needs `admin`", self._setting("policy"))
        self._access(("admin",), None)
        if not store.admits(self._principal, "admin"):
            raise denial(store.name, store.access, self._principal, "admin")
        self._rate("write")
        self._content(arguments)

    def _any_call(self, policy: Policy, tool: Tool) -> None:
        for index, rule in enumerate(tool.cases):
            self._case(tool, index)
            self._access(RIGHTS[rule.kind], None, any_key=True)
        if not policy.may_call(self._principal, tool):
            raise policy.denial(self._principal, RIGHTS[tool.cases[-1].kind][-1])

    async def _guarded(self, policy: Policy, tool: Tool, arguments: Json) -> None:
        try:
            await self._steps(policy, tool, arguments)
            return
        except ExpressionError as error:
            report = Report("invalid", f"On these arguments {error}.")
        except Refusal as refusal:
            if self._store.enforced or refusal.report.outcome == "forbidden":
                raise
            report = refusal.report
        if self._store.enforced or not policy.may_make_any_call(self._principal, tool):
            raise Refusal(report)
        self.add("observe", f"sent on unobserved: {report.message}", self._setting("mode"))
        if any(rule.kind != "read" for rule in tool.cases):
            self._content(arguments)

    async def _steps(self, policy: Policy, tool: Tool, arguments: Json) -> None:
        try:
            plan = policy.plan(self._principal, tool, arguments)
        except (Refusal, ExpressionError):
            self._any_call(policy, tool)
            raise
        self._case(tool, next(n for n, case in enumerate(tool.cases) if case is plan.rule))
        writes = plan.rule.kind != "read"
        if writes:
            self._content(plan.arguments)
        before = None
        try:
            policy.authorize(plan)
            if plan.lookup and plan.targets and self._live:
                before = await look_up(self._store, plan.lookup, plan.targets, Trace())
        finally:
            self._keys(plan, before)
        if before:
            decision.authorize(policy, plan, before)
        self._rate("write" if writes else "read")
        if writes:
            self._precondition(policy, plan, before)

    def _keys(self, plan: Plan, before: decision.Items | None) -> None:
        rights = RIGHTS[plan.rule.kind]
        if before:
            needs = [(rights[-1 if item.exists else 0], item.key) for item in before.values()]
            grant = self._store.access.grant
            needs.sort(key=lambda need: grant(self._principal, *need) is not None)
            for right, key in needs[:_MOST_KEYS]:
                self._access((right,), key)
        elif plan.targets and plan.lookup and plan.lookup.key:
            self._access(rights, None, any_key=True)
        else:
            keys: list[str | None] = [*plan.targets]
            for spelled in keys[:_MOST_KEYS] or [None]:
                self._access(rights, spelled)

    def _precondition(self, policy: Policy, plan: Plan, before: decision.Items | None) -> None:
        if before is None and plan.rule.kind == "correct" and not plan.if_match:
            # This is refused whatever the items hold.
            before = {key: decision.Item(key, True, False, None) for key in plan.targets}
        if plan.targets and before is None:
            holder = "the server" if plan.lookup else "the ledger"
            self.add("unchecked", f"the precondition, and all else that needs {holder}'s state")
        elif failed := decision.objection(plan, before or {}):
            report = refusal_report(policy, plan, before or {}, failed)
            if self._store.enforced:
                raise Refusal(report)
            self.add("observe", f"not enforced: {failed.reason}", self._setting("mode"))
        elif repeated := decision.blind_retry(plan, before or {}):
            setting = self._store.settings.blind_retry
            self.add("retry", f"blind; the store is set to {setting}", self._setting("blind_retry"))
            if setting == "refuse" and self._store.enforced:
                failed = decision.Objection("blind_retry", repeated)
                raise Refusal(refusal_report(policy, plan, before or {}, failed))

    def _case(self, tool: Tool, index: int) -> None:
        rule = tool.cases[index]
        when = f", when {' '.join(rule.when.source.split())}" if rule.when else ""
        self.add("pack", f"kind {rule.kind}{when}", self._pack("tools", tool.name, index))

    def _access(self, rights: tuple[Right, ...], key: str | None, *, any_key: bool = False) -> None:
        store, principal = self._store, self._principal
        for right in rights:
            need = f"`{right}`" + ("" if key is None else f" for {quoted(key)}")
            found = store.access.held(principal, right)
            if grants := [grant for grant in found if any_key or grant.covers(key)]:
                for grant in grants if any_key else grants[:1]:
                    self.add("access", f"{need} is granted{_limit(grant)}", self._grant(grant))
            elif store.access.read_only and right != "read":
                self.add("access", f"{need} is off: read-only", self._setting("read_only"))
            elif found:
                for grant in found:
                    self.add(
                        "access", f"{need} is outside its grant{_limit(grant)}", self._grant(grant)
                    )
            else:
                self.add("access", f"{need} is in no grant to this caller", self._setting("access"))

    def _content(self, arguments: Json | None) -> None:
        rules = self._store.settings.refuse_content
        if rule := broken_rule(rules, arguments or {}):
            self.add("content", rule.name, self._setting("refuse_content", rules.index(rule)))
            message = f"The arguments match the store's content rule `{rule.name}`."
            raise Refusal(Report("forbidden", message, reason="content"))

    def _rate(self, kind: str) -> None:
        if rate := getattr(self._store.settings.rate_limits, kind):
            finding = f"at most {rate.calls} {kind}s in {rate.seconds:g} s; use so far is not seen"
            self.add("rate", finding, self._setting("rate_limits", kind))

    def _grant(self, grant: Grant) -> str:
        return self._setting("access", self._store.settings.access.index(grant))

    def _setting(self, *at: str | int) -> str:
        return self._config.document.place(("stores", self._store.name, *at))

    def _pack(self, *at: str | int) -> str:
        return packs.place(self._config.pack_documents[self._store.name], at)


def _limit(grant: Grant) -> str:
    return f" (keys {quoted(grant.keys)})" if grant.keys else ""


def _forbidden(message: str) -> Refusal:
    return Refusal(Report("forbidden", message))
