"""Content rules: patterns that a store refuses in the arguments of a write."""

import functools
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import re2
from pydantic import BeforeValidator, Field, field_validator

from gateway.model import Model
from gateway.wire import jsontext

_BUILT_IN = {
    "private_key": r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY",
    "cloud_credential": (
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"  # AWS access key
        r"|\bAIza[\w-]{35}"  # Google API key
        r"|AccountKey=[A-Za-z0-9+/]{86}=="  # Azure storage key
        r"|\bgh[pousr]_[A-Za-z0-9]{36}|\bgithub_pat_\w{22}"  # GitHub tokens
    ),
    "card_number": (
        r"\b(?:(?:2[2-7]|35|[4-6]\d)\d{2}(?:[ -]?\d{4}){3}"
        r"|3[47]\d{2}[ -]?\d{6}[ -]?\d{5}|3[068]\d{2}[ -]?\d{6}[ -]?\d{4})\b"
    ),
}
# Candidates overlap where another number stands before the card's, and RE2 cannot look ahead.
# A match has a bounded length, so this takes linear time too.
_CARDS = re.compile(f"(?=({_BUILT_IN['card_number']}))".encode())
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


class ContentRule(Model):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    pattern: str
    """In RE2 syntax, which matches in linear time."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            matches_nothing = _compiled(pattern).search(b"")
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            raise ValueError(f"not a pattern in RE2 syntax: {cause}") from None
        if matches_nothing:
            raise ValueError("this pattern matches empty text, so it would refuse every write")
        return pattern

    def matches(self, text: bytes) -> bool:
        first = _compiled(self.pattern).search(text)
        if first and self.pattern == _BUILT_IN["card_number"]:
            return any(_luhn(found[1]) for found in _CARDS.finditer(text, first.start()))
        return first is not None


def _by_name(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value not in _BUILT_IN:
        raise ValueError(f"no such rule; use {', '.join(_BUILT_IN)}, or give `name` and `pattern`")
    return {"name": value, "pattern": _BUILT_IN[value]}


NamedContentRule = Annotated[
    ContentRule,
    BeforeValidator(
        _by_name,
        json_schema_input_type=Literal["private_key", "cloud_credential", "card_number"]
        | ContentRule,
    ),
]


def broken_rule(rules: Sequence[ContentRule], arguments: Any) -> ContentRule | None:
    """The first rule that matches any name, string or number in the arguments."""
    scalars: list[Any] = []
    jsontext.map_scalars(arguments, scalars.append)
    texts = {
        each.encode(errors="replace") if isinstance(each, str) else jsontext.dumps(each)
        for each in scalars
    }
    return next((rule for rule in rules if any(map(rule.matches, texts))), None)


def _luhn(number: bytes) -> bool:
    digits = number.translate(None, b" -")
    total = sum(digits[-1::-2]) + sum(digits[-2::-2].translate(_DOUBLED))
    return (total - ord("0") * len(digits)) % 10 == 0
