"""What the gateway and its counting process say to each other."""

import struct
from enum import IntEnum, auto
from typing import NamedTuple


class Question(NamedTuple):
    store: str | None
    since: int  # milliseconds
    until: int
    principals: list[str]  # One that has gone quiet has no entry to be found by.
    writing_tools: dict[str, frozenset[str]]  # by store; the refusal of any other was a read's


class Status(IntEnum):
    WHOLE = auto()
    TRUNCATED = auto()
    LEDGER_DOWN = auto()


# An answer's kind and its length. Then comes the summary's JSON, or what is wrong with the ledger.
HEAD = struct.Struct("!BQ")
