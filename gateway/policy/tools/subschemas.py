"""Finds the parts of a JSON schema."""

from typing import Any
from urllib.parse import unquote

from gateway.wire.jsontext import Json, member

_SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


def under(node: Json, keywords: tuple[str, ...]) -> list[Any]:
    values = [node[keyword] for keyword in keywords if keyword in node]
    return [each for value in values for each in (value if isinstance(value, list) else [value])]


def referenced(node: Json, root: Json) -> list[Any]:
    found = []
    for reference in under(node, ("$ref", "$dynamicRef", "$recursiveRef")):
        target: Any = root
        if isinstance(reference, str) and reference.startswith("#/"):
            for step in unquote(reference).split("/")[1:]:
                steps = dict(enumerate(target)) if isinstance(target, list) else target
                step = step.replace("~1", "/").replace("~0", "~")
                target = {str(k): v for k, v in steps.items()}.get(step, {}) if steps else {}
        elif reference != "#":
            raise ValueError("only references of the form #/... are followed")
        found.append(target)
    return found


def beside(node: Json, root: Json) -> list[Json]:
    """The subschemas that apply to the same value as `node` does."""
    found = under(node, _SAME_VALUE)
    found += [*member(node, "dependentSchemas").values(), *member(node, "dependencies").values()]
    return [each for each in (*found, *referenced(node, root)) if isinstance(each, dict)]
