"""Merges two whole contents of one item: text by line, maps by field, and sets by element."""

from collections.abc import Collection
from typing import Any

from gateway.merge.check import fault_in_additions
from gateway.merge.three_way import Collision, are_sets, elements, merge_text, refuse, same


def merge_content(base: Any, one: Any, other: Any, sets: Collection[str], field: str = "") -> Any:
    """None is an absent item or field. Raises Collision."""
    if same(one, base) or same(one, other):
        return other
    if same(other, base):
        return one
    sides = base, one, other
    if all(isinstance(side, str) for side in sides):
        return merge_text(*sides)
    if are_sets(field, sets, *sides):
        return _merge_sets(*map(elements, sides))
    if all(isinstance(side, dict) for side in sides):
        merged = {}
        for name in one | other:
            value = merge_content(base.get(name), one.get(name), other.get(name), sets, name)
            if value is not None or (name in one and name in other):
                merged[name] = value
        return merged
    if one is None or other is None:
        raise Collision("one removed what the other changed")
    raise Collision("both made it" if base is None else "both changed the same value")


def _merge_sets(base: dict[bytes, Any], *sides: dict[bytes, Any]) -> list[Any]:
    one, other = sides
    ours, theirs = ([each for name, each in side.items() if name not in base] for side in sides)
    if base.keys() - one.keys() - other.keys() and elements(ours).keys() != elements(theirs).keys():
        raise Collision("both removed one element, and may have put different ones in its stead")
    refuse(fault_in_additions(map(str, ours), map(str, theirs)))
    removed = base.keys() - (one.keys() & other.keys())
    return [each for name, each in (one | other).items() if name not in removed]
