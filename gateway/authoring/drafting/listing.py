"""Drafts a pack's `scan`, from a read that lists the scratch item without being told its name."""

from collections.abc import Iterator
from typing import Any

from gateway.authoring.drafting import cel, replies
from gateway.authoring.drafting.actions import Action, Verb, stem
from gateway.authoring.drafting.arguments import name_of
from gateway.authoring.drafting.cel import EACH, Slot
from gateway.authoring.drafting.content import Content
from gateway.authoring.drafting.page import Part
from gateway.authoring.drafting.trial import Found
from gateway.wire.jsontext import Json
from gateway.wire.messages import result_text

_LISTS = {"list", "ls", "graph", "all"}
_OFFSETS, _LIMITS = ("offset", "skip"), ("limit", "page_size", "per_page", "max_result")
_PAGE = 100
_NONE = "No read listed the scratch item by its whole key, so there is no `scan`."


async def listings(found: Found, actions: list[Action]) -> dict[Action, Json]:
    """The result of each read that seems to list items, and needs no argument."""
    results = {}
    for action in actions:
        lists = action is found.reader.action or bool(_LISTS & {*action.words})
        plain = not any(action.arguments.needed(action.chosen))
        if lists and plain and action.verb in (Verb.FETCH, Verb.SEARCH):
            results[action] = (await found.item.send(action, _given(action), page={}))[1]
    return results


def drafted_scan(found: Found, content: Content, results: dict[Action, Json], item: Any) -> Part:
    """`item` is the scratch item as the lookup showed it when the listings were made."""
    if found.item.naming.scopes:  # A listing would have to go through each of those places.
        return Part(None, False, [_NONE])
    for action, result in results.items():
        for records, key in _places(result, found.item.spelled):
            items = {"records": records, "target": cel.mapping({"key": key})}
            listed = cel.value(f"{records}.map(record, {content.of('record')})", result) or ()
            if content.sample(item) in listed:
                items["content"] = content.of("record")
            page: Json = {"tool": action.tool}
            if given := _given(action):
                page["arguments"] = action.arguments.source(given)
            page["items"] = [items]
            notes = [f"Tried: {action} lists the items."]
            if _number(action, _OFFSETS):
                following = f'{{"offset": page.?offset.orValue(0) + size({records})}}'
                page["next"] = f"size({records}) == 0 ? [] : [{following}]"
            else:
                notes.append("If it gives only some of many, add `next`, or remove `scan`.")
            return Part({"scan": {"pages": [page], "locate": '{"key": key}'}}, True, notes)
    return Part(None, False, [_NONE])


def _given(action: Action) -> dict[Slot, str]:
    """As many items as it will give; a page at a time if it can be told where to go on."""
    given, offset = dict(action.chosen), _number(action, _OFFSETS)
    if offset:
        given[offset] = "page.?offset.orValue(0)"
    if limit := _number(action, _LIMITS):
        most = action.arguments.leaves[limit].schema.get("maximum")
        wanted = _PAGE if offset else 10_000
        given[limit] = str(min(wanted, most) if type(most) is int else wanted)
    return given


def _number(action: Action, names: tuple[str, ...]) -> Slot | None:
    leaves = action.arguments.leaves
    slots = (s for s in leaves if len(s) == 1 and leaves[s].type in ("integer", "number"))
    return next((slot for slot in slots if stem(name_of(slot)) in names), None)


def _places(result: Json, key: str) -> Iterator[tuple[str, str]]:
    """CEL for a list in the result that has the key, and for the key of a `record` of that list."""
    if result.get("isError"):
        return
    # Some servers give structured content that holds their JSON as one string.
    for root in ("data", "parse(text)"):
        for way, _, value in replies.scalars(cel.value(root, result)):
            if way.count(EACH) == 1 and type(value) in (str, int) and str(value) == key:
                at = way.index(EACH)
                own = cel.pick("record", way[at + 1 :])
                yield _list_at(root, way[:at]), own if value == key else f"string(int({own}))"
    if key in result_text(result).split("\n"):
        yield 'text.split("\\n").filter(l, l != "")', "record"


def _list_at(root: str, way: Slot) -> str:
    """An empty store may leave the list out, or answer with a sentence."""
    listed = root
    if way:
        listed = cel.field(cel.pick(root, way[:-1]), way[-1], optional=True) + ".orValue([])"
    return f"(data == null ? [] : {listed})" if root == "data" else listed
