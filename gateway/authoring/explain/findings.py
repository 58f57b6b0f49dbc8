"""What the gateway would decide about one call, with the line behind each finding."""

import asyncio

from gateway.cel.expression import ExpressionError
from gateway.coherence import admission, tools
from gateway.coherence.write.survey import look_before, with_bases
from gateway.config import packs
from gateway.config.document import nearest
from gateway.config.load import Config
from gateway.config.private import family
from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.opening import open_journal
from gateway.policy import additions
from gateway.policy.access import Grant, Principal, Right
from gateway.policy.content import broken_rule
from gateway.policy.decision import Send, decide
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import RIGHTS, Plan
from gateway.policy.presented import Presented
from gateway.policy.report import Refusal, Report, invalid, quoted
from gateway.policy.review import holding_rule
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Item, Presence, Snapshot
from gateway.policy.tools.tool import Tool, composed_definition
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import UpstreamError
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError

_PATIENCE = 10  # seconds for the server to list its tools
_MOST_KEYS = 20


class Explanation:
    def __init__(self, config: Config, store: Store, principal: Principal, tool: str) -> None:
        self._config, self._store, self._principal, self._name = config, store, principal, tool
        self._live = self._held = False
        self.lines: list[str] = []

    def add(self, topic: str, finding: str, place: str = "") -> None:
        self.lines.append(f"{topic:<10} {finding}")
        if place:
            self.lines.append(f"{'':<12} {place}")

    async def decide(self, arguments: Json | None) -> bool:
        store = self._store
        self.add("store", f"{store.name}, mode {store.settings.mode}", self._setting())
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
                self._content(arguments)
            outcome = f"{report.outcome} ({report.reason})" if report.reason else report.outcome
            self.add("decision", f"refused, {outcome}: {report.message}")
            if refusal.scopes:
                self.add("", f"HTTP 403, insufficient_scope: {refusal.scopes[0]}")
            return False
        if self._held:
            self.add("decision", "held, until an operator approves it")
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
        composed = cases[0].composed if cases else None
        if store.pins is not None and name not in store.pins and not composed:
            self.add("pins", "this tool is not among them", self._setting("pins"))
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
            self.add("server", f"{problem}, so {basis}")
            try:
                return Tool(definition | {"name": name}, cases, explicit=store.explicit)
            except ValueError as error:
                raise _forbidden(f"The tool is not offered: {error}.") from None
        self._live = True
        if why := store.toolbox.withheld.get(name):
            self.add("tool", "withheld", self._setting("pins"))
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
        self.add("pack", "none, so every tool needs `admin`", self._setting("policy"))
        self._access(("admin",), None)
        admission.require(self._store, call, "admin")
        self._rate("write")
        await admission.check_content(self._store, call, arguments)

    def _any_call(self, tool: Tool) -> None:
        for index, rule in enumerate(tool.cases):
            self._case(tool, index)
            self._access(RIGHTS[rule.kind], None, any_key=True)

    async def _guarded(self, policy: Policy, call: Call, tool: Tool) -> None:
        store = self._store
        try:
            await self._steps(policy, call, tool)
        except Refusal as refusal:
            if not tools.passes_unobserved(store, call, tool, refusal.report):
                raise
            self.add(
                "observe", f"sent on unobserved: {refusal.report.message}", self._setting("mode")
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
        self._case(tool, plan.case)
        try:
            await admission.admit(store, policy, call, plan)
            if plan.lookup and plan.targets and self._live:
                found, _ = await look_before(store, plan, call.trace)
        finally:
            self._keys(plan, found)
        self._rate("read" if plan.rule.kind == "read" else "write")
        if not plan.rule.is_guarded_write:
            return
        if policy.terms.remembered and not plan.if_match:
            self.add("unchecked", "what the caller last read; it is taken to have read nothing")
        if found is None and plan.rule.kind == "correct" and not plan.if_match:
            # This is refused whatever the items hold.
            found = Snapshot({key: Item(key, Presence.UNKNOWN) for key in plan.targets})
        if found is None and plan.targets:
            additions.check_call(policy, plan, Snapshot(), plan.arguments)  # as if all were new
            holder = "the server" if plan.lookup else "the ledger"
            self.add("unchecked", f"the precondition, and all else that needs {holder}'s state")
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
        self._describe(decided)
        if not decided.waived:
            self._review(decided.plan, decided.before)

    def _review(self, plan: Plan, items: Snapshot) -> None:
        settings = self._store.settings
        if (index := holding_rule(settings.review, plan, items)) is not None:
            self._held = settings.mode == "enforce"
            finding = (
                "this rule holds it" if self._held else "not enforced: this rule would hold it"
            )
            self.add("review", finding, self._setting("review", index))

    async def _with_bases(self, found: Snapshot, presented: Presented) -> Presented:
        if not self._store.settings.history or not presented.stale(found):
            return presented
        try:
            journal = open_journal(self._config.settings.ledger)
            try:
                return await with_bases(self._store, journal, found, presented)
            finally:
                await journal.close()
        except (LedgerDown, LedgerUnusable):
            self.add("unchecked", "the history, as the ledger cannot be read")
            return presented

    def _describe(self, send: Send) -> None:
        if send.waived:
            reason = send.waived.reason or send.waived.outcome
            self.add("observe", f"not enforced: {reason}", self._setting("mode"))
        elif send.blind:
            self.add("retry", "blind; the store is set to count", self._setting("blind_retry"))
        if send.merged:
            self.add("merge", "stale, and merged with others' changes", self._setting("merge"))
        if send.plan.rule.composed:
            self.add("calls", ", then ".join(call.tool for call in send.calls))

    def _keys(self, plan: Plan, found: Snapshot | None) -> None:
        rights = RIGHTS[plan.rule.kind]
        if found:
            needs = [(plan.right_for(item), item.key) for item in found.named.values()]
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

    def _case(self, tool: Tool, index: int) -> None:
        rule = tool.cases[index]
        when = f", when {' '.join(rule.when.source.split())}" if rule.when else ""
        self.add("pack", f"kind {rule.kind}{when}", self._pack("tools", tool.name, index))

    def _access(self, rights: tuple[Right, ...], key: str | None, *, any_key: bool = False) -> None:
        store, principal = self._store, self._principal
        for right in rights:
            need = f"`{right}`" + ("" if key is None else f" for {quoted(key)}")
            found = store.access.held(principal, right)
            if grants := [grant for grant in found if any_key or grant.covers(key, principal.name)]:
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

    def _rate(self, kind: str) -> None:
        if rate := getattr(self._store.settings.rate_limits, kind):
            finding = f"at most {rate.calls} {kind}s in {rate.seconds:g} s; use so far is not seen"
            self.add("rate", finding, self._setting("rate_limits", kind))

    def _grant(self, grant: Grant) -> str:
        return self._setting("access", self._store.settings.access.index(grant))

    def _setting(self, *at: str | int) -> str:
        return self._config.document.place(("stores", family(self._store.name), *at))

    def _pack(self, *at: str | int) -> str:
        return packs.place(self._config.pack_documents[self._store.name], at)


def _limit(grant: Grant) -> str:
    return f" (keys {quoted(grant.keys)})" if grant.keys else ""


def _forbidden(message: str) -> Refusal:
    return Refusal(Report(Outcome.FORBIDDEN, message))
