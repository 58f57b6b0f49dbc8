"""What a hook tells the gateway of one watched file, in the same words for every host."""

from typing import Literal, NamedTuple

ROUTE = "/hook"  # on the gateway's socket. The answer is text for the model, or empty.


class Question(NamedTuple):
    step: Literal["read", "before", "after"]
    path: str
    host: str
    chat: str
    sub_agent: str | None  # None if the host does not tell its sub-agents from the chat
    tool: str
    text: str | None = None  # the whole text that was read, is to be written, or was written
    old: str | None = None  # of an edit: what it replaces,
    new: str = ""  # with what,
    everywhere: bool = False  # and whether more than once
    replaced: str | None = None  # after a write: the whole text that the host found, if it says

    @property
    def is_edit(self) -> bool:
        return self.old is not None

    def result_on(self, text: str | None) -> str | None:
        """Return what the write makes of a file with this text, if that can be foretold."""
        if self.text is not None or self.old is None:
            return self.text
        if not self.old:
            return None if text else self.new
        text, old = (each.replace("\r\n", "\n") for each in (text or "", self.old))
        return text.replace(old, self.new, -1 if self.everywhere else 1) if old in text else None
