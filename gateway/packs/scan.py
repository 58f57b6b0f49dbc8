"""What a pack says of how all the items of a store are listed."""

from collections.abc import Collection, Iterator
from itertools import compress
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from gateway.cel.expression import Expression, ExpressionError, Scope
from gateway.cel.marks import as_evaluated
from gateway.model import Model, Path, Problem
from gateway.packs.variables import RESULT, cel
from gateway.wire.jsontext import Json

_PAGE = ("page", "vars")
_RECORD = ("record", *_PAGE)


class Listed(NamedTuple):
    """One item, as a listing names it."""

    record: Any
    target: Json
    content: Any  # None if it has to be looked up


class Items(Model):
    """The items of one kind in a page's result."""

    records: Annotated[Expression, cel(_PAGE + RESULT, list)]
    """A list with one element for each item."""
    when: Annotated[Expression, cel(_RECORD, bool)] | None = None
    """Whether `record` is an item."""
    target: Annotated[Expression, cel(_RECORD, dict)]
    """`record` as an element of `keys`."""
    content: Annotated[Expression, cel(_RECORD)] | None = None
    """Exactly what the lookup would give. Without this, each item is looked up."""
    lookup: str | None = None
    """The `name` of their lookup, if it is not the pack's own."""

    @property
    def self_contained(self) -> bool:
        """Whether a record alone says which item it is, and what that holds."""
        given = filter(None, (self.when, self.target, self.content))
        return bool(self.content) and not any("page" in each.names for each in given)

    def listed(self, records: list[Any], scope: Scope) -> list[Listed]:
        """Raises ExpressionError."""
        if self.when:
            records = [*compress(records, self.when.each("record", records, scope))]
        targets = self.target.each("record", records, scope)
        if not all(isinstance(each.get("key"), str) for each in targets):
            raise ExpressionError(self.target, "each key must be a string", scope)
        if not self.content:
            contents = [None] * len(records)
        elif self.content.source == "record":
            contents = as_evaluated(records)
        else:
            contents = self.content.each("record", records, scope)
        return [*map(Listed, records, targets, contents)]


class Page(Model):
    """One call that lists items, further pages, or both. The first `page` is an empty map."""

    when: Annotated[Expression, cel(_PAGE, bool)] | None = None
    """Whether this call reads `page`. If it gives an error, the next that applies is tried."""
    tool: str | None = None
    resource: str | None = None
    """A resource's URI, instead of `tool`."""
    arguments: Annotated[Expression, cel(_PAGE, dict)] | None = None
    absent: Annotated[Expression, cel(_PAGE + RESULT, bool)] | None = None
    """Whether the result says that the page has gone, as a deleted folder has."""
    items: list[Items] = []
    next: Annotated[Expression, cel(_PAGE + RESULT, list)] | None = None
    """The pages that this one leads to, as maps. A `folder` in one is how all its keys start."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.tool is None) == (self.resource is None):
            raise ValueError("give one of `tool` and `resource`")
        if not self.items and not self.next:
            raise ValueError("give `items`, `next` or both")
        return self

    def following(self, scope: Scope) -> list[Json]:
        """Raises ExpressionError."""
        pages: list[Json] = self.next(scope) if self.next else []
        if not all(isinstance(p, dict) and isinstance(p.get("folder", ""), str) for p in pages):
            assert self.next
            raise ExpressionError(self.next, "a page is a map, and its `folder` text", scope)
        return pages


class Scan(Model):
    """How every item is listed, for `history.scan`."""

    pages: Annotated[list[Page], Field(min_length=1)]
    absent: Annotated[Expression, cel(("vars", *RESULT), bool)] | None = None
    """Whether the lookup's error shows an unlisted item to have gone, though it stops a write."""
    include: list[str] = []
    """The default of `history.include`, where keys are paths. Without it, every key."""
    skip: list[str] = []
    """The names of files and folders that are left out, unless `history.include` spells them."""
    watch: Annotated[Expression, cel(("env", "vars"), list)] | None = None
    """The default of `history.watch`: the paths of the data. A folder's ends in a slash."""
    locate: Annotated[Expression, cel(("key", "vars"), dict)] | None = None
    """The target that the pack's own lookup needs for `key`, where the key alone tells it."""

    def problems(self, lookups: Collection[str | None]) -> Iterator[Problem]:
        """`lookups` has the names of the pack's, and None if it has one of its own."""
        for index, page in enumerate(self.pages):
            for kind, items in enumerate(page.items):
                if items.lookup not in lookups:
                    at: Path = ("scan", "pages", index, "items", kind)
                    missing = f"no lookup is named `{items.lookup}`"
                    yield at, missing if items.lookup else "a scan needs the pack's `lookup`"
