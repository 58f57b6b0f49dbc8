"""A pack: what one server's tools mean."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from gateway.cel.expression import Expression, Scope
from gateway.model import Duration, Model
from gateway.packs.combine import Combine
from gateway.packs.lookup import Lookup, Takes, read_items
from gateway.packs.rewriting import Composed, Merge, Refuse, Step
from gateway.packs.scan import Scan
from gateway.packs.variables import CALL, RESULT, cel
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json

Kind = Literal[
    "read", "append", "create", "upsert", "correct", "supersede", "native", "bulk", "unguarded"
]

_CallTest = Annotated[Expression, cel(CALL, bool)]
_ResultTest = Annotated[Expression, cel(CALL + RESULT, bool)]
_ResultList = Annotated[Expression, cel(CALL + RESULT, list)]


class Rule(Model):
    """What a call of one tool does."""

    kind: Kind
    when: _CallTest | None = None
    """Whether this case applies."""
    otherwise: str | None = None
    """What the caller is told if no case applies."""
    optional: bool = False
    """Some releases of the server lack this tool, or the arguments that this case reads."""
    items: _ResultList | None = None
    """The whole items in a read's result, as maps with `key` and `content`."""
    repeats: bool = False
    """Several of `items` with one key are one item, as in a lookup with `records`."""
    keys: Annotated[Expression, cel(CALL, list)] | None = None
    """The items that a write changes: strings, or maps with a `key`."""
    created: _ResultList | None = None
    """The keys that the server assigned. One that is surely new is a map with `new: true`."""
    expect: Annotated[Expression, cel((*CALL, *RESULT, "before", "after"), bool)] | None = None
    """What the store must hold afterwards."""
    require: _CallTest | None = None
    """Whether a `native` call carries the server's own precondition."""
    set: Annotated[Expression, cel((*CALL, "before"), dict)] | None = None
    """Arguments to add."""
    failed: _ResultTest | None = None
    """Whether a result that claims success reports a failure."""
    conflict: _ResultTest | None = None
    """Whether the result is the server's own conflict."""
    cascades: bool = False
    """The tool also changes items beyond its keys."""
    takes: Takes | None = None
    """Names those items, so that each is looked up, journalled and kept."""
    removes: bool = False
    """The tool deletes its keys. Only a pack without a lookup needs to say so."""
    lookup: Lookup | None = None
    """Used instead of the pack's."""
    visible_within: Duration | None = None
    """Used instead of the pack's."""
    merge: Merge | None = None
    """What the call changes within an item, so that it can be merged with others' changes."""
    combine: Combine | None = None
    """How calls that wait together become one call."""
    refuse: list[Refuse] = []
    """States of the items in which the call makes no sense."""
    composed: Composed | None = None
    """Makes this a tool of the gateway's own, out of several of the server's calls."""

    def items_in(self, scope: Scope, most: int) -> list[Json]:
        """The whole items in a read's result. Raises ExpressionError."""
        return read_items(self.items, self.repeats, scope, most) if self.items else []

    @property
    def is_guarded_write(self) -> bool:
        return self.kind not in ("read", "unguarded")

    @property
    def steps(self) -> list[Step]:
        return self.composed.calls if self.composed else []

    @property
    def changes_unnamed(self) -> bool:
        """Whether a call may change items that the pack cannot name."""
        return self.kind == "bulk" or (self.cascades and not self.takes)


def case_for(cases: Sequence[Rule], scope: Scope) -> Rule | None:
    """Raises ExpressionError."""
    for case in cases:
        if not case.when or case.when(scope):
            return case
    return None


def _as_cases(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """A schema that is given to pydantic whole cannot refer to definitions of its own."""
    if isinstance(schema, list):
        return [_inlined(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {name: _inlined(each, definitions) for name, each in schema.items()}


_RULE = Rule.model_json_schema()
_RULE = _inlined(_RULE, _RULE.pop("$defs"))
_Cases = Annotated[
    list[Rule],
    BeforeValidator(_as_cases),
    WithJsonSchema({"anyOf": [_RULE, {"type": "array", "items": _RULE}, {"type": "null"}]}),
]

_SCRATCH = ("name", "key", "value", "vars", "text", "data")


class ProbeCall(Model):
    """One call on the scratch item `name`. `text` and `data` are from the caller's last read."""

    tool: str
    arguments: Annotated[Expression, cel(_SCRATCH, dict)]


class ProbeRead(Model):
    """How an agent reads the scratch item `name`."""

    tool: str
    arguments: Annotated[Expression, cel(("name", "key", "vars"), dict)]
    value: Annotated[Expression, cel(("name", "key", "vars", *RESULT), str)]
    """Text from the result that holds the `value` last written."""


_Calls = Annotated[
    list[ProbeCall],
    Field(min_length=1),
    BeforeValidator(_as_cases, json_schema_input_type=ProbeCall | list[ProbeCall]),
]


class Probe(Model):
    """How `coherence-gateway probe` uses a scratch item. Each write is a call, or a list."""

    create: _Calls
    """Makes the item, holding `value`."""
    read: ProbeRead
    correct: _Calls
    """Replaces what it holds with `value`."""
    append: _Calls | None = None
    """Adds `value` to it. Without this, the probe reads it and corrects it to the sum."""
    remove: _Calls | None = None
    """Deletes it. Leave this out only if the server cannot."""

    def calls(self) -> list[ProbeCall | ProbeRead]:
        return [*self.create, self.read, *self.correct, *(self.append or ()), *(self.remove or ())]


class Unfit(Model):
    """Releases of the server that the pack does not fit, though their tools look right."""

    when: Annotated[Expression, cel(("server", "tools"), bool)]
    because: str


class Pack(Model):
    """What one MCP server's tools mean to coherence-gateway."""

    extends: str | None = None
    """A pack to start from: a shipped one's name, or a path."""
    isolation: Literal["serial", "store", "key"] = "serial"
    """Which calls may run at the same time."""
    vars: dict[str, str] = {}
    """The values that a store must give, each with a description."""
    lookup: Lookup | None = None
    """Without one, the ledger counts versions and no write is read back."""
    visible_within: Duration = 0
    """How long an acknowledged write may take to show."""
    in_doubt: _ResultTest | None = None
    """Whether an answer says only that somebody stopped waiting, so the write may still land."""
    tools: dict[str, _Cases] = {}
    """A rule, or a list of cases, for each tool. Any other tool is hidden and refused."""
    scan: Scan | None = None
    """How every item is listed."""
    probe: Probe | None = None
    """Used only by `coherence-gateway probe`."""
    unfit: list[Unfit] = []
    """Used only by `init` and `check --connect`."""

    def over(self, base: "Pack") -> "Pack":
        changed = {name: getattr(self, name) for name in self.model_fields_set}
        # A composed tool would be a way round what this pack says of the tools that it calls.
        inherited = {
            name: cases
            for name, cases in base.tools.items()
            if not any(step.tool in self.tools for rule in cases for step in rule.steps)
        }
        merged = {"tools": inherited | self.tools, "vars": base.vars | self.vars}
        return base.model_copy(update=changed | merged)

    def rules(self) -> Iterator[Rule]:
        return (rule for cases in self.tools.values() for rule in cases)

    def lookups(self) -> list[Lookup]:
        return list(self.lookups_by_name().values())

    def lookups_by_name(self) -> dict[str, Lookup]:
        """The ledger says by these names how an item is found. Unnamed, one goes by its place."""
        found = {self.lookup.name: self.lookup} if self.lookup else {}
        for tool, cases in self.tools.items():
            for index, rule in enumerate(cases):
                if rule.lookup:
                    found.setdefault(rule.lookup.name or f"{tool}/{index}", rule.lookup)
                if rule.takes:
                    found.setdefault(rule.takes.lookup.name, rule.takes.lookup)
        return found

    def variables(self) -> dict[str, str]:
        """Every name in `vars` that is described or used."""
        used = re.findall(r"\bvars\.(\w+)", " ".join(each.source for each in _expressions(self)))
        return dict.fromkeys(used, "") | self.vars

    def fingerprint(self, values: dict[str, Any]) -> str:
        """Changes whenever the same item might get another key or another revision."""
        naming = ("keys", "created", "arguments", "absent", "content", "key", "records")
        parts = (*self.lookups(), *self.rules())
        sources = {each.source for part in parts for name, each in part if each and name in naming}
        sources |= {" ".join(lookup.by) for lookup in self.lookups() if lookup.by}
        return digest([sorted(sources), values], 4)


def _expressions(value: Any) -> Iterator[Expression]:
    """All those within a part of a pack, however deep."""
    if isinstance(value, Expression):
        yield value
    elif isinstance(value, Model):
        yield from _expressions(vars(value))
    elif isinstance(value, (dict, list)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _expressions(each)
