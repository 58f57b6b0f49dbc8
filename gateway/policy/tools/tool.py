"""A server's tool as the gateway offers it."""

from collections.abc import Sequence, Set

from gateway.packs.pack import Rule
from gateway.packs.rewriting import Composed
from gateway.policy.tools.schema import InputSchema
from gateway.wire import headers
from gateway.wire.jsontext import Json, member, without

INSTRUCTIONS = (
    "Other agents share this memory. A read gives each item a revision: pass it as `if_match` "
    "when you change that item. If you get a conflict, someone changed it first, and the reply "
    "says what to do next."
)

# Keywords at the root of an output schema that could reject one more property.
_CLOSING = (
    *("$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "const"),
    *("enum", "maxProperties", "propertyNames", "patternProperties", "unevaluatedProperties"),
)


class Tool:
    """`cases` is empty on a store without a pack. Raises ValueError if it cannot be offered.

    With `explicit`, callers send revisions, so the definition that they are offered says how.
    With `notices`, its output schema has room for a report even without that.
    """

    def __init__(
        self, definition: Json, cases: Sequence[Rule], *, explicit: bool, notices: bool = False
    ) -> None:
        self.name: str = definition["name"]
        self.definition = self.offered = definition
        self.cases, self._explicit = cases, explicit
        self.mirrors = headers.mirrors(definition.get("inputSchema"))
        outputs = member(member(definition, "outputSchema"), "properties")
        self.report_field = _unused("coherence", frozenset(outputs))
        if not cases:
            return
        if member(definition, "execution").get("taskSupport") == "required":
            raise ValueError("it runs only as a background task, which cannot be guarded")
        self.schema = InputSchema(member(definition, "inputSchema"))
        self.if_match = _unused("if_match", self.schema.declared)
        if explicit:
            self.offered = self._guarded(definition)
        elif notices and "outputSchema" in definition:
            self.offered = self._with_report(dict(definition), writes=False)

    @property
    def offered_without_result(self) -> Json:
        """For a caller without `read`, who may get the report in place of a write's result."""
        fits = self._explicit or not any(rule.is_guarded_write for rule in self.cases)
        return self.offered if fits else without(self.offered, "outputSchema")

    @property
    def takes_report(self) -> bool:
        """Whether a result still fits the offered schema with a report in `report_field`."""
        output = member(self.offered, "outputSchema")
        return not output or self.report_field in member(output, "properties")

    @property
    def writes(self) -> bool:
        return any(rule.kind != "read" for rule in self.cases)

    def _guarded(self, definition: Json) -> Json:
        offered = dict(definition)
        kinds = {rule.kind for rule in self.cases}
        writes = any(rule.is_guarded_write for rule in self.cases)
        if writes:
            offered["inputSchema"] = self._with_if_match(kinds == {"correct"})
        if hint := self._hint(kinds):
            offered["description"] = f"{definition.get('description') or ''}\n\n{hint}".lstrip()
        if "taskSupport" in member(definition, "execution"):
            offered["execution"] = {**definition["execution"], "taskSupport": "forbidden"}
        return self._with_report(offered, writes=writes)

    def _with_report(self, offered: Json, *, writes: bool) -> Json:
        unguarded = all(rule.kind == "unguarded" for rule in self.cases)
        output = {} if unguarded else member(offered, "outputSchema")
        if output.get("type", "object") != "object":
            return without(offered, "outputSchema") if writes else offered
        if output:
            if not output.keys().isdisjoint(_CLOSING):
                output = without(output, *_CLOSING, "additionalProperties")
            if writes:  # The answer to a repeated idempotency key holds the report alone.
                output = without(output, "required", "minProperties")
            report = {"type": "object", "description": "The outcome, and each item's revision."}
            properties = {**member(output, "properties"), self.report_field: report}
            offered["outputSchema"] = {**output, "type": "object", "properties": properties}
        return offered

    def _with_if_match(self, required: bool) -> Json:
        schema = dict(member(self.definition, "inputSchema"))
        description = "The revision that you read of each item to change, separated by commas."
        argument = {"type": "string", "description": description}
        schema["properties"] = {**member(schema, "properties"), self.if_match: argument}
        if required:
            schema["required"] = [*schema.get("required", ()), self.if_match]
        return schema

    def _hint(self, kinds: Set[str]) -> str | None:
        if "upsert" in kinds:
            return (
                f"If the item exists, read it first and pass its revision as `{self.if_match}`. "
                "Leave that out for a new item."
            )
        if "correct" in kinds:
            return f"Read each item first, and pass its revision as `{self.if_match}`."
        if any(rule.items for rule in self.cases):
            return "The result gives each whole item a revision, which you need to change it."
        return None


def composed_definition(name: str, composed: Composed) -> Json:
    properties = {
        argument: {"type": "string", "description": description}
        for argument, description in composed.arguments.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": composed.description, "inputSchema": schema}


def _unused(name: str, taken: frozenset[str]) -> str:
    while name in taken:
        name = "gateway_" + name
    return name
