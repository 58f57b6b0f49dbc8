"""The lines that `explain` prints, each with the place in the config or pack that is behind it."""

from gateway.config import packs
from gateway.config.load import Config
from gateway.config.private import family
from gateway.policy.access import Grant, Principal, Right
from gateway.policy.content import broken_rule
from gateway.policy.decision import Send
from gateway.policy.plan import RIGHTS, Plan
from gateway.policy.report import quoted
from gateway.policy.snapshot import Snapshot
from gateway.policy.tools.tool import Tool
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

_MOST_KEYS = 20


class Findings:
    def __init__(self, config: Config, store: Store, principal: Principal) -> None:
        self.config, self.store, self.principal = config, store, principal
        self.lines: list[str] = []

    def add(self, topic: str, finding: str, place: str = "") -> None:
        self.lines.append(f"{topic:<10} {finding}")
        if place:
            self.lines.append(f"{'':<12} {place}")

    def describe(self, send: Send) -> None:
        if send.waived:
            reason = send.waived.reason or send.waived.outcome
            self.add("observe", f"not enforced: {reason}", self.setting("mode"))
        elif send.blind:
            self.add("retry", "blind; the store is set to count", self.setting("blind_retry"))
        if send.merged:
            self.add("merge", "stale, and merged with others' changes", self.setting("merge"))
        if send.plan.rule.composed:
            self.add("calls", ", then ".join(call.tool for call in send.calls))

    def keys(self, plan: Plan, found: Snapshot | None) -> None:
        rights = RIGHTS[plan.rule.kind]
        if found:
            needs = [(plan.right_for(item), item.key) for item in found.named.values()]
            grant = self.store.access.grant
            needs.sort(key=lambda need: grant(self.principal, *need) is not None)
            for right, key in needs[:_MOST_KEYS]:
                self.access((right,), key)
        elif plan.targets and plan.lookup and plan.lookup.key:
            self.access(rights, None, any_key=True)
        else:
            keys: list[str | None] = [*plan.targets]
            for spelled in keys[:_MOST_KEYS] or [None]:
                self.access(rights, spelled)

    def case(self, tool: Tool, index: int) -> None:
        rule = tool.cases[index]
        when = f", when {' '.join(rule.when.source.split())}" if rule.when else ""
        self.add("pack", f"kind {rule.kind}{when}", self.pack("tools", tool.name, index))

    def access(self, rights: tuple[Right, ...], key: str | None, *, any_key: bool = False) -> None:
        store, principal = self.store, self.principal
        for right in rights:
            need = f"`{right}`" + ("" if key is None else f" for {quoted(key)}")
            found = store.access.held(principal, right)
            if grants := [grant for grant in found if any_key or grant.covers(key, principal.name)]:
                for grant in grants if any_key else grants[:1]:
                    self.add("access", f"{need} is granted{_limit(grant)}", self._grant(grant))
            elif store.access.read_only and right != "read":
                self.add("access", f"{need} is off: read-only", self.setting("read_only"))
            elif found:
                for grant in found:
                    self.add(
                        "access", f"{need} is outside its grant{_limit(grant)}", self._grant(grant)
                    )
            else:
                self.add("access", f"{need} is in no grant to this caller", self.setting("access"))

    def content(self, arguments: Json | None) -> None:
        rules = self.store.settings.refuse_content
        if rule := broken_rule(rules, arguments or {}):
            self.add("content", rule.name, self.setting("refuse_content", rules.index(rule)))

    def rate(self, kind: str) -> None:
        if rate := getattr(self.store.settings.rate_limits, kind):
            finding = f"at most {rate.calls} {kind}s in {rate.seconds:g} s; use so far is not seen"
            self.add("rate", finding, self.setting("rate_limits", kind))

    def _grant(self, grant: Grant) -> str:
        return self.setting("access", self.store.settings.access.index(grant))

    def setting(self, *at: str | int) -> str:
        return self.config.document.place(("stores", family(self.store.name), *at))

    def pack(self, *at: str | int) -> str:
        return packs.place(self.config.pack_documents[self.store.name], at)


def _limit(grant: Grant) -> str:
    return f" (keys {quoted(grant.keys)})" if grant.keys else ""
