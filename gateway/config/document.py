"""A YAML file whose every value knows its line, so that every error can name it."""

import difflib
import os
import re
import typing
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from gateway import model
from gateway.telemetry import logs

_M = TypeVar("_M", bound=BaseModel)

_MOST_BYTES = 4 * 2**20
_MOST_VALUES = 200_000  # aliases can multiply a small file
_REFERENCE = re.compile(r"\$(\$?)\{([^}]*)\}")
_ODD_SPACES = "\xa0\u2000-\u200b\u202f\u3000"  # as pasted from a web page or a chat
_SPACE_FOR_SYNTAX = re.compile(rf"^(?:-|[\w.-]+:)?([{_ODD_SPACES}])|([{_ODD_SPACES}])$")
_SPACE_IN_LAYOUT = re.compile(rf"(?:^[ -]*|[:,] *)([\t{_ODD_SPACES}])")


class ConfigError(Exception):
    """One problem for each line of the message."""


@dataclass
class Sources:
    """All that a configuration was read from."""

    files: set[Path] = field(default_factory=set)

    def read(self, path: Path) -> bytes:
        """Raises ValueError with the cause."""
        self.files.add(path)
        try:
            with path.open("rb") as file:
                raw = file.read(_MOST_BYTES + 1)
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error.strerror}") from None
        if len(raw) > _MOST_BYTES:
            raise ValueError(f"{path} is larger than {_MOST_BYTES >> 20} MiB")
        return raw


def nearest(name: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    if close := difflib.get_close_matches(name, choices, 1):
        return f"did you mean `{close[0]}`?"
    return f"use one of: {', '.join(choices)}" if choices else "none is accepted here"


class Document:
    """Every scalar is read as text, and typed by its model: `no` and `0755` stay as written."""

    def __init__(self, path: Path, sources: Sources, *, substitute: bool = False) -> None:
        self.path = path
        self._sources, self._substitute = sources, substitute
        self._lines: dict[model.Path, int] = {(): 1}
        self._problems: list[model.Problem] = []
        try:
            root = yaml.compose(raw := sources.read(path), yaml.SafeLoader)
            self._value = self._build(root, ()) if root else {}
        except yaml.MarkedYAMLError as error:
            raise ConfigError(f"{path}:{_syntax_problem(error)}") from None
        except yaml.reader.ReaderError as error:
            line = raw.count(b"\n", 0, error.position) + 1
            raise ConfigError(f"{path}:{line}: not UTF-8 text; save it as UTF-8") from None
        except RecursionError:
            raise ConfigError(f"{path}:1: nested too deeply, or an alias holds itself") from None
        except ValueError as error:
            raise ConfigError(str(error)) from None
        self.reject(self._problems)

    def has(self, at: model.Path) -> bool:
        return at in self._lines

    def place(self, at: model.Path) -> str:
        """`file:line: dotted.path` of the value at `at`, or of what encloses it."""
        found: model.Path = ()
        for step in at:  # A model may see a list of one case where the file has just the case.
            if (*found, step) in self._lines:
                found = (*found, step)
        dotted = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in found).lstrip(".")
        return f"{self.path}:{self._lines[found]}" + (f": {dotted}" if dotted else "")

    def describe(self, problems: Iterable[model.Problem]) -> list[str]:
        return [f"{self.place(at)}: {problem}" for at, problem in problems]

    def reject(self, problems: Iterable[model.Problem]) -> None:
        if lines := self.describe(problems):
            raise ConfigError("\n".join(lines))

    def validate(self, shape: type[_M]) -> _M:
        context = {"base": self.path.absolute().parent, "sources": self._sources}
        try:
            return shape.model_validate(self._value, context=context)
        except ValidationError as error:
            problems = [(each["loc"], _explain(shape, each)) for each in error.errors()]
            raise ConfigError("\n".join(self.describe(problems))) from None

    def _build(self, node: yaml.Node, at: model.Path) -> Any:
        if len(self._lines) > _MOST_VALUES:
            raise ValueError(f"{self.path}:1: holds more than {_MOST_VALUES} values")
        self._lines.setdefault(at, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._build(each, (*at, index)) for index, each in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at)
        if not node.tag.startswith("tag:yaml.org"):
            self._problems.append((at, "YAML takes a leading `!` for a tag; quote the value"))
        self._check_spaces(node, at)
        if node.tag.endswith(":null"):
            return None
        text = str(node.value)
        return _REFERENCE.sub(lambda m: self._resolve(m, at), text) if self._substitute else text

    def _check_spaces(self, node: yaml.Node, at: model.Path) -> None:
        """To YAML such a space is a letter, so it joins a key or a value and cannot be seen."""
        plain = isinstance(node, yaml.ScalarNode) and not node.style
        if plain and (found := _SPACE_FOR_SYNTAX.search(node.value)):
            self._lines[at] = node.start_mark.line + 1
            self._problems.append((at, _odd_space(found[1] or found[2])))

    def _mapping(self, node: yaml.MappingNode, at: model.Path) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if key.tag.endswith(":merge"):
                for each in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(each, yaml.MappingNode):
                        raise yaml.MarkedYAMLError(None, None, "`<<` needs a map", key.start_mark)
                    merged = self._mapping(each, at) | merged
            elif not isinstance(key, yaml.ScalarNode):
                problem = "a key must be text; quote a value that has braces in it"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            else:
                here = (*at, key.value)
                if key.value in own:
                    problem = f"given twice, first on line {self._lines[here]}; keep one"
                    self._problems.append((here, problem))
                self._lines[here] = key.start_mark.line + 1
                self._check_spaces(key, here)
                own[key.value] = self._build(value, here)
        return merged | own

    def _resolve(self, reference: re.Match[str], at: model.Path) -> str:
        escaped, name = reference.groups()
        if escaped:
            return reference[0][1:]
        try:
            if name.startswith("file:"):
                path = self.path.absolute().parent / name[5:]
                value = self._sources.read(path).decode("utf-8-sig").strip()
            else:
                value = os.environ[name]
        except KeyError:
            problem = f"the environment variable {name} is not set; set it, or write the value here"
        except UnicodeDecodeError:
            problem = f"{name[5:]} is not UTF-8 text; save it as UTF-8"
        except ValueError as error:
            problem = str(error)
        else:
            logs.hide([value])
            return value
        self._problems.append((at, problem))
        return ""


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    """`line: problem`. YAML notices a wrong kind of space only on a later line, if at all."""
    if not (mark := error.problem_mark):
        return f"1: not valid YAML: {error.problem}"
    lines = (mark.buffer or "").splitlines()
    for number in range(min(mark.line, len(lines) - 1), max(mark.line - 3, -1), -1):
        if found := _SPACE_IN_LAYOUT.search(lines[number]):
            return f"{number + 1}: not valid YAML: it {_odd_space(found[1])}"
    if (mark.buffer or "")[mark.pointer :].startswith("\t"):
        return f"{mark.line + 1}: not valid YAML: it " + _odd_space("\t")
    return f"{mark.line + 1}: not valid YAML: {error.problem}"


def _odd_space(character: str) -> str:
    name = "tab" if character == "\t" else unicodedata.name(character).lower()
    return f"has a {name}, which YAML does not take for a space; type ordinary spaces instead"


def _explain(shape: type[BaseModel], error: ErrorDetails) -> str:
    """Never quotes the value: it may be a secret."""
    kind, at = error["type"], error["loc"]
    if kind == "extra_forbidden":
        return f"unknown key; {nearest(str(at[-1]), _keys_at(shape, at[:-1]))}"
    if kind == "missing":
        return f"`{at[-1]}` is missing; add it"
    if error["input"] is None:
        return "has no value; give it one, or remove it"
    if kind in ("model_type", "dict_type"):
        return "must be a map of keys to values"
    if kind == "list_type":
        return "must be a list, such as [a, b]"
    if kind == "string_type":
        return "must be text; quote a value that starts with a bracket or a brace"
    if kind == "too_short":
        return "is empty, so it can never match or be used; add to it"
    return error["msg"].removeprefix("Value error, ").replace("Input should", "must")


def _keys_at(shape: type[BaseModel], at: model.Path) -> list[str]:
    here, named = shape, False
    for step in at:
        if named or isinstance(step, int):
            named = False
            continue
        annotation = here.model_fields[step].annotation
        named = typing.get_origin(annotation) is dict
        here = _model_in(annotation) or here
    return list(here.model_fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, typing.get_args(annotation))), None)
