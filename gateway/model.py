"""What config files and packs have in common: strict models, and durations."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, WithJsonSchema

# The keys and indexes that lead to a value in a file, and what is wrong with it.
Path = tuple[str | int, ...]
Problem = tuple[Path, str]

_DURATION = r"([0-9]{1,10}(?:\.[0-9]+)?) ?(ms|s|m|h|d)?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def seconds(value: Any) -> float:
    found = re.fullmatch(_DURATION, str(value))
    if not found:
        raise ValueError("not a duration; write seconds, or 500ms, 30s, 5m, 12h, 7d")
    return float(found[1]) * _SECONDS[found[2] or "s"]


Duration = Annotated[
    float,
    BeforeValidator(seconds),
    WithJsonSchema({"type": ["string", "number"], "pattern": f"^{_DURATION}$", "minimum": 0}),
]
