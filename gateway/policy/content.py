"""Content rules: patterns that a store refuses in what a write adds."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, Protocol, TypeVar

import re2
from pydantic import AfterValidator, Field

from gateway.model import Model
from gateway.wire import jsontext

KEY_RULES = ("private_key", "cloud_credential", "api_key")  # those that a new config turns on

# Lengths are lower bounds, since providers lengthen their keys and keep the prefix.
_API_KEYS = (
    r"sk-(?:ant|proj|svcacct|admin|or-v1)-[\w-]{20,}",  # Anthropic, OpenAI, OpenRouter
    r"sk-[A-Za-z0-9]{32,}",  # OpenAI's older keys, DeepSeek
    r"(?:gsk_|xai-|pplx-)[A-Za-z0-9]{40,}",  # Groq, xAI, Perplexity
    r"(?:hf|r8)_[A-Za-z0-9]{34,}",  # Hugging Face, Replicate
    r"(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{16,}",  # Slack
    r"hooks\.slack\.com/(?:services|workflows|triggers)/[A-Za-z0-9/]{40,}",
    r"discord(?:app)?\.com/api/webhooks/\d{17,}/[\w-]{60,}",
    r"(?:bot)?\d{8,10}:AA[\w-]{33}",  # Telegram
    r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{20,}",  # Stripe
    r"sq0(?:atp|csp)-[\w-]{22,}",  # Square
    r"shp(?:at|ca|pa|ss)_[0-9a-f]{32}",  # Shopify
    r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{22}",  # GitHub
    r"gl(?:pat|dt|rt|ptt)-[\w-]{20,}",  # GitLab
    r"AT(?:ATT|CTT)3[\w=-]{100,}",  # Bitbucket, and Atlassian's other products
    r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,}",
)
BUILT_IN = {
    # The match takes in the key itself, so that another under the same first line is new.
    "private_key": (
        r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY"
        r"(?:[A-Z ]*-----(?:\s+[\w-]+: [^\n]*)*(?:\s+[A-Za-z0-9+/=]{16,})*)?"
    ),
    "cloud_credential": (
        r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"  # AWS access key
        r"|\bAIza[\w-]{35}"  # Google API key
        r"|AccountKey=[A-Za-z0-9+/]{86}=="  # Azure storage key
        r"|\bgh[pousr]_[A-Za-z0-9]{36}|\bgithub_pat_\w{22}"  # GitHub tokens
    ),
    # A key may follow an underscore, as in Markdown's emphasis, or a newline written as `\n`.
    "api_key": rf"(?:\b|_|\\[nrt])(?:{'|'.join(_API_KEYS)})",
    "card_number": (
        r"\b(?:(?:2[2-7]|35|[4-6]\d)\d{2}(?:[ -]?\d{4}){3}"
        r"|3[47]\d{2}[ -]?\d{6}[ -]?\d{5}|3[068]\d{2}[ -]?\d{6}[ -]?\d{4})\b"
    ),
}
# Candidates overlap where another number stands before the card's, and RE2 cannot look ahead.
# A match has a bounded length, so this takes linear time too.
_CARDS = re.compile(f"(?=({BUILT_IN['card_number']}))".encode())
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")


class Match(NamedTuple):
    rule: str
    passage: bytes  # the whole lines that it covers. It must reach no message, log or ledger.


class Matcher(Protocol):
    """An entry of `refuse_content`: one rule, or a file of them."""

    def matches(self, texts: Sequence[bytes]) -> Iterator[Match]: ...


_M = TypeVar("_M", bound=Matcher)


@functools.lru_cache(maxsize=2048)
def compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern.encode(), options)


def _compiles(pattern: str) -> str:
    try:
        compiled(pattern)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"not a pattern in RE2 syntax: {cause}") from None
    return pattern


def _needs_text(pattern: str) -> str:
    if compiled(pattern).search(b""):
        raise ValueError("this pattern matches empty text, so it would refuse every write")
    return pattern


Regex = Annotated[str, AfterValidator(_compiles)]
RulePattern = Annotated[Regex, AfterValidator(_needs_text)]


class ContentRule(Model):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]
    pattern: RulePattern
    """In RE2 syntax, which matches in linear time."""

    def matches(self, texts: Sequence[bytes]) -> Iterator[Match]:
        pattern = compiled(self.pattern)
        for text in filter(pattern.search, texts):
            spans = (found.span() for found in pattern.finditer(text))
            if self.pattern == BUILT_IN["card_number"]:
                spans = (found.span(1) for found in _CARDS.finditer(text) if _luhn(found[1]))
            yield from passages(self.name, text, spans)


def passages(rule: str, text: bytes, spans: Iterable[tuple[int, int]]) -> Iterator[Match]:
    """Widen each span to whole lines, since a pattern may match only the start of a secret."""
    done = -1
    for start, end in spans:
        if end > done:
            start, done = text.rfind(b"\n", 0, start) + 1, text.find(b"\n", max(start, end - 1))
            done = len(text) if done < 0 else done
            yield Match(rule, comparable(text[start:done]))


def comparable(text: bytes) -> bytes:
    return text.removeprefix("\ufeff".encode()).replace(b"\r", b"")


def texts_in(value: Any) -> list[bytes]:
    """Every name, string and number in a JSON value."""
    scalars: list[Any] = []
    jsontext.map_scalars(value, scalars.append)
    return [
        each.encode(errors="replace") if isinstance(each, str) else jsontext.dumps(each)
        for each in scalars
    ]


def matches(rules: Sequence[Matcher], value: Any) -> Iterator[Match]:
    texts = texts_in(value) if rules else []
    return (match for rule in rules for match in rule.matches(texts))


def broken_rule(rules: Sequence[_M], value: Any) -> _M | None:
    """Return the first entry that matches anything in the value."""
    return next((rule for rule in rules if any(matches([rule], value))), None)


def _luhn(number: bytes) -> bool:
    digits = number.translate(None, b" -")
    total = sum(digits[-1::-2]) + sum(digits[-2::-2].translate(_DOUBLED))
    return (total - ord("0") * len(digits)) % 10 == 0
