"""A draft from names and schemas alone. Every guess is a comment, so every tool starts refused."""

from gateway.authoring.drafting import cel
from gateway.authoring.drafting.actions import Action, Verb, actions_of, is_scope
from gateway.authoring.drafting.arguments import name_of
from gateway.authoring.drafting.naming import Naming, argument, batch_of, creators
from gateway.authoring.drafting.page import Part, page
from gateway.authoring.drafting.rules import each_item
from gateway.wire.jsontext import Json

_HEAD = """\
# A draft, guessed from the names and schemas of the server's tools. docs/packs.md is the guide.
# Nothing here was tried: `coherence-gateway init --try` drafts from what the server really does.
"""
HOW_TO_CONFIRM = """\
#
# Each line that starts with `#?` is a guess. Check it with `coherence-gateway call`, then delete
# the `#? `. A tool with no rule is hidden and refused.
"""
ISOLATION = Part(
    {"isolation": "serial"},
    sure=True,
    notes=["One write at a time, and no read during a write: safe for any server."],
)
_KINDS = {
    Verb.DELETE: "correct",
    Verb.UPDATE: "correct",
    Verb.UPSERT: "upsert",
    Verb.CREATE: "upsert",  # Some servers replace an item that exists.
    Verb.APPEND: "append",
}


def guess(action: Action, naming: Naming | None, *, looked_up: bool) -> Part:
    rule: Json = {"when": action.when_chosen} if action.selector else {}
    if action.seems_to_read():
        return Part(rule | {"kind": "read"}, sure=False)
    if action.verb is None:
        return Part(None, False, [f"No guess: nothing says whether {action} reads or writes."])
    keyed = action.key and action.verb in _KINDS and (not naming or naming.of_target(action))
    if not keyed or (is_scope(action.key or ()) and action.verb is Verb.DELETE):
        note = "`bulk` needs the right `admin`. If it changes known items, give a kind and `keys`."
        return Part(rule | {"kind": "bulk"}, False, [note])
    key, target = (naming or Naming(action)).key_of(action)
    kind = _KINDS[action.verb]
    rule |= {"kind": kind, "keys": each_item(action, target)}
    if action.verb is Verb.DELETE and not action.value:
        rule |= {"expect": "size(after) == 0"} if looked_up else {"removes": True}
    elif looked_up and not naming and len(action.value or ()) == 1 and not batch_of(action):
        value = argument(action, action.value or ())
        rule["expect"] = f"{key} in after && after[{key}].contains({value})"
    return Part(rule, sure=False)


def guessed_draft(tools: dict[str, Json], note: str = "") -> str:
    """`note` says why a trial gave nothing better."""
    actions = actions_of(tools)
    makers = [each for each in creators(actions) if each.key]
    reader = _likeliest_reader(actions, makers[0] if makers else None)
    rules: dict[str, list[Part]] = {name: [] for name in tools}
    for action in actions:
        rules[action.tool].append(part := guess(action, None, looked_up=bool(reader)))
        if action is reader and action.key:
            item = cel.mapping({"key": argument(action, action.key), "content": "text"})
            part.value["items"] = f"[{item}]"
    lookup = Part(None, False, ["No tool seems to read one item by its key: there is no `lookup`."])
    if reader and reader.key:
        calls = {"tool": reader.tool, "arguments": reader.arguments.source({reader.key: "key"})}
        absent = 'error && text.lowerAscii().contains("not found")'
        notes = ["How the gateway itself reads one item. `content` must equal that of `items`."]
        lookup = Part({"lookup": calls | {"absent": absent, "content": "text"}}, False, notes)
    head = (
        f"# A draft, guessed from names and schemas. {note}\n" if note else _HEAD
    ) + HOW_TO_CONFIRM
    return page(head, [ISOLATION, lookup], rules, [_probe(actions, makers, reader)], tools)


def _likeliest_reader(actions: list[Action], maker: Action | None) -> Action | None:
    """One that takes nothing but a key; best, the key that items are made with."""
    made = name_of(maker.key or ()) if maker else ""
    readers = [
        each
        for each in actions
        if each.verb is Verb.FETCH and each.key and len(each.key) == 1 and not each.selector
        if not any(each.arguments.needed({each.key: ""}))
    ]
    nouns = maker.nouns if maker else set()
    return min(
        readers,
        key=lambda each: (name_of(each.key or ()) != made, bool(each.nouns - nouns)),
        default=None,
    )


def _probe(actions: list[Action], makers: list[Action], reader: Action | None) -> Part:
    notes = ["How `coherence-gateway probe` uses a scratch item, `name`, to test this pack."]
    if makers and reader:
        naming = Naming(makers[0])
        writes = [each for each in actions if naming.may_change(each, reader)]

        def call(action: Action) -> Json:
            given = naming.of_scratch(action) or {}
            given |= {action.value: "value"} if action.value else {}
            return {"tool": action.tool, "arguments": action.arguments.source(given)}

        replacing = (Verb.UPSERT, Verb.UPDATE)
        correct = [a for a in writes if a.verb in replacing and a.value and not a.old]
        remove = [a for a in writes if a.verb is Verb.DELETE and not a.value]
        if correct:
            steps = {"create": call(makers[0]), "read": call(reader) | {"value": "text"}}
            steps |= {"correct": call(correct[0])} | ({"remove": call(remove[0])} if remove else {})
            return Part({"probe": steps}, False, notes)
    return Part(None, False, ["To test this pack, add `probe`, as docs/drafting.md shows."])
