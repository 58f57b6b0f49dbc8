"""How several calls of one tool become one call, and how its reply is split among them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import orjson
from pydantic import model_validator

from gateway.cel.expression import Expression, ExpressionError, Scope
from gateway.model import Model
from gateway.packs.variables import cel
from gateway.wire import jsontext
from gateway.wire.jsontext import Json, dumps, without
from gateway.wire.messages import blocks, result_text


class Combine(Model):
    """For a tool that does to each element of a list what it would do to that element alone."""

    batch: str
    """The argument that holds the list. Calls are joined only if their others are equal."""
    beside: list[str] = []
    """Arguments that, if given, are lists with one element for each element of `batch`."""
    by: list[str] = []
    """For a reply that is a list: the fields in which an element equals the one that it answers."""
    says: Annotated[Expression, cel(("args",), str)] | None = None
    """For a reply that is a sentence: its exact text."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.by) == bool(self.says):
            raise ValueError("give one of `by` and `says`, to say how the reply is split")
        return self

    def fits(self, one: Json, other: Json) -> bool:
        """Whether two calls with these arguments can be joined."""
        names = self._joined(one)
        lists = all(
            isinstance(each.get(name), list) and len(each[name]) == len(each[self.batch])
            for each in (one, other)
            for name in names
        )
        return lists and without(one, *names) == without(other, *names)

    def join(self, calls: Sequence[Json]) -> Json:
        names = self._joined(calls[0])
        return calls[0] | {name: [each for call in calls for each in call[name]] for name in names}

    def _joined(self, call: Json) -> list[str]:
        return [self.batch, *(name for name in self.beside if call.get(name) is not None)]

    def split(self, calls: Sequence[Json], result: Json) -> list[Json] | None:
        """The result that each call would have had alone.

        None if any part of `result` is not as the pack says, since it may then quote any call.
        """
        if len(blocks(result)) != 1:
            return None
        text, structured = result_text(result), result.get("structuredContent")
        try:
            if self.says:
                return self._sentences(calls, text, structured)
            return self._lists(calls, text, structured)
        except (ExpressionError, jsontext.BadJson, _Unexpected):
            return None

    def _sentences(self, calls: Sequence[Json], text: str, structured: Any) -> list[Json]:
        assert self.says
        fields = {} if structured is None else structured
        if text != self.says(Scope(args=self.join(calls))) or not isinstance(fields, dict):
            raise _Unexpected
        if not all(each == text or isinstance(each, bool) for each in fields.values()):
            raise _Unexpected
        results = []
        for call in calls:
            own = self.says(Scope(args=call)) if self.says.names else text
            repeated = {name: own if each == text else each for name, each in fields.items()}
            results.append(_result(own, None if structured is None else repeated))
        return results

    def _lists(self, calls: Sequence[Json], text: str, structured: Any) -> list[Json]:
        owners: dict[bytes, int] = {}
        for index, call in enumerate(calls):
            for element in call[self.batch]:
                if owners.setdefault(self._identity(element), index) != index:
                    raise _Unexpected

        def shares(whole: Any) -> list[Any]:
            """`whole` is the list, or an object that holds nothing else."""
            if isinstance(whole, dict) and len(whole) == 1:
                ((name, inner),) = whole.items()
                return [{name: share} for share in shares(inner)]
            if not isinstance(whole, list):
                raise _Unexpected
            found: list[list[Json]] = [[] for _ in calls]
            for element in whole:
                if (owner := owners.get(self._identity(element))) is None:
                    raise _Unexpected
                found[owner].append(element)
            return found

        layout = orjson.OPT_INDENT_2 if "\n" in text else 0
        texts = [_text(each, layout) for each in shares(jsontext.loads(text))]
        parts = [None] * len(calls) if structured is None else shares(structured)
        return [*map(_result, texts, parts)]

    def _identity(self, element: Any) -> bytes:
        if not isinstance(element, dict):
            raise _Unexpected
        return dumps([element.get(field) for field in self.by])


class _Unexpected(Exception):
    """The reply does not have the form that the pack describes."""


def _text(value: Any, layout: int) -> str:
    try:
        return orjson.dumps(value, option=layout).decode()
    except orjson.JSONEncodeError:  # a lone surrogate, or a number that must keep its spelling
        return jsontext.text(value)


def _result(text: str, structured: Any) -> Json:
    result = {"content": [{"type": "text", "text": text}], "resultType": "complete"}
    return result if structured is None else result | {"structuredContent": structured}
