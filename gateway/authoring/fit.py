"""Whether a pack fits the tools that a server offers."""

import re
from collections.abc import Iterator
from contextlib import suppress

from gateway.cel.expression import Expression, ExpressionError, Scope
from gateway.config.document import nearest
from gateway.model import Path, Problem
from gateway.packs.pack import Pack, Rule
from gateway.packs.problems import placed_lookups
from gateway.policy.tools.toolbox import Toolbox
from gateway.wire.jsontext import Json

# A field of `args`, and not a method such as `args.exists(...)`.
_ARGUMENT = re.compile(r"(?<![\w.])args\.\??(\w+)\b(?!\s*\()")


def misfits(pack: Pack, tools: dict[str, Json]) -> Iterator[Problem]:
    """Each place where the pack speaks of a tool or an argument that the server lacks."""
    toolbox = Toolbox(tools, pack, None, explicit=True)
    for at, lookup in placed_lookups(pack):
        for name in lookup.tools():
            yield from _unusable((*at, "tool"), name, toolbox)
    for name, cases in pack.tools.items():
        if cases and (composed := cases[0].composed):
            yield from _arguments(("tools", name, 0), cases[0], frozenset(composed.arguments))
            continue
        if cases and (name in tools or not all(rule.optional for rule in cases)):
            yield from _unusable(("tools", name), name, toolbox)
        for index, rule in enumerate(cases):
            if name in toolbox.sound and not rule.optional:
                declared = toolbox.sound[name].schema.declared
                yield from _arguments(("tools", name, index), rule, declared)


def unfit_release(pack: Pack, tools: dict[str, Json], server: Json) -> str | None:
    """Why the pack cannot guard this release of its server. `server` is its `serverInfo`."""
    for each in pack.unfit:
        with suppress(ExpressionError):  # Another server need not have the fields that it reads.
            if each.when(Scope(server=server, tools=tools)):
                return each.because
    return None


def unnamed(pack: Pack, tools: dict[str, Json]) -> list[str]:
    """The server's tools that the pack neither guards nor refuses by name."""
    return [name for name in tools if name not in pack.tools]


def _arguments(at: Path, rule: Rule, declared: frozenset[str]) -> Iterator[Problem]:
    parts = [*rule, *(("merge", each) for name, each in rule.merge or () if name != "field")]
    parts += [("refuse", each.when) for each in rule.refuse]
    parts += [("composed", each) for step in rule.steps for _, each in step]
    for key, value in parts:
        used = _ARGUMENT.findall(value.source) if isinstance(value, Expression) else []
        if key == "merge" and isinstance(value, str):
            used = [value]
        for argument in sorted(set(used) - declared):
            advice = nearest(argument, declared)
            yield (*at, key), f"the tool has no argument `{argument}`; {advice}"


def _unusable(at: Path, name: str, toolbox: Toolbox) -> Iterator[Problem]:
    if name not in toolbox.definitions:
        yield at, f"the server has no tool `{name}`; {nearest(name, toolbox.definitions)}"
    elif name in toolbox.withheld:
        yield at, f"the tool cannot be guarded: {toolbox.withheld[name]}"
