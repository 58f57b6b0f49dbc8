"""What each tool seems to do, and what each of its arguments seems to be, by their names."""

import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum

from gateway.authoring.drafting import cel
from gateway.authoring.drafting.arguments import Arguments, holder, name_of
from gateway.authoring.drafting.cel import EACH, Slot
from gateway.wire.jsontext import Json, member


class Verb(Enum):
    """The first that has a word of the tool's name wins, so the strictest come first."""

    BULK = "clear reset purge import restore wipe prune cleanup compress consolidate ingest"
    MOVE = "rename move merge reassign archive"
    DELETE = "delete remove forget drop"
    UPDATE = "update edit replace patch modify"
    UPSERT = "write set put save store remember upsert"
    CREATE = "create new"
    APPEND = "add append prepend"
    FETCH = "read get open view fetch recall retrieve show cat lookup"
    SEARCH = "search find query list grep ls"
    REPORT = "status stats summarize analyze visualize timeline diff health count describe history"

    @property
    def reads(self) -> bool:
        return self in (Verb.FETCH, Verb.SEARCH, Verb.REPORT)


_VERBS = {word: verb for verb in Verb for word in verb.value.split()}
_NO_NOUNS = {"batch", "multiple", "many", "by", "id", "name", "key", "text", "to", "from", "mcp"}
_SWITCHES = {"activate", "switch"}  # Even if it is marked as a read, it changes what others see.
_SELECTORS = ("action", "operation", "op", "command")

# Each matches a name in snake case, the likeliest first.
_ID = r"(\w+_)?(id|uuid|hash)"
_KEYS = (
    *("key", _ID, r"identifier|(\w+_)?(path|uri|slug)", r"\w+_key"),
    *(r"(file_?|entity_)?name|entity", r"title|topic|\w+_name"),
)
_VALUES = (
    *(r"(new_|file_)?(content|value|text|body|str|string)", "observation|fact|memory|note"),
    *(r"\w+_(content|text)|data|entry|message|information", "description|summary"),
)
_OLD = (r"(old|find|search)_\w+",)
_QUERIES = (r"query|q|(search_)?(term|keyword|query)",)
_SCOPE = re.compile(
    r"(\w+_)?(project|namespace|workspace|user|scope|collection|dir|directory|folder|session|agent"
    r"|bank|vault|store|context|database|db|tenant|branch|repo|location)(_(name|id|path))?"
)


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def stem(name: str) -> str:
    """In snake case, and singular."""
    return "_".join(
        re.sub(r"(?<![su])s$", "", re.sub("ies$", "y", word)) or word for word in words(name)
    )


def is_scope(slot: Slot) -> bool:
    """Whether an argument seems to say in which place an item lies."""
    return bool(_SCOPE.fullmatch(stem(name_of(slot))))


def is_id(slot: Slot) -> bool:
    return bool(re.fullmatch(_ID, stem(name_of(slot))))


class Action:
    """A tool; or one choice of a tool whose `selector`, such as `action`, says what it does."""

    def __init__(self, definition: Json, selector: dict[Slot, str], shared: set[str]) -> None:
        self.tool: str = definition["name"]
        self.definition, self.selector = definition, selector
        self.arguments = Arguments(definition)
        self.words = [*words(self.tool), *words(" ".join(selector.values()))]
        hinted = member(definition, "annotations").get("readOnlyHint") is True
        self.marked_read_only = hinted and _SWITCHES.isdisjoint(self.words)
        self.verb = self._verb()
        nouns = {stem(word) for word in self.words if word not in _VERBS and word not in shared}
        self.nouns = nouns - _NO_NOUNS
        self.key = self._key()
        self.old = self._find(_OLD) if self.verb is Verb.UPDATE else None
        self.value = None if self.reads else self._find(_VALUES, self.key, self.old)
        self.query = self._find(_QUERIES) if self.reads else None

    def __str__(self) -> str:
        return " ".join((self.tool, *self.selector.values()))

    @property
    def reads(self) -> bool:
        return self.verb is not None and self.verb.reads

    @property
    def chosen(self) -> dict[Slot, str]:
        """The selector, as CEL."""
        return {slot: cel.literal(choice) for slot, choice in self.selector.items()}

    @property
    def when_chosen(self) -> str:
        return cel.every(f"{cel.pick('args', slot)} == {it}" for slot, it in self.chosen.items())

    def _verb(self) -> Verb | None:
        said = words(" ".join(self.selector.values())) if self.selector else self.words
        found = [_VERBS[word] for word in said if word in _VERBS]
        if self.marked_read_only:
            return next((verb for verb in found if verb.reads), Verb.REPORT)
        verb = next((each for each in Verb if each in found), None)
        if verb is None or (found[0].reads and not verb.reads):  # as `get_or_create`
            return None
        if verb.reads:
            denied = member(self.definition, "annotations").get("readOnlyHint") is False
            return None if denied else verb
        return Verb.BULK if "all" in said else verb

    def _key(self) -> Slot | None:
        """A required one before an optional one; and a place only if there is nothing else."""
        leaves = self.arguments.leaves
        usable = [
            slot
            for slot, leaf in leaves.items()
            if (leaf.is_text or (leaf.type in ("integer", "number") and is_id(slot)))
            and slot.count(EACH) < 2
        ]
        required = [slot for slot in usable if leaves[slot].required]
        for slots in (
            [slot for slot in required if not is_scope(slot)],
            [slot for slot in usable if not is_scope(slot)],
            required,
        ):
            if key := _likeliest(_KEYS, slots):
                return key
        return next(filter(is_scope, required), None)

    def _find(self, patterns: tuple[str, ...], *taken: Slot | None) -> Slot | None:
        leaves = self.arguments.leaves
        slots = [slot for slot, leaf in leaves.items() if leaf.is_text and slot not in taken]
        slots = [slot for slot in slots if patterns is _OLD or not _likeliest(_OLD, [slot])]
        required = [slot for slot in slots if leaves[slot].required]
        return _likeliest(patterns, required) or _likeliest(patterns, slots)

    def beside_the_key(self) -> dict[str, Slot]:
        """The leaves, by name, that are fields of the call itself or of the key's own object."""
        near = ((), holder(self.key or ("",)))
        return {name_of(slot): slot for slot in self.arguments.leaves if holder(slot) in near}

    def seems_to_read(self) -> bool:
        """Enough for a guess, though not for a call: its description starts as a read's would."""
        first = words(str(self.definition.get("description") or ""))[:1]
        described = _VERBS.get(stem(first[0])) if first else None
        hint = member(self.definition, "annotations").get("readOnlyHint")
        return self.reads or (
            self.verb is None and hint is not False and bool(described and described.reads)
        )


def _likeliest(patterns: tuple[str, ...], slots: list[Slot]) -> Slot | None:
    matches = (s for p in patterns for s in slots if re.fullmatch(p, stem(name_of(s))))
    return next(matches, None)


def actions_of(tools: dict[str, Json]) -> list[Action]:
    # A word that most tools have, as `context` in `context_save`, tells none from another.
    counts = Counter(word for name in tools for word in set(words(name)))
    shared = {word for word, count in counts.items() if count > max(len(tools) * 0.8, 1)}
    return [
        Action(definition, selector, shared)
        for definition in tools.values()
        for selector in list(_selectors(definition)) or [{}]
    ]


def _selectors(definition: Json) -> Iterator[dict[Slot, str]]:
    leaves = Arguments(definition).leaves
    slots: list[Slot] = [(name,) for name in _SELECTORS]
    if slot := next((each for each in slots if each in leaves and leaves[each].required), None):
        yield from ({slot: each} for each in leaves[slot].choices[:20] if isinstance(each, str))
