"""The entries of `refuse_content`, and rule files in the format of gitleaks 8."""

import math
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from gateway.config import values as v
from gateway.model import Model
from gateway.policy.content import (
    BUILT_IN,
    ContentRule,
    Match,
    Regex,
    RulePattern,
    compiled,
    passages,
)

_MOST_CONTEXT = 1000  # bytes on each side of a match, in which an allowlist sees its line


class _Table(BaseModel):
    """Gitleaks takes its keys in any case. Those that only describe a rule are ignored."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _in_lower_case(cls, table: Any) -> Any:
        return {k.lower(): each for k, each in table.items()} if isinstance(table, dict) else table


class _Allowlist(_Table):
    condition: Literal["OR", "or", "||", "AND", "and", "&&"] = "OR"
    regextarget: Literal["secret", "match", "line"] = "secret"
    regexes: list[Regex] = []
    stopwords: list[str] = []
    paths: list[str] = []
    commits: list[str] = []
    targetrules: list[str] = []

    def allows(self, rule: str, targets: dict[str, bytes]) -> bool:
        """A write has no path and no commit, so a test of either fails."""
        tests = [False] if self.paths or self.commits else []
        if self.regexes:
            tests.append(any(compiled(r).search(targets[self.regextarget]) for r in self.regexes))
        if self.stopwords:
            secret = targets["secret"].decode(errors="replace").lower()
            tests.append(any(word.lower() in secret for word in self.stopwords))
        if not tests or (self.targetrules and rule not in self.targetrules):
            return False
        return all(tests) if self.condition.upper() in ("AND", "&&") else any(tests)


_Allowlists = Annotated[
    list[_Allowlist],
    BeforeValidator(lambda given: [given] if isinstance(given, dict) else given),
    Field(validation_alias=AliasChoices("allowlists", "allowlist")),
]


class _Rule(_Table):
    id: str
    regex: RulePattern | None = None
    secretgroup: int = 0
    entropy: float = 0
    keywords: list[str] = []
    path: str = ""
    skipreport: bool = False
    required: list[Any] = []
    allowlists: _Allowlists = []

    @model_validator(mode="after")
    def _can_be_followed(self) -> Self:
        if self.required:
            raise ValueError("`required` is not supported; take it out, or the whole rule")
        if self.regex and not 0 <= self.secretgroup <= compiled(self.regex).groups:
            raise ValueError("its regex has no group of the number `secretGroup`")
        return self

    def spans(self, text: bytes, shared: list[_Allowlist]) -> Iterator[tuple[int, int]]:
        for found in compiled(self.regex).finditer(text):
            (start, end), whole = found.span(), found.group().strip(b"\n")
            groups = [found.group(self.secretgroup)] if self.secretgroup else found.groups()
            secret = next(filter(None, groups), whole)
            if self.entropy and _entropy(secret) <= self.entropy:
                continue
            before = text[max(0, start - _MOST_CONTEXT) : start + 1].rpartition(b"\n")[2]
            after = text[end - 1 : end + _MOST_CONTEXT].partition(b"\n")[0]
            line = before + text[start + 1 : end - 1] + after
            targets = {"secret": secret, "match": whole, "line": line}
            if not any(each.allows(self.id, targets) for each in (*shared, *self.allowlists)):
                yield start, end


class _File(_Table):
    rules: list[_Rule] = []
    allowlists: _Allowlists = []
    extend: dict[str, Any] = {}


class RuleFile(Model):
    file: v.File
    """Rules in the format of gitleaks."""

    _rules: list[_Rule] = PrivateAttr([])
    _allowlists: list[_Allowlist] = PrivateAttr([])

    @property
    def name(self) -> str:
        return self.file.name

    @model_validator(mode="after")
    def _read(self, info: ValidationInfo) -> Self:
        if not info.context:  # It has been read, and is only being checked again.
            return self
        raw = info.context["sources"].read(self.file)
        try:
            found = _File.model_validate(tomllib.loads(raw.decode("utf-8-sig")))
        except ValidationError as error:
            first = error.errors()[0]
            at = ".".join(map(str, first["loc"]))
            raise ValueError(
                f"{self.file}: {at}: {first['msg'].removeprefix('Value error, ')}"
            ) from None
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{self.file} is not TOML in UTF-8: {error}") from None
        if any(found.extend.values()):
            raise ValueError(
                f"{self.file} has `[extend]`, which is not followed; take that out, and list the "
                "file that it stands for beside this one"
            )
        self._rules = [r for r in found.rules if r.regex and not (r.path or r.skipreport)]
        self._allowlists = found.allowlists
        if not self._rules:
            raise ValueError(f"{self.file} has no `[[rules]]` with a `regex` and without a `path`")
        return self

    def matches(self, texts: Sequence[bytes]) -> Iterator[Match]:
        lowered, shared = [text.lower() for text in texts], self._allowlists
        everything = b"\n".join(lowered)
        for rule in self._rules:
            words = [word.lower().encode() for word in rule.keywords] or [b""]
            if words := [word for word in words if word in everything]:
                for text, lower in zip(texts, lowered, strict=True):
                    if any(word in lower for word in words):
                        yield from passages(rule.id, text, rule.spans(text, shared))


def _entropy(secret: bytes) -> float:
    """Shannon's, in bits for each byte."""
    shares = (count / len(secret) for count in Counter(secret).values())
    return -sum(share * math.log2(share) for share in shares)


def _entry(value: Any, info: ValidationInfo) -> ContentRule | RuleFile:
    if isinstance(value, str):
        if value not in BUILT_IN:
            raise ValueError(
                f"no such rule; use {', '.join(BUILT_IN)}, or give `name` and `pattern`, or `file`"
            )
        return ContentRule(name=value, pattern=BUILT_IN[value])
    is_file = isinstance(value, RuleFile) or (isinstance(value, dict) and "file" in value)
    return (RuleFile if is_file else ContentRule).model_validate(value, context=info.context)


_Name = Literal["private_key", "cloud_credential", "api_key", "card_number"]
ContentEntry = Annotated[
    ContentRule | RuleFile,
    PlainValidator(_entry, json_schema_input_type=_Name | ContentRule | RuleFile),
]
