"""Writes CEL. All that a server says enters an expression through `literal` or `field`."""

import json
import re
from collections.abc import Iterable
from typing import Any

from gateway.cel.expression import Expression, ExpressionError, Scope
from gateway.wire.jsontext import Json

# The way to a value in a JSON document. EACH stands for every element of a list.
Slot = tuple[str, ...]
EACH = "[]"

_RESERVED = (
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package"
    "|namespace|return|var|void|while"
)
_IDENTIFIER = re.compile(rf"(?!({_RESERVED})$)[A-Za-z_][A-Za-z0-9_]*")


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def field(base: str, name: str, *, optional: bool = False) -> str:
    if _IDENTIFIER.fullmatch(name):
        return f"{base}.{'?' * optional}{name}"
    source = f"{base}[{literal(name)}]"
    # The checker does not take `base[?name]` for an optional.
    return f"({has(base, name)} ? optional.of({source}) : optional.none())" if optional else source


def has(base: str, name: str) -> str:
    return f"{literal(name)} in {base}"


def pick(base: str, slot: Slot) -> str:
    """The value at `slot`: a list of them if it has an EACH."""
    for index, step in enumerate(slot):
        if step == EACH:
            rest = slot[index + 1 :]
            return f"{base}.map(x, {pick('x', rest)})" if rest else base
        base = field(base, step)
    return base


def mapping(entries: dict[str, str]) -> str:
    """A source that starts with `?` is an optional, and its entry is left out if it is empty."""
    pairs = (
        f"{'?' * source.startswith('?')}{literal(name)}: {source.removeprefix('?')}"
        for name, source in entries.items()
    )
    return f"{{{', '.join(pairs)}}}"


def every(tests: Iterable[str]) -> str:
    return " && ".join(f"({test})" if " || " in test else test for test in tests)


def value(source: str, result: Json | None = None, **variables: Any) -> Any:
    """What `source` gives, or None if it fails. So a trial runs the very text that it drafts."""
    try:
        expression = Expression(source, (*variables, "text", "data", "error"))
        return expression(Scope(result, **variables))
    except (ValueError, ExpressionError):
        return None
