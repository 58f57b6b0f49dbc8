"""What a call means to do: all that is known before any lookup."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gateway.cel.expression import Scope
from gateway.packs.lookup import Address, Lookup
from gateway.packs.pack import Rule
from gateway.policy.access import Principal, Right
from gateway.policy.origin import AGENT, Origin
from gateway.policy.revision import IfMatch
from gateway.policy.snapshot import Item
from gateway.policy.tools.tool import Tool
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json

# Any one of these rights lets a caller try. For an upsert the lookup settles which it needs.
RIGHTS: dict[str, tuple[Right, ...]] = {
    "read": ("read",),
    "append": ("add",),
    "create": ("add",),
    "upsert": ("add", "correct"),
    "correct": ("correct",),
    "supersede": ("correct",),
    "native": ("correct",),
    "bulk": ("admin",),
    "unguarded": ("unguarded",),
}


class Plan(Struct):
    principal: Principal
    tool: Tool
    rule: Rule
    lookup: Lookup | None
    arguments: Json  # without `if_match`
    variables: Json
    if_match: IfMatch
    targets: dict[str, Json]  # by key, as the call spells it
    origin: Origin = AGENT
    size: int = 0  # of the arguments, as JSON
    cleared: Json | None = None  # arguments in which the content rules have matched nothing
    _signature: str = ""

    def scope(self, result: Json | None = None, **more: Any) -> Scope:
        return Scope(result, args=self.arguments, vars=self.variables, **more)

    def giving(self, arguments: Json, targets: dict[str, Json]) -> "Plan":
        """The same call, as a merge has rewritten it."""
        return replace(self, arguments=arguments, targets=targets, _signature="")

    def signature(self) -> str:
        """The same for two calls that differ only in `if_match`."""
        self._signature = self._signature or digest([self.tool.name, self.arguments])
        return self._signature

    @property
    def case(self) -> int:
        """The rule's place among its tool's."""
        return [*map(id, self.tool.cases)].index(id(self.rule))

    def addresses(self) -> dict[str, Address]:
        lookup = self.lookup
        return {key: Address(lookup, each) for key, each in self.targets.items()} if lookup else {}

    @property
    def wholesale(self) -> bool:
        """Whether it may change items that cannot be named. An empty batch changes none."""
        rule = self.rule
        return rule.changes_unnamed and bool(rule.kind == "bulk" or self.targets or not rule.keys)

    def right_for(self, item: Item) -> Right:
        kind = self.rule.kind
        return "correct" if kind == "upsert" and item.present else RIGHTS[kind][0]


class ToolCall(Struct, frozen=True):
    """One call for the server, with the rule that says how to read its answer."""

    tool: str
    rule: Rule
    arguments: Json
