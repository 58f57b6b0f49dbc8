"""What the gateway would decide about one call. It takes the gateway's own steps."""

import asyncio

from gateway.authoring.explain.findings import Findings
from gateway.cel.expression import ExpressionError
from gateway.coherence import admission, tools, unguarded
from gateway.coherence.write.survey import look_before, with_bases
from gateway.config.document import nearest
from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.opening import open_journal
from gateway.policy import additions
from gateway.policy.decision import decide
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import RIGHTS, Plan
from gateway.policy.presented import Presented
from gateway.policy.report import Refusal, Report, invalid
from gateway.policy.review import holding_rule
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Item, Presence, Snapshot
from gateway.policy.tools.tool import Tool, composed_definition
from gateway.stores.call import Call
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import UpstreamError
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError

_PATIENCE = 10  # seconds for the server to list its tools


class Explanation:
    def __init__(self, findings: Findings, tool: str) -> None:
        self._store, self._principal, self._name = findings.store, findings.principal, tool
        self._live = self._held = False
        self._lines = findings

    async def decide(self, arguments: Json | None) -> bool:
        store = self._store
        self._lines.add("store", f"{store.name}, mode {store.settings.mode}", self._lines.setting())
        params = {"name": self._name, "arguments": arguments or {}}
        call = Call(self._principal, "tools/call", params, Trace())
        try:
            tools.drop_arguments(store, call, tool := await self._tool(arguments or {}))
            if not store.policy:
                await self._plain(call, arguments)
            elif arguments is None:
                self._any_call(tool)
                if not store.policy.may_call(self._principal, tool):
                    raise store.policy.denial(self._principal, RIGHTS[tool.cases[-1].kind])
            else:
                await self._guarded(store.policy, call, tool)
        except Refusal as refusal:
            report = refusal.report
            if report.reason is Reason.CONTENT:
                self._lines.content(arguments)
            outcome = f"{report.outcome} ({report.reason})" if report.reason else report.outcome
            self._lines.add("decision", f"refused, {outcome}: {report.message}")
            if refusal.scopes:
                self._lines.add("", f"HTTP 403, insufficient_scope: {refusal.scopes[0]}")
            return False
        if self._held:
            self._lines.add("decision", "held, until an operator approves it")
            return False
        some = " for some arguments; give ARGUMENTS to explain one call"
        self._lines.add(
            "decision", "allowed" + (some if arguments is None and store.policy else "")
        )
        return True

    async def _tool(self, arguments: Json) -> Tool:
        store, name = self._store, self._name
        cases = store.pack.tools.get(name, []) if store.pack else []
        if store.pack and not cases:
            advice = nearest(name, (tool for tool, each in store.pack.tools.items() if each))
            self._lines.add("pack", f"does not name this tool; {advice}", self._lines.pack("tools"))
            raise _forbidden("A tool that the pack does not name is hidden and refused.")
        composed = cases[0].composed if cases else None
        if store.pins is not None and name not in store.pins and not composed:
            self._lines.add("pins", "this tool is not among them", self._lines.setting("pins"))
            raise _forbidden("The tool is not pinned; review it with `coherence-gateway pin`.")
        if problem := await self._list_tools():
            if composed:
                basis, definition = "its steps are not checked", composed_definition(name, composed)
            elif store.pins:
                basis, definition = "its pinned definition is used", store.pins[name]
            else:
                declared: Json = {key: {} for key in arguments if key != "if_match"}
                basis = "the arguments are not checked against its schema"
                definition = {"inputSchema": {"properties": declared}}
            self._lines.add("server", f"{problem}, so {basis}")
            try:
                return Tool(definition | {"name": name}, cases, explicit=store.explicit)
            except ValueError as error:
                raise _forbidden(f"The tool is not offered: {error}.") from None
        self._live = True
        if why := store.toolbox.withheld.get(name):
            self._lines.add("tool", "withheld", self._lines.setting("pins"))
            raise _forbidden(f"The tool is not offered: {why}.")
        if name not in store.toolbox.offered and (store.pack or store.pins):
            raise invalid("The server does not list this tool.")
        return store.toolbox.offered.get(name) or Tool({"name": name}, (), explicit=False)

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

    async def _plain(self, call: Call, arguments: Json | None) -> None:
        self._lines.add("pack", "none, so every tool needs `admin`", self._lines.setting("policy"))
        self._lines.access(("admin",), None)
        admission.require(self._store, call, "admin")
        self._lines.rate("write")
        await admission.check_content(self._store, call, arguments)

    def _any_call(self, tool: Tool) -> None:
        for index, rule in enumerate(tool.cases):
            self._lines.case(tool, index)
            self._lines.access(RIGHTS[rule.kind], None, any_key=True)

    async def _guarded(self, policy: Policy, call: Call, tool: Tool) -> None:
        store = self._store
        try:
            await self._steps(policy, call, tool)
        except Refusal as refusal:
            if not unguarded.passes_unobserved(store, call, tool, refusal.report):
                raise
            self._lines.add(
                "observe",
                f"sent on unobserved: {refusal.report.message}",
                self._lines.setting("mode"),
            )
            if tool.writes:
                await admission.check_content(store, call, call.params["arguments"])

    async def _steps(self, policy: Policy, call: Call, tool: Tool) -> None:
        """The gateway's own steps, up to its decision. All else here only names their lines."""
        store, found = self._store, None
        try:
            plan = await tools.plan_call(store, policy, call, tool)
        except Refusal:
            self._any_call(tool)
            raise
        self._lines.case(tool, plan.case)
        try:
            await admission.admit(store, policy, call, plan)
            if plan.lookup and plan.targets and self._live:
                found, _ = await look_before(store, plan, call.trace)
        finally:
            self._lines.keys(plan, found)
        self._lines.rate("read" if plan.rule.kind == "read" else "write")
        if not plan.rule.is_guarded_write:
            return
        if policy.terms.remembered and not plan.if_match:
            self._lines.add(
                "unchecked", "what the caller last read; it is taken to have read nothing"
            )
        if found is None and plan.rule.kind == "correct" and not plan.if_match:
            # This is refused whatever the items hold.
            found = Snapshot({key: Item(key, Presence.UNKNOWN) for key in plan.targets})
        if found is None and plan.targets:
            additions.check_call(policy, plan, Snapshot(), plan.arguments)  # as if all were new
            holder = "the server" if plan.lookup else "the ledger"
            self._lines.add(
                "unchecked", f"the precondition, and all else that needs {holder}'s state"
            )
            self._review(plan, Snapshot({k: Item(k, Presence.UNKNOWN) for k in plan.targets}))
            return
        found = found or Snapshot()
        presented = Presented.of(plan, found, {} if policy.terms.remembered else None)
        presented = await self._with_bases(found, presented)
        try:
            decided = decide(policy, plan, found, presented)
        except ExpressionError as error:
            decided = tools.undecidable(store, error)
        if isinstance(decided, Refusal):
            raise decided
        self._lines.describe(decided)
        if not decided.waived:
            self._review(decided.plan, decided.before)

    def _review(self, plan: Plan, items: Snapshot) -> None:
        settings = self._store.settings
        if (index := holding_rule(settings.review, plan, items)) is not None:
            self._held = settings.mode == "enforce"
            finding = (
                "this rule holds it" if self._held else "not enforced: this rule would hold it"
            )
            self._lines.add("review", finding, self._lines.setting("review", index))

    async def _with_bases(self, found: Snapshot, presented: Presented) -> Presented:
        if not self._store.settings.history or not presented.stale(found):
            return presented
        try:
            journal = open_journal(self._lines.config.settings.ledger)
            try:
                return await with_bases(self._store, journal, found, presented)
            finally:
                await journal.close()
        except (LedgerDown, LedgerUnusable):
            self._lines.add("unchecked", "the history, as the ledger cannot be read")
            return presented


def _forbidden(message: str) -> Refusal:
    return Refusal(Report(Outcome.FORBIDDEN, message))
