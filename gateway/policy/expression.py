"""CEL expressions over JSON values."""

import functools
import math
import posixpath
import re
from decimal import Decimal
from typing import Any

import orjson
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from gateway.wire import jsontext
from gateway.wire.jsontext import Json, Number
from gateway.wire.messages import result_text

# The CEL runtime ends a string at NUL, and takes no lone surrogate and no long number. Each
# crosses it as text behind this noncharacter, so that equal values, and only they, stay equal.
_MARK = "\ufdd0"
_UNSAFE = re.compile(f"[\0\ud800-\udfff{_MARK}]")
_MARKED = re.compile(f"{_MARK}([0-9a-f]{{4}})")

_TOKEN = re.compile(r"""//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\.\s*map\s*\(|[.\[]\?|\S""")


class ExpressionError(Exception):
    """An expression gave no usable value. Only `cause` and `scope` may hold memory content."""

    def __init__(self, expression: "Expression", cause: str, scope: "Scope") -> None:
        super().__init__(f"the pack's expression `{' '.join(expression.source.split())}` failed")
        self.expression, self.cause, self.scope = expression, cause, scope


class Scope:
    """The variables for expressions. `text`, `data` and `error` come from `result`, when used."""

    __slots__ = ("_bound", "_result", "_values", "marked")

    def __init__(self, result: Json | None = None, **values: Any) -> None:
        self._result = result or {}
        self._values = values
        self._bound: Json = {}
        self.marked = False

    def value(self, name: str) -> Any:
        if name == "text":
            return result_text(self._result)
        if name == "error":
            return bool(self._result.get("isError"))
        if name != "data":
            return self._values[name]
        if (structured := self._result.get("structuredContent")) is not None:
            return structured
        try:
            return jsontext.loads(result_text(self._result))
        except jsontext.BadJson:
            return None

    def bound(self, name: str) -> Any:
        """The value in a form that the runtime takes."""
        if name not in self._bound:
            value = self.value(name)
            if not _is_safe(value):
                value, self.marked = jsontext.map_scalars(value, _mark), True
            self._bound[name] = value
        return self._bound[name]


class Expression:
    """Raises ValueError if `source` does not compile, or cannot give a value of type `gives`."""

    def __init__(self, source: str, variables: tuple[str, ...], gives: type = object) -> None:
        self.source = source
        self.names = tuple(name for name in variables if re.search(rf"\b{name}\b", source))
        self._fields = [(name, _fields_used(source, name)) for name in self.names]
        self._gives = gives
        environment = _environment(variables)
        try:
            self._program = environment.compile(source)
            found = self._program.return_type().name()
            if gives is list:
                self._program = environment.compile(_bounded(source))
        except RuntimeError as error:
            cause = re.sub(r"\w+: ERROR: <input>:| \[[A-Z_]+\]$", "", str(error))
            usable = ", ".join(variables)
            raise ValueError(f"CEL does not compile (it may use {usable}): {cause}") from None
        wanted = {bool: "BOOL", list: "LIST", dict: "MAP", str: "STRING"}.get(gives, "")
        if not found.startswith((wanted, "DYN")):
            raise ValueError(f"CEL must give a {wanted.lower()}, and this gives {found.lower()}")

    def __call__(self, scope: Scope, most: int = 2**31) -> Any:
        """Evaluate. A list longer than `most` may come back cut, but is still longer than that."""
        data: Json = {"_most": most + 1}
        for name, fields in self._fields:
            value = scope.bound(name)
            if fields and isinstance(value, dict):  # The runtime copies all that it is given.
                value = {field: value[field] for field in fields if field in value}
            data[name] = value
        try:
            outcome = self._program.eval(data=data)
            value = outcome.plain_value()
        except RuntimeError as error:
            raise ExpressionError(self, str(error), scope) from None
        if isinstance(value, str) and outcome.type() == cel.Type.ERROR:
            raise ExpressionError(self, value, scope)
        if not isinstance(value, self._gives):
            raise ExpressionError(self, f"it must give a {self._gives.__name__}", scope)
        if not isinstance(value, (bool, str)):
            try:
                orjson.dumps(value)
            except orjson.JSONEncodeError:
                raise ExpressionError(self, "its value is not JSON", scope) from None
        return jsontext.map_scalars(value, _unmark) if scope.marked else value


def _fields_used(source: str, name: str) -> set[str] | None:
    """The fields of a variable that are read, or None if it is also used as a whole."""
    fields = set(re.findall(rf"\b{name}\b(?:\.\??(\w+)\b(?!\s*\())?", source))
    return None if "" in fields else fields


def _bounded(source: str) -> str:
    """Rewrite each outermost `list.map(x, y)` to see only the list's first `_most` elements.

    The runtime's `map` takes quadratic time and stops at 10,000 elements, and the gateway
    never uses more than the first few items or keys.
    """
    parts = []
    start = level = commas = 0
    mapped = None  # where the `.map(` that ends the current operand begins
    for token in _TOKEN.finditer(source + "\n+"):
        word = token[0]
        if word.startswith("//"):
            continue
        if level == 0 and word in ("+", "?", ":"):
            operand = source[start : token.start()]
            if mapped is not None and commas == 1 and word != "?":
                head = "type(_all) == list && size(_all) > _most ? _all.slice(0, _most) : _all"
                whole, rest = source[start:mapped], source[mapped : token.start()]
                operand = f" cel.bind(_all, dyn({whole}\n), {head}){rest}"
            parts.append(operand + word)
            start, mapped = token.end(), None
        elif level == 0:
            mapped, commas = (token.start() if word[0] == "." and word[-1] == "(" else None), 0
        elif level == 1 and word == ",":
            commas += 1
        level += (word[-1] in "([{" or word == "[?") - (word in ")]}")
    return "".join(parts)[:-1]


def _is_safe(value: Any) -> bool:
    try:
        raw = orjson.dumps(value)
    except orjson.JSONEncodeError:
        return False
    return b"\\u0000" not in raw and b"\xef\xb7\x90" not in raw


def _mark(value: Any) -> Any:
    if isinstance(value, str):
        return _UNSAFE.sub(lambda found: f"{_MARK}{ord(found[0]):04x}", value)
    if isinstance(value, Number):
        short = len(value.text) < 22 and math.isfinite(value)
        if short and Decimal(value.text) == Decimal(repr(float(value))):
            return float(value)
        return f"{_MARK}#{value.text}"
    return value


def _unmark(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if re.fullmatch(f"{_MARK}#[-+.0-9eE]+", value):
        return Number(value[2:])
    return _MARKED.sub(lambda found: chr(int(found[1], 16)), value)


def _normpath(path: str) -> str:
    # POSIX keeps exactly two leading slashes; no server means another file by them.
    return posixpath.normpath(re.sub("^/+", "/", path))


def _normpath_under(path: str, root: str) -> str:
    whole = _normpath(posixpath.join(root, path))
    return whole.removeprefix(_normpath(root).rstrip("/") + "/")


@functools.cache
def _environment(variables: tuple[str, ...]) -> cel.Env:
    string = cel.Type.STRING
    overloads = [
        cel.Overload("normpath_1", string, [string], impl=_normpath),
        cel.Overload("normpath_2", string, [string, string], impl=_normpath_under),
    ]
    return cel.NewEnv(
        variables={"_most": cel.Type.INT} | dict.fromkeys(variables, cel.Type.DYN),
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[cel.FunctionDecl("normpath", overloads)],
    )
