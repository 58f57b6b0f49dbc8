"""What a pack says so that the gateway may send something else than the very call it got."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from gateway.cel.expression import Expression
from gateway.model import Model
from gateway.packs.variables import CALL, cel

_FOUND = (*CALL, "before")


class Merge(Model):
    parts: Annotated[Expression, cel(CALL, list)] | None = None
    """For a patch or an append: maps with a `key`, and the texts or elements that the call
    `removes` and `adds`; with a `field` if they lie in one field of the content."""
    text: str | None = None
    """For a call that replaces a whole text: the argument that holds it."""
    batch: str | None = None
    """For a create: the argument that lists the items, one for each of `keys`."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(each is not None for _, each in self) != 1:
            raise ValueError("give one of `parts`, `text` and `batch`")
        return self


class Refuse(Model):
    when: Annotated[Expression, cel(_FOUND, bool)]
    because: str
    """What the caller is told."""


class Step(Model):
    tool: str
    arguments: Annotated[Expression, cel(_FOUND, dict)]
    when: Annotated[Expression, cel(_FOUND, bool)] | None = None


class Composed(Model):
    description: str
    arguments: dict[str, str]
    """Each argument's description. All are strings, and required."""
    calls: Annotated[list[Step], Field(min_length=1)]
    """Sent in order, under one lock. Order them so that a stop half-way loses nothing."""
