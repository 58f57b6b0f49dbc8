"""Lays a draft out as YAML. Nothing that a server says gets out of a comment or a string."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json, member

_WIDTH = 94


@dataclass
class Part:
    """Some of a pack, and what is known about it. Unless it is `sure`, it goes behind `#?`."""

    value: Any
    sure: bool
    notes: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        for note in self.notes:
            yield from _comment(note)
        if self.value:
            yield from (line if self.sure else f"#? {line}" for line in _yaml(self.value))


def page(
    head: str,
    before: list[Part],
    tools: dict[str, list[Part]],
    after: list[Part],
    definitions: dict[str, Json],
) -> str:
    lines = [head]
    for part in before:
        lines += [*part.lines(), ""]
    lines.append("tools:")
    for name, cases in tools.items():
        lines += [f"  {line}" for line in (*_about(definitions[name]), *_heading(name))]
        several = sum(bool(case.value) for case in cases) > 1
        for case in cases:
            shown = Part([case.value], case.sure, case.notes) if several and case.value else case
            lines += [f"    {line}" for line in shown.lines()]
        lines.append("")
    for part in after:
        lines += [*part.lines(), ""]
    return "\n".join(lines)


def one_line(name: str, rule: Any) -> str:
    """A tool's whole entry under `tools`."""
    text = yaml.safe_dump({name: rule}, sort_keys=False, width=math.inf, default_flow_style=True)
    return text.strip()[1:-1]


def _heading(name: str) -> list[str]:
    return [line.removesuffix(" null") for line in _yaml({name: None})]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = '"' if not data.isprintable() else ">" if len(data) > 70 else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(value: Any) -> list[str]:
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, width=76, allow_unicode=True
    ).splitlines()


def _comment(text: str, **options: Any) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH, **options)]


def _about(definition: Json) -> Iterator[str]:
    description = " ".join(str(definition.get("description") or "").split())
    yield from _comment(description, max_lines=3, placeholder=" ...")
    schema = member(definition, "inputSchema")
    required = required if isinstance(required := schema.get("required"), list) else []
    arguments = (
        f"{name}{'' if name in required else '?'}: {_shape(each)}"
        for name, each in member(schema, "properties").items()
    )
    yield from _comment(f"Arguments: {', '.join(arguments) or 'none'}", subsequent_indent="  ")


def _shape(schema: object, depth: int = 0) -> str:
    if not isinstance(schema, dict) or depth > 3:
        return "any"
    if properties := member(schema, "properties"):
        fields = (f"{name}: {_shape(each, depth + 1)}" for name, each in properties.items())
        return f"{{{', '.join(fields)}}}"
    if schema.get("type") == "array":
        return f"[{_shape(schema.get('items'), depth + 1)}]"
    return str(schema.get("type", "any"))
