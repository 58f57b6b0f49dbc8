"""What a pack says of one kind of item: how it is read, and how it is put back."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Annotated, Any, Self

from msgspec import Struct
from pydantic import model_validator

from gateway.cel.expression import Expression, ExpressionError, Scope
from gateway.cel.marks import as_evaluated
from gateway.model import Model
from gateway.packs.variables import RESULT, TARGET, cel
from gateway.wire.jsontext import Json

_STATES = (*TARGET, "now", "wanted")
_BATCH = ("named", "vars")


class Restore(Model):
    """One call towards making an item hold `wanted` instead of `now`. Null is an absent item."""

    when: Annotated[Expression, cel(_STATES, bool)]
    tool: str
    arguments: Annotated[Expression, cel(_STATES, dict)]


class Listing(Model):
    """A way to read every record in the store."""

    tool: str | None = None
    """A tool that takes no arguments."""
    resource: str | None = None
    """A resource's URI."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.tool is None) == (self.resource is None):
            raise ValueError("give one of `tool` and `resource`")
        return self


class Cause(Model):
    """An error of the server's, in words that say what to do."""

    when: Annotated[Expression, cel(RESULT, bool)]
    because: str


class File(Model):
    """Where a server keeps an item's text, if its reads can lag that file."""

    tool: str
    """The tool that says in which folders its files are."""
    arguments: Annotated[Expression, cel(("vars",), dict)]
    paths: Annotated[Expression, cel((*TARGET, *RESULT, "folders"), list)]
    """Where the file may be, by the lookup's result and by `folders`, which is that tool's data."""


class Lookup(Model):
    """How the gateway itself reads one item or, with `records`, many in one call."""

    tool: str
    """The server's tool that reads it."""
    arguments: Annotated[Expression, cel((*TARGET, "named"), dict)]
    """That tool's arguments."""
    absent: Annotated[Expression, cel(TARGET + RESULT, bool)] | None = None
    """Whether the result says that there is no such item; with `records`, none of them."""
    content: Annotated[Expression, cel((*TARGET, *RESULT, "record"))] | None = None
    """The fields that define the item. With `records`, the whole record unless this is given."""
    key: Annotated[Expression, cel(TARGET + RESULT, str)] | None = None
    """The item's canonical key, where it has many spellings."""
    keeps: Annotated[Expression, cel(TARGET + RESULT, dict)] | None = None
    """Fields to add to the target of an item that is found, which the history keeps with it."""
    file: File | None = None
    """The gateway asks again until the result agrees with this file, if it can see it."""
    records: Annotated[Expression, cel(_BATCH + RESULT, list)] | None = None
    """The maps in the result among which the items are."""
    by: list[str] = []
    """The fields in which an item's record equals its target."""
    per: str | None = None
    """A field in which all the targets of one call must agree. It is in `named` too."""
    complete: Annotated[Expression, cel(_BATCH + RESULT, bool)] | None = None
    """Whether the result proves that an item without a record is absent."""
    whole: list[Listing] = []
    """Tried in order when the result is an error, or is not `complete`."""
    errors: list[Cause] = []
    """What the caller is told instead of the server's own error."""
    name: str = ""
    """Tells this kind of item from the pack's others, in the history."""
    restore: list[Restore] = []
    """The calls that put an item back. Each whose `when` holds is sent, in order."""
    empty: str | None = None
    """What a revert leaves in an item that should go, where no call can delete it."""
    resolve: Annotated[Expression, cel(TARGET, list)] | None = None
    """The targets at which an item of the history may be today, each with its key of today. The
    first that is present counts, or else the last; a revert leaves it if that has another key."""
    sets: list[str] = []
    """The fields of `content` that are lists in no order, and so merge by element."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.records:
            needed, unused, form = ["by"], ["key", "keeps", "file"], "with"
            if self.complete and not self.whole:
                raise ValueError("`complete` needs `whole`, to ask when it is false")
            for each in filter(None, (self.arguments, self.absent, self.content)):
                if wrong := {"key", "target"}.intersection(each.names):
                    raise ValueError(
                        f"a lookup with `records` is for many items, so it has no `{min(wrong)}`; "
                        "use `named` in `arguments`, and `record` in `content`"
                    )
        else:
            needed, form = ["absent", "content"], "without"
            unused = ["by", "per", "complete", "whole"]
        for key in needed:
            if not getattr(self, key):
                raise ValueError(f"a lookup {form} `records` needs `{key}`")
        for key in unused:
            if getattr(self, key):
                raise ValueError(f"`{key}` has no meaning in a lookup {form} `records`; remove it")
        return self

    def tools(self) -> list[str]:
        return [each.tool for each in (self, self.file, *self.whole) if each and each.tool]

    def named(self, targets: Mapping[str, Json]) -> Json:
        """For each field in `by`, the values that the targets have in it, once each."""
        fields = [*self.by, self.per] if self.per else self.by
        return {field: [*dict.fromkeys(_named(targets, field))] for field in fields}

    def pick(self, scope: Scope, targets: Mapping[str, Json]) -> Json:
        """The content of each target that has a record. Raises ExpressionError."""
        assert self.records
        wanted: dict[tuple[Any, ...], list[str]] = {}
        for key, *values in zip(targets, *(_named(targets, f) for f in self.by), strict=True):
            wanted.setdefault(tuple(values), []).append(key)
        every, keys, records = _maps(self.records, scope), [], []
        identities = zip(*(_column(every, field) for field in self.by), strict=True)
        for record, identity in zip(every, identities, strict=True):
            for key in wanted.get(identity, ()):
                keys.append(key)
                records.append(record)
        if self.content:
            return as_items(keys, self.content.each("record", records, scope))
        return as_items(keys, as_evaluated(records))


class Takes(Model):
    """The items that a call removes with those that it names."""

    lookup: Lookup
    """How one of them is read."""
    records: Annotated[Expression, cel(("keys", "targets", "vars", *RESULT), list)]
    """Where they are: in `lookup.whole`, or else in the results that found the named items."""
    linked: list[str] = []
    """Takes only the records in which one of these fields holds the name of a named item."""
    target: Annotated[Expression, cel(("record", "vars"), dict)]
    """A record as an element of `keys`."""

    def taken_by(self, scope: Scope, writes: Sequence[Mapping[str, Json]]) -> list[dict[str, Json]]:
        """What goes with each write's targets, by key. Raises ExpressionError.

        Only with `linked` can several writes be told apart.
        """
        named = {key: target for each in writes for key, target in each.items()}
        scope = scope.plus(keys=[*named], targets=[*named.values()])
        records = _maps(self.records, scope)
        takers = [{0}] * len(records)
        if self.linked:
            names = {name: at for at, each in enumerate(writes) for name in _named(each, "name")}
            links = [*zip(*(_column(records, field) for field in self.linked), strict=True)]
            linked = [not names.keys().isdisjoint(each) for each in links]
            takers = [{names[n] for n in each if n in names} for each in compress(links, linked)]
            records = [*compress(records, linked)]
        taken: list[dict[str, Json]] = [{} for _ in writes]
        for target, theirs in zip(self.target.each("record", records, scope), takers, strict=True):
            if not isinstance(key := target.get("key"), str):
                raise ExpressionError(self.target, "each key must be a string", scope)
            for at in theirs:
                if key not in writes[at]:
                    taken[at][key] = target
        return taken


class Address(Struct, frozen=True):
    """All that it takes to find one item."""

    lookup: Lookup
    target: Json  # has a `key`


def targets_of(expression: Expression, scope: Scope, most: int) -> list[Json]:
    """Evaluate `keys`, `created` or `items`, to maps that each have a `key`."""
    found = []
    for each in expression(scope, most):
        found.append(target := each if isinstance(each, dict) else {"key": each})
        if not isinstance(target.get("key"), str):
            raise ExpressionError(expression, "each key must be a string", scope)
    return found


def read_items(listed: Expression, repeats: bool, scope: Scope, most: int) -> list[Json]:
    """The whole items in a read's result; more than `most` if it has more.

    Raises ExpressionError.
    """
    found = targets_of(listed, scope, most)
    if not repeats or not all("content" in each for each in found):
        return found
    items = as_items([each["key"] for each in found], [each["content"] for each in found])
    if len(items) <= most < len(found):  # The list may have been cut, so look further.
        return read_items(listed, repeats, scope, 2 * len(found))
    return [{"key": key, "content": content} for key, content in items.items()]


def as_items(keys: list[str], contents: list[Any]) -> Json:
    """Several records of one key are one item, so that its revision covers them all."""
    groups: dict[str, list[Any]] = {}
    for key, content in zip(keys, contents, strict=True):
        groups.setdefault(key, []).append(content)
    return {key: group[0] if len(group) == 1 else _joined(*group) for key, group in groups.items()}


def _joined(first: Any, *others: Any) -> Any:
    return first | {"duplicates": [*others]} if isinstance(first, dict) else [first, *others]


def _maps(expression: Expression, scope: Scope) -> list[Json]:
    records: list[Json] = expression.view(scope)
    if set(map(type, records)) - {dict}:
        raise ExpressionError(expression, "each record must be a map", scope)
    return records


def _named(targets: Mapping[str, Json], field: str) -> list[Any]:
    """A target that lacks the field, such as a plain key, has its key there."""
    return _hashable([target[field if field in target else "key"] for target in targets.values()])


def _column(records: list[Json], field: str) -> list[Any]:
    return _hashable([record.get(field) for record in records])


def _hashable(values: list[Any]) -> list[Any]:
    """A damaged record may hold anything where a name belongs."""
    if {dict, list}.isdisjoint(map(type, values)):
        return values
    return [None if isinstance(each, (dict, list)) else each for each in values]
