"""What a pack's expressions saw and gave, so that the probe can show which one is wrong."""

from collections.abc import Iterable
from typing import Any

from gateway.cel.expression import Expression, ExpressionError, Scope
from gateway.config.document import Document
from gateway.config.packs import place
from gateway.model import Model, Path
from gateway.packs.pack import Pack
from gateway.wire import jsontext

_LONGEST = 800  # characters of one value

# The pack keys that can bring about an outcome which a lone writer should not get.
_SUSPECTS = {
    "read": ("value",),
    "conflict": ("items", "keys", "absent", "content", "key", "conflict"),
    "precondition_required": ("items", "keys", "absent", "key", "require"),
    "not_applied": ("absent", "expect"),
    "failed": ("absent", "failed"),
    "invalid": ("when",),
}


class Evidence:
    """`pack` is a copy of the one given, whose expressions leave their last use here."""

    def __init__(self, pack: Pack, documents: list[Document]) -> None:
        self._documents = documents
        self.last: dict[str | int, tuple[Expression, Scope, Any]] = {}  # by pack key
        self.pack: Pack = self._watched(pack, ())

    def _watched(self, value: Any, at: Path) -> Any:
        if isinstance(value, Expression):
            return _Watched(value, at, self)
        if isinstance(value, Model):
            return value.model_copy(update=self._watched(vars(value), at))
        if isinstance(value, dict):
            return {key: self._watched(each, (*at, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self._watched(each, (*at, index)) for index, each in enumerate(value)]
        return value

    def of_error(self, error: ExpressionError) -> list[str]:
        return self._show(error.expression, error.scope, f"failed: {error.cause[:_LONGEST]}")

    def of_outcome(self, outcome: str) -> Iterable[str]:
        for key in _SUSPECTS.get(outcome, ()):
            if key in self.last:
                expression, scope, value = self.last[key]
                yield from self._show(expression, scope, f"gave {brief(value)}")

    def _show(self, expression: Expression, scope: Scope, result: str) -> list[str]:
        assert isinstance(expression, _Watched)
        names = list(expression.names)
        if "data" in names and "text" not in names and scope.value("data") is None:
            names.append("text")  # The result was not JSON, and its author needs to see it.
        return [
            f"{place(self._documents, expression.at)}: {' '.join(expression.source.split())}",
            *(f"    {name} = {brief(scope.value(name))}" for name in names),
            f"    {result}",
        ]


class _Watched(Expression):
    def __init__(self, compiled: Expression, at: Path, evidence: Evidence) -> None:
        vars(self).update(vars(compiled))
        self.at, self._evidence = at, evidence

    def __call__(self, scope: Scope, most: int = 2**31) -> Any:
        value = super().__call__(scope, most)
        self._evidence.last[self.at[-1]] = self, scope, value
        return value


def brief(value: Any) -> str:
    text = jsontext.text(value)
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "..."
