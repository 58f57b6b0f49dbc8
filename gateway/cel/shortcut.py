"""Evaluates the plainest expressions without the CEL runtime, which copies all that it is given.

Most of a small write's expressions only pick, list or compare values. Wherever the runtime might
give another answer, or an error, a shortcut gives none, and the runtime is asked.
"""

import ast
import re
from collections.abc import Callable, Collection
from typing import Any

from gateway.wire.jsontext import dumps

Values = Callable[[str], Any]  # A variable's value by its name. Raises KeyError if there is none.
Shortcut = Callable[[Values], Any]  # Raises LookupError if it has no answer.

# What CEL and Python write alike, and read alike once `&&` is `and`.
_ALIKE = re.compile(r'(?:"\w*"|==|&&|[\w\s.,:\[\]{}])*', re.ASCII)


def shortcut(source: str, variables: Collection[str]) -> Shortcut | None:
    """For a `source` that compiles as CEL."""
    if not _ALIKE.fullmatch(source):
        return None
    try:
        return _result(ast.parse(f"({source.replace('&&', ' and ')})", mode="eval").body, variables)
    except (SyntaxError, NotImplementedError):
        return None


def _result(node: ast.expr, variables: Collection[str]) -> Shortcut:
    """Only text, or a verdict: the runtime spells some numbers in its own way."""
    match node:
        case ast.List(elements):
            parts = [_result(each, variables) for each in elements]
            return lambda values: [part(values) for part in parts]
        case ast.Dict(keys, members):
            names = [each.value for each in keys if isinstance(each, ast.Constant)]
            if len({name for name in names if isinstance(name, str)}) < len(keys):
                raise NotImplementedError
            fields = [*zip(names, (_result(each, variables) for each in members), strict=True)]
            return lambda values: {name: field(values) for name, field in fields}
        case ast.BoolOp(ast.And(), [ast.Compare() as first, ast.Compare() as second]):
            one, other = _result(first, variables), _result(second, variables)
            return lambda values: one(values) and other(values)
        case ast.Compare(left, [ast.Eq() | ast.In() as operator], [right]):
            test = _equal if isinstance(operator, ast.Eq) else _has
            one, other = _value(left, variables), _value(right, variables)
            return lambda values: test(one(values), other(values))
    value = _value(node, variables)
    return lambda values: _text(value(values))


def _value(node: ast.expr, variables: Collection[str]) -> Shortcut:
    match node:
        case ast.Constant(str(text)):
            return lambda _: text
        case ast.Name("null"):
            return lambda _: None
        case ast.Name(name) if name in variables:
            return lambda values: values(name)
        case ast.Attribute(owner, field):
            whole = _value(owner, variables)
            return lambda values: _member(whole(values), field)
        case ast.Subscript(owner, index):
            whole, key = _value(owner, variables), _value(index, variables)
            return lambda values: _member(whole(values), _text(key(values)))
    raise NotImplementedError


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise LookupError
    return value


def _member(whole: Any, key: str) -> Any:
    if not isinstance(whole, dict):
        raise LookupError
    return whole[key]


def _has(key: Any, whole: Any) -> bool:
    if not isinstance(whole, dict):
        raise LookupError
    return _text(key) in whole


def _equal(one: Any, other: Any) -> bool:
    if one is None or other is None or (isinstance(one, str) and isinstance(other, str)):
        return bool(one == other)
    if dumps(one) == dumps(other):
        return True
    raise LookupError
