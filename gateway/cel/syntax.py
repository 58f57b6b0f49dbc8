"""What can be told from the text of a CEL expression: the values that it reads, and its loops."""

import re
from typing import Any, NamedTuple

# In the runtime a backslash keeps a quote from ending a string, also in a raw one.
_STRING = "|".join(rf"{q}(?:\\.|[^\\])*?{q}" for q in ('"""', "'''", '"', "'"))
_TOKEN = re.compile(rf"//[^\n]*|[bB]?[rR]?(?:{_STRING})|\w+|[.\[]\s*\?|\S")
_PATH = re.compile(r"\s*([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*)\s*")

_LOOPS = ("map", "filter", "all", "exists")
# Within these, a name may mean something else than it does outside.
_BINDING = (*_LOOPS, "exists_one", "existsOne", "bind", "sortBy", "optMap", "optFlatMap")
_OPENS, _CLOSES = ("(", "[", "[?", "{"), (")", "]", "}")

# For each name or field that is read, the fields read within it; None if it is read whole.
Reads = dict[str, Any]


class Loop(NamedTuple):
    """`over.macro(body)`, which lies from `start` to `end` and within no other loop."""

    over: str
    macro: str
    body: str
    start: int
    end: int
    outermost: bool  # What it gives goes into the expression's result as it is.


def _tokens(source: str) -> tuple[list[str], list[int]]:
    """Each word and where it starts. An empty word ends them."""
    found = [each for each in _TOKEN.finditer(source) if not each[0].startswith("//")]
    words = [each[0][0] + "?" if each[0][1:].strip() == "?" else each[0] for each in found]
    return [*words, ""], [*(each.start() for each in found), len(source)]


def path(source: str) -> list[str] | None:
    """The names in an expression such as `data.entities`; None for any other."""
    found = _PATH.fullmatch(source)
    return found[1].split(".") if found else None


def reads(source: str, variables: tuple[str, ...]) -> Reads:
    words, _ = _tokens(source)
    found: Reads = {}
    for at, name in enumerate(words):
        # A leading dot makes a name global.
        selected = at > 1 and words[at - 1] in (".", ".?") and _ends_operand(words[at - 2])
        if name not in variables or selected:
            continue
        within = found
        while (
            words[at + 1] in (".", ".?") and words[at + 2].isidentifier() and words[at + 3] != "("
        ):
            if (inner := within.setdefault(name, {})) is None:
                break
            within, name, at = inner, words[at + 2], at + 2
        within[name] = None
    return found


def narrowed(value: Any, fields: Reads) -> Any:
    """As much of a value as is read."""
    if not isinstance(value, dict):
        return value
    read = {}
    for name, inner in fields.items():
        if name in value:
            read[name] = narrowed(value[name], inner) if inner else value[name]
    return read


def _ends_operand(word: str) -> bool:
    return word != "in" and (word in _CLOSES or word[-1].isalnum() or word[-1] in "_\"'")


def _closing(words: list[str], at: int) -> int:
    depth = 0
    while depth := depth + (words[at] in _OPENS) - (words[at] in _CLOSES):
        at += 1
    return at


def loops(source: str) -> list[Loop]:
    """The source must compile."""
    words, starts = _tokens(source)
    found: list[Loop] = []
    operands = [0]  # where the current operand starts, within each open bracket
    at = 0
    while word := words[at]:
        if word == "." and words[at + 1] in _BINDING and words[at + 2] == "(":
            first, last = operands[-1], _closing(words, at + 2)
            if words[at + 1] in _LOOPS:
                start = starts[first]
                over, body = source[start : starts[at]], source[starts[at + 3] : starts[last]]
                outermost = len(operands) == 1 and _is_outermost(words, first, last)
                found = [each for each in found if each.start < start]
                found.append(Loop(over, words[at + 1], body, start, starts[last] + 1, outermost))
            at = last
        elif word in _OPENS:
            operands.append(at + 1)
        elif word in _CLOSES:
            operands.pop()
        elif word not in (".", ".?") and not _ends_operand(word):
            operands[-1] = at + 1
        at += 1
    return found


def _is_outermost(words: list[str], first: int, last: int) -> bool:
    """Whether only `+` joins it to the result, and it is no part of a condition."""
    if words[first - 1] not in ("", "+", "?", ":") or words[last + 1] not in ("", "+", ":"):
        return False
    at = last + 1
    while words[at] not in ("", "?", ":"):
        at = (_closing(words, at) if words[at] in _OPENS else at) + 1
    return words[at] != "?"
