"""How calls name one item, and which tools a trial may aim at its own."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from gateway.authoring.drafting import cel
from gateway.authoring.drafting.actions import Action, Verb, is_id, is_scope, stem
from gateway.authoring.drafting.arguments import FILLER, name_of
from gateway.authoring.drafting.cel import EACH, Slot

_ANY_ITEM = {"memory", "item", "entry"}
# Words in the name of a write that mark it as the memory's own; the surer ones first.
_MEMORY = ({"memory", "remember"}, {"note", "entity", "fact", "observation", "drawer", "document"})
_MAKES = (Verb.CREATE, Verb.UPSERT, Verb.APPEND)
_HARMLESS = re.compile("confirm|reason")  # what else a delete may require


def main_writes(actions: list[Action]) -> list[Action]:
    """The tools that are named like the one with which an agent stores a memory."""
    writes = [each for each in actions if each.verb in _MAKES and each.value]
    named = ([a for a in writes if words & {*map(stem, a.words)}] for words in _MEMORY)
    return next(filter(None, named), [])


def creators(actions: list[Action]) -> list[Action]:
    """The tools that can make an item without replacing anything else, the likeliest first."""
    readers = [each for each in actions if each.reads and (each.key or each.query)]

    def safe(action: Action) -> bool:
        if not action.key or not _names_new_item(action):
            # `save(text)` may replace the server's one document, unless its items have ids.
            by_id = (each for each in readers if each.key and is_id(each.key))
            return any(each.nouns - _ANY_ITEM == action.nouns - _ANY_ITEM for each in by_id)
        if action.verb is not Verb.UPSERT:
            return bool(readers)
        # `set_profile(name, text)` may too, unless that name is something to read by.
        name = stem(name_of(action.key))
        titled = name == "title" and action.arguments.leaves[action.key].required
        return any(titled or name == stem(name_of(each.key or ())) for each in readers)

    found = [each for each in actions if each.verb in _MAKES and each.value and safe(each)]
    main = main_writes(actions)
    return sorted(
        found,
        key=lambda a: (a not in main, a.verb is Verb.APPEND, not a.key, EACH in (a.key or ())),
    )


def _names_new_item(action: Action) -> bool:
    """An optional id is one for the server to assign, and a number may be another item's."""
    leaf = action.arguments.leaves[action.key or ()]
    return leaf.is_text and (leaf.required or not is_id(action.key or ()))


@dataclass(frozen=True)
class Naming:
    creator: Action
    suffix: str = ""  # that the scratch item's name needs
    scopes: tuple[str, ...] = ()  # arguments that come before the name in a key
    joined: bool = False  # a tool that lacks those arguments takes the whole key as the name
    created: str = ""  # CEL for the key in the creator's result, if the server assigns it

    def creation(self) -> dict[Slot, str]:
        """The creator's slots that hold the scratch item's name."""
        key = self.creator.key
        return {key: self.name} if key and _names_new_item(self.creator) else {}

    @property
    def name(self) -> str:
        return f"name + {cel.literal(self.suffix)}" if self.suffix else "name"

    @property
    def scratch_key(self) -> str:
        if self.created:
            return "key"
        return f"{cel.literal(f'{FILLER}/' * len(self.scopes))} + " * bool(self.scopes) + self.name

    def of_scratch(self, action: Action) -> dict[Slot, str] | None:
        """The slots that aim a call at the scratch item, as CEL. None if it cannot be aimed."""
        name = "key" if self.created else self.name
        return self._aim(action, self.scratch_key, name, lambda _: cel.literal(FILLER))

    def of_target(self, action: Action) -> dict[Slot, str] | None:
        """The same for any item, in a lookup."""
        name = "target.name" if self.scopes else "key"
        return self._aim(action, "key", name, lambda scope: cel.field("target", scope))

    def _aim(
        self, action: Action, key: str, name: str, scope: Callable[[str], str]
    ) -> dict[Slot, str] | None:
        slot, near = action.key, action.beside_the_key()
        if action.query and not (slot and action.arguments.leaves[slot].required):
            slot = action.query
        if not slot or (self.created and (slot == action.query or not is_id(slot))):
            return None
        given = action.chosen
        if not action.arguments.leaves[slot].is_text:
            return given | {slot: f"int({key})"} if self.created else None
        if all(each in near and near[each] != slot for each in self.scopes):
            return given | {near[each]: scope(each) for each in self.scopes} | {slot: name}
        return given | {slot: key} if self.joined else None

    def may_change(self, action: Action, reader: Action) -> bool:
        """Whether a write, aimed at the scratch item, can touch nothing else."""
        given = self.of_scratch(action)
        if action.verb in (None, Verb.BULK, Verb.MOVE) or action.reads or not given:
            return False
        if is_scope(action.key or ()) and not is_scope(self.creator.key or ()):
            return False
        own = [self.creator.nouns, reader.nouns]
        if self.created:  # An id such as 1 may name something else to another tool.
            if action.verb is Verb.CREATE or action is self.creator or action.nouns not in own:
                return False
        elif not action.nouns <= _ANY_ITEM.union(*own, [stem(name_of(self.creator.value or ()))]):
            return False
        others = action.arguments.needed(given | ({action.value: ""} if action.value else {}))
        return action.verb is not Verb.DELETE or all(_HARMLESS.search(name_of(s)) for s in others)

    def key_of(self, action: Action) -> tuple[str, str]:
        """CEL for the key that a call names, and for its element of `keys`."""
        slot, near = action.key or (), action.beside_the_key()
        name = argument(action, slot)
        if not action.arguments.leaves[slot].is_text:
            name = f"string(int({name}))"
        if not self.scopes or not all(each in near for each in self.scopes):
            return name, name
        places = {each: argument(action, near[each]) for each in self.scopes}
        key = ' + "/" + '.join([*places.values(), name])
        return key, key if self.joined else cel.mapping({"key": key, **places, "name": name})


def batch_of(action: Action) -> Slot:
    """The list of items in a call that may name several, or () if it names one."""
    key = action.key or action.value or ()
    return key[: key.index(EACH)] if EACH in key else ()


def argument(action: Action, slot: Slot) -> str:
    """CEL for an argument. In a call that names several items, `e` is the one at hand."""
    batch = batch_of(action)
    if batch and slot[: len(batch)] == batch:
        return cel.pick("e", slot[len(batch) + 1 :])
    return cel.pick("args", slot)
