"""Checks arguments against a tool's input schema, at bounded cost and with nothing fetched."""

import re
import sys
from typing import Any, NoReturn

import jsonschema_rs

from gateway.policy.tools.conversion import convert
from gateway.policy.tools.subschemas import beside, under
from gateway.wire import jsontext
from gateway.wire.jsontext import Json, Number, member

_MOST_CHECKS = 10_000  # of any one value
_DEEPEST_CONVERSION = 16
_ELEMENTS = ("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems")
_MEMBERS = ("additionalProperties", "unevaluatedProperties")


class InputSchema:
    """Raises ValueError if arguments cannot be checked against `schema`."""

    def __init__(self, schema: Json) -> None:
        try:
            self._validator = jsonschema_rs.validator_for(
                jsontext.map_scalars(schema, _ordinary),
                validate_formats=False,
                retriever=_no_fetch,
                pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000),
                mask="the value",
            )
            self._nesting = _Cost(schema).affordable_nesting()
        except (ValueError, jsonschema_rs.ReferencingError, RecursionError) as error:
            cause = str(error).partition("\n")[0][:200]
            raise ValueError(f"its inputSchema cannot be used: {cause}") from None
        self.declared = _declared(schema)
        self._schema = schema

    def converted(self, arguments: Json) -> Json:
        """For arguments that have a `problem`. A value that the schema allows is never changed."""
        deepest = _DEEPEST_CONVERSION if self._nesting is None else self._nesting
        return convert(arguments, self._schema, min(deepest, _DEEPEST_CONVERSION))

    def problem(self, arguments: Json) -> str | None:
        if self._nesting is not None and jsontext.depth(arguments) > self._nesting:
            return f"this tool's schema can be checked only {self._nesting} levels deep"
        try:
            if self._validator.is_valid(arguments):
                return None
        except ValueError:  # The validator takes less than all of JSON.
            pass
        try:
            self._validator.validate(jsontext.map_scalars(arguments, _ordinary))
        except jsonschema_rs.ValidationError as error:
            where = ".".join(map(str, ("arguments", *error.instance_path)))
            return f"{where[:200]}: {error.message[:300]}"
        return None


def _no_fetch(uri: str) -> NoReturn:
    raise ValueError("references to other documents are never fetched")


def _ordinary(value: Any) -> Any:
    if isinstance(value, Number):
        return max(-sys.float_info.max, min(float(value), sys.float_info.max))
    return re.sub("[\ud800-\udfff]", "\ufffd", value) if isinstance(value, str) else value


def _declared(root: Json) -> frozenset[str]:
    names: set[str] = set()
    seen, nodes = set(), [root]
    while nodes:
        if id(node := nodes.pop()) not in seen:
            seen.add(id(node))
            names.update(member(node, "properties"))
            nodes += beside(node, root)
    return frozenset(names)


class _Cost:
    """How often one value may be checked: references and alternatives can multiply that."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._known: dict[tuple[int, int], tuple[Json, dict[object, int]]] = {}

    def affordable_nesting(self) -> int | None:
        """The deepest arguments that are cheap to check, or None if all are."""
        for nesting in range(jsontext.MAX_NESTING + 1):
            cost = self._worst(self._root, nesting)
            if cost > _MOST_CHECKS:
                if nesting < 2:
                    raise ValueError("it has too many alternatives")
                return nesting - 1
            if not cost:
                break
        return None

    def _worst(self, node: Any, nesting: int) -> int:
        if not isinstance(node, dict):
            return 0
        by_step = self._by_step(node, nesting)
        named = max((cost for step, cost in by_step.items() if isinstance(step, str)), default=0)
        return max(by_step.get(None, 0), by_step.get(list, 0), by_step.get(dict, 0) + named)

    def _by_step(self, node: Json, nesting: int) -> dict[object, int]:
        """Checks of a value `nesting` levels down, by the first step towards it.

        A step is a property's name, `dict` for any property, `list` for any element, or None.
        """
        if known := self._known.get((id(node), nesting)):
            return known[1]
        costs: dict[object, int] = {None: 1}
        if nesting:
            members = [*under(node, _MEMBERS), *member(node, "patternProperties").values()]
            below = {name: [each] for name, each in member(node, "properties").items()}
            steps = [*below.items(), (dict, members), (list, under(node, _ELEMENTS))]
            costs = {step: sum(self._worst(x, nesting - 1) for x in each) for step, each in steps}
        for other in beside(node, self._root):
            for step, cost in self._by_step(other, nesting).items():
                costs[step] = costs.get(step, 0) + cost
        self._known[id(node), nesting] = node, costs
        return costs
