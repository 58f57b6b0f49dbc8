"""A draft from a trial: what was seen to work is in force, and all else stays a guess."""

from contextlib import suppress
from dataclasses import dataclass, field

import yaml
from pydantic import ValidationError

from gateway.authoring.client import Client, Say
from gateway.authoring.drafting import guesses, listing
from gateway.authoring.drafting.actions import Action, Verb, actions_of, is_scope, stem
from gateway.authoring.drafting.arguments import name_of
from gateway.authoring.drafting.cel import EACH
from gateway.authoring.drafting.content import Content
from gateway.authoring.drafting.effects import Writes, confirmations
from gateway.authoring.drafting.naming import Naming, creators
from gateway.authoring.drafting.page import Part, page
from gateway.authoring.drafting.read_rules import read_rules
from gateway.authoring.drafting.recipes import Recipes
from gateway.authoring.drafting.refused_tools import ways_back
from gateway.authoring.drafting.rules import WriteRule
from gateway.authoring.drafting.trial import Found, Item, Search
from gateway.authoring.probe.scratch import PREFIX
from gateway.packs.pack import Pack
from gateway.upstream.channel import UpstreamError
from gateway.wire.jsontext import Json

_MOST_CREATORS = 3
WARNING = (
    f"The trial makes an item named {PREFIX}..., calls the server's reads, and aims each write "
    "that can name an item at that one. The probe then makes two more, and writes to each about "
    "{writes} times. They are deleted if the server has a tool for it, and otherwise LEFT."
)
_HEAD = """\
# A draft from a trial on a scratch item. docs/drafting.md says what a trial cannot see.
# A `when` keeps a rule to the arguments that were tried; a call with any other is refused.
"""


@dataclass
class Draft:
    text: str
    in_force: list[str] = field(default_factory=list)  # the tools that have a rule
    problem: str = ""  # why a trial gave it no `probe`
    # By the reason why they have no rule, the line that would give each of the other tools one.
    lost: dict[str, list[str]] = field(default_factory=dict)
    scans: bool = False


class Drafter:
    """`left` names what the trial wrote and could not delete, also if it stopped."""

    def __init__(self, client: Client, tools: dict[str, Json], say: Say) -> None:
        self._client, self._tools, self._say = client, tools, say
        self._actions = actions_of(tools)
        self.left: list[str] = []

    async def run(self) -> Draft:
        """Raises UpstreamError."""
        problem = "No tool was sure to make a new item without replacing another."
        for creator in creators(self._actions)[:_MOST_CREATORS]:
            problem = "No read gave the scratch item back by its key."
            for suffix in ("", ".md"):
                item = Item(self._client, Naming(creator, suffix))
                if draft := await self._with(item):
                    if not (problem := _unloadable(draft.text)):
                        return draft
                    break
                if item.was_made or not item.naming.creation():
                    break
            if self.left:  # One stray item is enough.
                break
        return Draft(guesses.guessed_draft(self._tools, problem), problem=problem)

    async def _with(self, item: Item) -> Draft | None:
        search, writes = Search(item, self._actions, self._say), None
        try:
            if not (found := await search.run()):
                return None
            writes = Writes(found, self._actions, self._say)
            await writes.change()
            current = await writes.look()
            reads = {each: await _read(item, each) for each in self._actions if each.reads}
            listed = await listing.listings(found, self._actions)
            written = {
                stem(name_of(slot))
                for tried in writes.tried.values()
                for slot in tried.action.beside_the_key().values()
                if slot != tried.action.key
            }
            await writes.look()
        finally:
            with suppress(UpstreamError):
                await (writes.delete() if writes else self._tidy(item, search))
            if item.may_exist or (writes and writes.strays):
                self.left.append(item.name)
        content = Content(found.reader, written)
        scan = listing.drafted_scan(found, content, listed, current)
        return self._draft(found, writes, content, reads, current, scan)

    async def _tidy(self, item: Item, search: Search) -> None:
        """Without a lookup, a read that showed the item must do for proof that it is there."""
        for item.naming, reader, item.id in search.shown_by:
            for action in self._actions:
                deletes = action.verb is Verb.DELETE and not action.value
                if deletes and item.naming.may_change(action, reader):
                    given = (item.naming.of_scratch(action) or {}) | confirmations(action)
                    await item.send(action, given)
                    item.may_exist = await search.shows(reader)
                    return

    def _draft(
        self,
        found: Found,
        writes: Writes,
        content: Content,
        reads: dict[Action, Json | None],
        current: object,
        scan: Part,
    ) -> Draft:
        naming, reader = found.item.naming, found.reader
        drafted = (WriteRule(t, naming, content, exact=writes.exact) for t in writes.tried.values())
        rules = {each.action: each for each in drafted if each.rule()}
        recipes = Recipes([*rules.values()], naming, reader, content)
        tools: dict[str, list[Part]] = {name: [] for name in self._tools}
        for action in self._actions:
            if rule := rules.get(action):
                tools[action.tool].append(Part(rule.rule(), True, _write_notes(rule, writes)))
            elif (result := reads.get(action)) and not result.get("isError"):
                tools[action.tool] += read_rules(found, content, action, result, current)
            else:
                part = guesses.guess(action, naming, looked_up=True)
                part.sure = action.marked_read_only
                marked = ", but the server marks it as read-only" if part.sure else ""
                part.notes.insert(0, f"Untried{marked}.")
                tools[action.tool].append(part)
        before = [guesses.ISOLATION, _lookup(found, content, recipes if writes.exact else None)]
        if seconds := found.item.visible_within:
            before.append(Part({"visible_within": f"{seconds}s"}, True, ["A write showed late."]))
        probe = recipes.probe()
        problem = "" if probe else "No tool was seen to replace what an item holds."
        notes = [problem or "How `coherence-gateway probe` uses a scratch item, `name`."]
        after = [scan, Part(probe and {"probe": probe}, True, notes)]
        text = page(_HEAD + guesses.HOW_TO_CONFIRM, before, tools, after, self._tools)
        in_force = [name for name, parts in tools.items() if any(part.sure for part in parts)]
        refused = {each: tools[each.tool] for each in self._actions if each.tool not in in_force}
        return Draft(text, in_force, problem, ways_back(found, refused), scan.sure)


def _unloadable(text: str) -> str:
    """Odd names or replies may make an expression that does not compile."""
    try:
        Pack.model_validate(yaml.safe_load(text))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"][:2]))
        return f"What the trial saw could not be written as a pack, at {where!a}."
    return ""


async def _read(item: Item, action: Action) -> Json | None:
    """A read that cannot be aimed at the item is called only if it is sure to change nothing."""
    if action.verb is not Verb.REPORT and (result := await item.read(action)):
        return result
    lists = bool({"list", "graph", "all"} & {*action.words}) and action.verb is not Verb.REPORT
    if lists and all(map(is_scope, action.arguments.needed(action.chosen))):
        return (await item.send(action, action.chosen))[1]
    return None


def _lookup(found: Found, content: Content, recipes: Recipes | None) -> Part:
    reader, naming = found.reader, found.item.naming
    name = "target.name" if naming.scopes and not naming.joined else "key"
    lookup: Json = {
        "tool": reader.action.tool,
        "arguments": reader.action.arguments.source(naming.of_target(reader.action) or {}),
        "absent": reader.absent,
        "content": content.of(reader.place.item(name)),
    }
    notes = ["Tried: how the gateway itself reads one item."]
    if reader.searches:
        notes.append("It is a search. Make sure that it finds any key, however odd its characters.")
    if content.left_out:
        notes.append(f"Left out, as the server's own: {', '.join(content.left_out)}.")
    if restore := recipes and recipes.restore():
        lookup["restore"] = restore
        if content.value[1:] == (EACH,):
            lookup["sets"] = [content.value[0]]
    else:
        notes.append("No `restore`: no call was seen to store a text just as it was given.")
    return Part({"lookup": lookup}, True, notes)


def _write_notes(rule: WriteRule, writes: Writes) -> list[str]:
    notes = [f"Tried: it {rule.effect.value}."]
    if not writes.exact and rule.action.value:
        notes.append("The server may rewrite a text, so `expect` cannot compare it exactly.")
    return notes
