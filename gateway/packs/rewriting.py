"""What a pack says so that the gateway may send something else than the very call it got."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from gateway.cel.expression import Expression
from gateway.model import Model
from gateway.packs.variables import CALL, cel
from gateway.wire.jsontext import Json

_FOUND = (*CALL, "before")


class Merge(Model):
    parts: Annotated[Expression, cel(CALL, list)] | None = None
    """For a patch or an append: maps with a `key`, and the texts or elements that the call
    `removes` and `adds`; with a `field` if they lie in one field of the content. An append to a
    text that lands after its last line says `"at": "end"`, and so merges more often."""
    text: str | None = None
    """For a call that replaces a whole text: the argument that holds it."""
    field: str | None = None
    """With `text`: the field of the content that holds that text, if it is not all of it."""
    batch: str | None = None
    """For a create: the argument that lists the items, one for each of `keys`."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(each is not None for each in (self.parts, self.text, self.batch)) != 1:
            raise ValueError("give one of `parts`, `text` and `batch`")
        if self.field and not self.text:
            raise ValueError("`field` is for `text`; with `parts`, give it in each part")
        return self

    def text_of(self, content: Any) -> Any:
        """What the call's text replaces in this content."""
        return content.get(self.field) if self.field and isinstance(content, dict) else content

    def given(self, arguments: Json) -> Any:
        """The call's text. A tool for many items takes a list, which must hold just this one."""
        text = arguments.get(self.text or "")
        return text[0] if isinstance(text, list) and len(text) == 1 else text

    def giving(self, arguments: Json, text: str) -> Json:
        """The same arguments with another text."""
        assert self.text
        return arguments | {self.text: [text] if isinstance(arguments[self.text], list) else text}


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
