"""CEL expressions over JSON values."""

import re
from typing import Any

from gateway.cel.program import ALL, Failed, Program
from gateway.wire import jsontext
from gateway.wire.jsontext import Json
from gateway.wire.messages import result_text


class ExpressionError(Exception):
    """An expression gave no usable value. Only `cause` and `scope` may hold memory content."""

    def __init__(self, expression: "Expression", cause: str, scope: "Scope") -> None:
        super().__init__(f"the pack's expression `{' '.join(expression.source.split())}` failed")
        self.expression, self.cause, self.scope = expression, cause, scope


class Scope:
    """The variables for expressions. `text`, `data` and `error` come from `result`, when used."""

    __slots__ = ("_from_result", "_result", "_values")

    def __init__(self, result: Json | None = None, **values: Any) -> None:
        self._result = result or {}
        self._values = values
        self._from_result: Json = {}

    def plus(self, **values: Any) -> "Scope":
        """With more variables. The result is still parsed only once."""
        scope = Scope(self._result, **self._values | values)
        scope._from_result = self._from_result
        return scope

    def value(self, name: str) -> Any:
        if name == "error":
            return bool(self._result.get("isError"))
        if name not in ("text", "data"):
            return self._values[name]
        if name not in self._from_result:
            self._from_result[name] = result_text(self._result) if name == "text" else self._data()
        return self._from_result[name]

    def _data(self) -> Any:
        if (structured := self._result.get("structuredContent")) is not None:
            return structured
        try:
            return jsontext.loads(self.value("text"))
        except jsontext.BadJson:
            return None


class Expression:
    """Raises ValueError if `source` does not compile, or cannot give a value of type `gives`."""

    def __init__(self, source: str, variables: tuple[str, ...], gives: type = object) -> None:
        self.source = source
        self._gives = gives
        try:
            self._program = Program(source, variables)
        except RuntimeError as error:
            cause = re.sub(r"\w+: ERROR: <input>:| \[[A-Z_]+\]$", "", str(error))
            usable = ", ".join(variables)
            raise ValueError(f"CEL does not compile (it may use {usable}): {cause}") from None
        self.names = tuple(name for name in variables if name in self._program.reads)
        found = self._program.gives
        wanted = {bool: "BOOL", list: "LIST", dict: "MAP", str: "STRING"}.get(gives, "")
        if not found.startswith((wanted, "DYN")):
            raise ValueError(f"CEL must give a {wanted.lower()}, and this gives {found.lower()}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.source == self.source

    def __hash__(self) -> int:
        return hash(self.source)

    def __call__(self, scope: Scope, most: int = ALL) -> Any:
        """Evaluate. A list longer than `most` may come back cut, but is still longer than that."""
        try:
            return self._checked(self._program(scope.value, most))
        except Failed as error:
            raise ExpressionError(self, str(error), scope) from None

    def view(self, scope: Scope) -> Any:
        """Evaluate, to a value that may be a part of a variable itself. Do not change it."""
        try:
            return self._checked(self._program.view(scope.value))
        except Failed as error:
            raise ExpressionError(self, str(error), scope) from None

    def each(self, name: str, elements: list[Any], scope: Scope) -> list[Any]:
        """Evaluate once for each element, which is the variable `name`."""
        try:
            return [*map(self._checked, self._program.each(name, elements, scope.value))]
        except Failed as error:
            raise ExpressionError(self, str(error), scope) from None

    def _checked(self, value: Any) -> Any:
        if not isinstance(value, self._gives):
            raise Failed(f"it must give a {self._gives.__name__}")
        return value
