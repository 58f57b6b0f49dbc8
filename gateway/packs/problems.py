"""What a pack says that would be ignored, or could not be enforced."""

import re
from collections.abc import Iterator

from gateway.model import Path, Problem
from gateway.packs.lookup import Lookup
from gateway.packs.pack import Pack, Rule

_WRITE_KEYS = {
    *("keys", "created", "expect", "set", "conflict", "cascades", "takes", "removes", "lookup"),
    *("merge", "combine", "refuse", "composed", "visible_within"),
}
_NEEDS = {
    "upsert": ["keys"],
    "correct": ["keys"],
    "supersede": ["keys", "created"],
    "native": ["require"],
}
_MERGES = {
    "parts": ("append", "correct"),
    "text": ("upsert", "correct"),
    "batch": ("create",),
}


def problems(pack: Pack) -> Iterator[Problem]:
    if pack.isolation == "key" and any(lookup.key for lookup in pack.lookups()):
        yield (
            ("isolation",),
            "`isolation: key` cannot be used with `lookup.key`, as the key is not known "
            "until it has been looked up; use `store` or `serial`",
        )
    for call in pack.probe.calls() if pack.probe else ():
        if not re.search(r"\b(name|key|text|data)\b", call.arguments.source):
            yield ("probe",), f"a call of {call.tool} does not name the scratch item; use `name`"
    if pack.scan:
        yield from pack.scan.problems([*pack.lookups_by_name(), *([None] if pack.lookup else [])])
    for at, lookup in placed_lookups(pack):
        yield from _of_lookup(pack, at, lookup)
    for name, cases in pack.tools.items():
        for index, rule in enumerate(cases):
            at = ("tools", name, index)
            if index and not cases[index - 1].when:
                yield at, "this case can never match: the one before it has no `when`"
            if rule.otherwise and not cases[-1].when:
                yield (*at, "otherwise"), "nobody would be told this: the last case has no `when`"
            if rule.composed and len(cases) > 1:
                yield (*at, "composed"), "a composed tool has one rule, not a list of cases"
            for key, problem in (*_of_rule(pack, rule), *_of_rewriting(pack, rule)):
                yield (*at, key), problem


def placed_lookups(pack: Pack) -> Iterator[tuple[Path, Lookup]]:
    """Each lookup, wherever it is written."""
    if pack.lookup:
        yield ("lookup",), pack.lookup
    for name, cases in pack.tools.items():
        for index, rule in enumerate(cases):
            if rule.lookup:
                yield ("tools", name, index, "lookup"), rule.lookup
            if rule.takes:
                yield ("tools", name, index, "takes", "lookup"), rule.takes.lookup


def _of_lookup(pack: Pack, at: Path, lookup: Lookup) -> Iterator[Problem]:
    if lookup.name and pack.lookups_by_name()[lookup.name] != lookup:
        yield (*at, "name"), f"another lookup is named `{lookup.name}`; rename one, or use an alias"
    if not lookup.name and at != ("lookup",) and (lookup.restore or "takes" in at):
        yield at, "this lookup needs a `name`, by which the history can find it again"
    for index, call in enumerate(lookup.restore):
        # A pack that extends this one may drop the tool, and then that call cannot be made.
        if call.tool not in pack.tools or any(map(_cannot_be_sent, pack.tools[call.tool])):
            yield (*at, "restore", index, "tool"), _no_rule(call.tool)


def _of_rule(pack: Pack, rule: Rule) -> Iterator[tuple[str, str]]:
    given, kind = rule.model_fields_set, rule.kind
    unused = _WRITE_KEYS if kind == "read" else {"items", "repeats"}
    if kind == "unguarded":
        unused = given - {"kind", "when", "otherwise", "optional"}
    for key in sorted(given & (unused if kind == "native" else unused | {"require"})):
        yield key, f"`{key}` has no meaning for `kind: {kind}`; remove it"
    for key in _NEEDS.get(kind, []):
        if getattr(rule, key) is None:
            yield "kind", f"`kind: {kind}` needs `{key}`"
    if not rule.is_guarded_write or rule.lookup or pack.lookup:
        return
    if rule.expect:
        yield "expect", "`expect` needs a `lookup` to read the write back; add one"
    elif rule.keys and pack.lookups():
        yield "keys", "other tools have a `lookup`, so this one needs one too"


def _of_rewriting(pack: Pack, rule: Rule) -> Iterator[tuple[str, str]]:
    if not rule.is_guarded_write:
        return
    for key in ("takes", "merge", "combine", "refuse"):
        if getattr(rule, key) and not (rule.keys and (rule.lookup or pack.lookup)):
            yield key, f"`{key}` needs `keys` and a `lookup`, to see what the items hold"
    if rule.takes and rule.kind == "bulk":
        yield "takes", "`takes` names all that goes, so it is not for `kind: bulk`"
    if rule.takes and rule.merge:
        yield "merge", "a call that removes whole items is never merged; remove `merge`"
    for way, kinds in _MERGES.items() if rule.merge else ():
        if getattr(rule.merge, way) and rule.kind not in kinds:
            yield "merge", f"`merge.{way}` is for `kind: {'` or `'.join(kinds)}`"
    if rule.combine and rule.composed:
        yield "combine", "`combine` belongs to the tools that a composed tool calls; move it there"
    if rule.combine and (not rule.expect or {"text", "data"}.intersection(rule.expect.names)):
        yield "combine", "`combine` needs an `expect` that judges by the items, not by the reply"
    if rule.composed and rule.set:
        yield "set", "a composed tool makes its own arguments, in `calls`; remove `set`"
    for step in rule.steps:
        cases = pack.tools.get(step.tool)
        if not cases or any(map(_cannot_be_sent, cases)):
            yield "composed", _no_rule(step.tool)
        elif any(map(_reaches_further, cases)) and not _reaches_further(rule):
            yield "composed", f"`{step.tool}` changes more than it names, so this must say so too"


def _reaches_further(rule: Rule) -> bool:
    return bool(rule.kind == "bulk" or rule.cascades or rule.takes)


def _cannot_be_sent(rule: Rule) -> bool:
    """Whether a guarded write cannot make a call by this rule."""
    return bool(rule.composed or rule.kind == "unguarded")


def _no_rule(tool: str) -> str:
    return f"`{tool}` must be one of the server's tools, with a rule in `tools` that guards it"
