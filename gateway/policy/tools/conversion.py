"""Reads arguments as hosts mean them: '["x"]' for a list, and null or "" for what is absent."""

from contextlib import suppress
from functools import cache
from typing import Any

from gateway.policy.tools.subschemas import referenced, under
from gateway.wire import jsontext
from gateway.wire.jsontext import Json, member

_Path = tuple[str | None, ...]  # None stands for any element of a list

# A form is a JSON type, with the empty values set apart; or being left out.
_ABSENT = "absent"
_OF_TYPE = {
    "null": {"null"},
    "boolean": {"boolean"},
    "integer": {"integer"},
    "number": {"integer", "number"},
    "string": {"string", '""'},
    "array": {"array", "[]"},
    "object": {"object", "{}"},
}
_ANY = frozenset().union(*_OF_TYPE.values())
_EMPTY = {"null", '""', "[]", "{}"}
_MOST_VALUES = 50_000  # The rest stays as it is, so that no call holds the others up for long.


def convert(arguments: Json, schema: Json, deepest: int) -> Json:
    budget = _MOST_VALUES

    @cache
    def allowed(path: _Path) -> set[str]:
        return _allowed(schema, path, schema)

    def visit(value: Any, path: _Path) -> Any:
        nonlocal budget
        if len(path) > deepest or (budget := budget - 1) < 0:
            return value
        if isinstance(value, str) and "string" not in allowed(path):
            with suppress(jsontext.BadJson):
                parsed = jsontext.loads(value, deepest)
                if not isinstance(parsed, str) and _form(parsed) in allowed(path):
                    value = parsed
        if isinstance(value, list):
            return [visit(each, (*path, None)) for each in value]
        if isinstance(value, dict):
            kept = (name for name in value if not stands_for_absent(value[name], (*path, name)))
            return {name: visit(value[name], (*path, name)) for name in kept}
        return value

    def stands_for_absent(value: Any, path: _Path) -> bool:
        if budget < 0 or len(path) > deepest or (form := _form(value)) not in _EMPTY:
            return False
        return form not in allowed(path) and _ABSENT in allowed(path)

    return dict(visit(arguments, ()))


def _form(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else "boolean"
    if isinstance(value, (int, float)):
        return "integer" if isinstance(value, int) or value.is_integer() else "number"
    if not value:
        return jsontext.text(value)
    return "string" if isinstance(value, str) else "array" if isinstance(value, list) else "object"


def _allowed(node: Any, path: _Path, root: Json) -> set[str]:
    """The forms that the value at `path` may have. It errs only by allowing too many."""
    if not isinstance(node, dict):
        return {_ABSENT} if node is False else {*_ANY, _ABSENT}
    forms = _own_forms(node)
    if path:
        step = path[0]
        if ("array" if step is None else "object") not in forms:
            return set()
        forms = _allowed(_below(node, step), path[1:], root)
        if len(path) == 1 and step in under(node, ("required",)):
            forms.discard(_ABSENT)
    for each in (*under(node, ("allOf",)), *referenced(node, root)):
        forms &= _allowed(each, path, root)
    for keyword in ("anyOf", "oneOf"):
        if alternatives := under(node, (keyword,)):
            forms &= set().union(*(_allowed(each, path, root) for each in alternatives))
    return forms


def _own_forms(node: Json) -> set[str]:
    forms = set(_ANY)
    if "$ref" not in node:  # Up to draft 7, whatever stands beside a reference is ignored.
        if "type" in node:
            forms = {form for name in under(node, ("type",)) for form in _OF_TYPE.get(name, _ANY)}
        if "enum" in node:
            forms &= set(map(_form, under(node, ("enum",))))
        least = {'""': "minLength", "[]": "minItems", "{}": "required"}
        forms -= {form for form, keyword in least.items() if node.get(keyword)}
    return forms | {_ABSENT}


def _below(node: Json, step: str | None) -> Any:
    if "$ref" in node:
        return True
    if step is None:
        return "prefixItems" in node or node.get("items", True)
    others = "patternProperties" in node or node.get("additionalProperties", True)
    return member(node, "properties").get(step, others)
