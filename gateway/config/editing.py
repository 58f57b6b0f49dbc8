"""Adds to and removes from a YAML file's lists, and leaves every other character as it is."""

import itertools
import json
import re
from typing import Any

import yaml

from gateway.model import Path


class Intricate(Exception):
    """The edit would change more than was asked, as where an anchor shares the list."""


def with_item(text: str, at: tuple[str, ...], item: str) -> str:
    """`item`, one line in flow style, at the end of a list. Keys that lead to it are made."""
    node, missing = _deepest(text, at)
    if isinstance(node, yaml.ScalarNode):  # a key with nothing after it
        start, end = node.start_mark.index, node.end_mark.index
        edited = f"{text[:start]} {_flow(missing, item)}{text[end:]}"
    elif node.flow_style:
        entry = _flow(missing, item)[1:-1]
        last = _end(_children(node)[-1]) if node.value else node.end_mark.index - 1
        edited = f"{text[:last]}{', ' if node.value else ''}{entry}{text[last:]}"
    else:
        indents = ["  " * depth for depth in range(len(missing))]
        lines = [f"{indent}{key}:" for indent, key in zip(indents, missing, strict=True)]
        lines.append(f"{indents[-1] if indents else ''}- {item}")
        margin = _newline(text) + " " * node.start_mark.column
        last = _line_end(text, _end(node))
        edited = text[:last] + "".join(margin + line for line in lines) + text[last:]
    expected = holder = _data(text)
    for key in at:
        holder[key] = holder.get(key) or ([] if key == at[-1] else {})
        holder = holder[key]
    holder.append(_data(item))
    return _checked(edited, expected)


def without_item(text: str, at: Path, index: int) -> str:
    """Comments stay, even those on the item's own lines."""
    sequence, missing = _deepest(text, at)
    if missing or not isinstance(sequence, yaml.SequenceNode):
        raise Intricate
    item, tokens = sequence.value[index], list(yaml.scan(text, yaml.SafeLoader))
    start, end, rest = item.start_mark.index, _end(item), ""
    before = [each for each in tokens if each.start_mark.index < start]
    after = next(each for each in tokens if each.start_mark.index >= end)
    if not sequence.flow_style:
        dashes = (each for each in reversed(before) if isinstance(each, yaml.BlockEntryToken))
        start = next((each.start_mark.index for each in dashes), start)
        rest = "  []" if len(sequence.value) == 1 else ""
    elif isinstance(after, yaml.FlowEntryToken):
        end = after.end_mark.index
    elif isinstance(before[-1], yaml.FlowEntryToken):
        start = before[-1].start_mark.index
    inside = [each for each in tokens if start <= each.start_mark.index < end]
    gaps = (text[a.end_mark.index : b.start_mark.index] for a, b in itertools.pairwise(inside))
    head, tail = text[:start], text[end:]
    indent = head[len(head.rstrip(" ")) :]
    for comment in re.findall(r"#[^\r\n]*", "\n".join(gaps)):
        head += f"{'' if head[-1].isspace() else ' '}{comment}{_newline(text)}{indent}"
    if (
        not rest
        and re.search(r"\n *\Z", head[-200:])
        and (blank := re.match(r" *(\r?\n|\Z)", tail))
    ):
        head, tail = head.rstrip(" "), tail[blank.end() :]
    elif not rest and (head[-1].isspace() or not tail.lstrip(" ").startswith("#")):
        tail = tail.lstrip(" ")
    expected = holder = _data(text)
    for step in at:
        holder = holder[step]
    del holder[index]
    return _checked(head + rest + tail, expected)


def _deepest(text: str, at: Path) -> tuple[Any, Path]:
    """The last node on the way to `at`, and the steps that remain."""
    node = yaml.compose(text, yaml.SafeLoader)
    for depth, step in enumerate(at):
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            continue
        if _is_empty(node):
            return node, at[depth:]
        if not isinstance(node, yaml.MappingNode):
            raise Intricate
        members = {key.value: value for key, value in node.value}
        if step not in members:
            if "<<" in members:  # What is merged in may have the key.
                raise Intricate
            return node, at[depth:]
        node = members[step]
    if not isinstance(node, yaml.SequenceNode) and not _is_empty(node):
        raise Intricate
    return node, ()


def _is_empty(node: yaml.Node | None) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.value == ""


def _flow(keys: Path, item: str) -> str:
    return f"{{{keys[0]}: {_flow(keys[1:], item)}}}" if keys else f"[{item}]"


def _children(node: yaml.Node) -> list[yaml.Node]:
    return [value for _, value in node.value] if isinstance(node, yaml.MappingNode) else node.value


def _end(node: yaml.Node) -> int:
    """A block's own end lies past the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _end(_children(node)[-1])
    return int(node.end_mark.index)


def _line_end(text: str, index: int) -> int:
    index = len(text[:index].rstrip("\r\n"))  # A block scalar ends at the start of a line.
    found = re.compile(r"\r?\n").search(text, index)
    return found.start() if found else len(text)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _data(text: str) -> Any:
    """With nothing shared, so that a change in one place is a change in that place only."""
    return json.loads(json.dumps(yaml.load(text, yaml.BaseLoader)))


def _checked(edited: str, expected: Any) -> str:
    try:
        if _data(edited) == expected:
            return edited
    except yaml.YAMLError:
        pass
    raise Intricate
