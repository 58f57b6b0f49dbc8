"""The rules for a read that was tried."""

from gateway.authoring.drafting import cel, replies
from gateway.authoring.drafting.actions import Action
from gateway.authoring.drafting.content import Content
from gateway.authoring.drafting.naming import argument, batch_of
from gateway.authoring.drafting.page import Part
from gateway.authoring.drafting.rules import each_item, only
from gateway.authoring.drafting.trial import Found
from gateway.wire.jsontext import Json


def read_rules(
    found: Found, content: Content, action: Action, result: Json, current: object
) -> list[Part]:
    """A read earns a revision only if it gave just what the lookup gives."""
    item, reader, naming = found.item, found.reader, found.item.naming
    held = cel.value(cel.pick("item", reader.place.value), item=current)
    marker = held[-1] if isinstance(held, list) and held else held
    place = replies.locate(result, str(marker), item.spelled)
    aimed = naming.of_scratch(action) or {}
    plain = Part({"when": action.when_chosen, "kind": "read"}, True, ["Tried."])
    items, when = None, only(action, aimed)
    if place and place.key_field and not naming.scopes:
        items = content.items(place)
        if cel.value(place.source, reader.missing) is None and reader.action is action:
            items = f"data == null ? [] : {items}"
    elif place and action.key in aimed:
        key = naming.key_of(action)[0]
        name = argument(action, action.key or ())
        whole = cel.mapping({"key": key, "content": content.of(place.item(name))})
        items = each_item(action, whole)
        if not reader.missing.get("isError"):
            named = each_item(action, key) + "[0]" if batch_of(action) else key
            items = f"cel.bind(key, {named}, {reader.absent}) ? [] : {items}"
        if batch := batch_of(action):  # The reply is one item only if the call names one.
            when = cel.every(filter(None, (when, f"size({cel.pick('args', batch)}) == 1")))
    arguments = item.evaluate(action.arguments.source(aimed))
    wanted = {"key": item.key, "content": content.sample(current)}
    parts = [plain]
    if items and wanted in (cel.value(items, result, args=arguments) or ()):
        whole_item = {"when": when, "kind": "read", "items": items}
        parts = [Part(whole_item, True, ["Tried: it gives whole items, as the lookup does."])]
        if whole_item["when"] != plain.value["when"]:
            plain.notes = ["Untried with other arguments, so those calls earn no revision."]
            parts.append(plain)
    for part in parts:
        part.value = {key: value for key, value in part.value.items() if value}
    return parts
