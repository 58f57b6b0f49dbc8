"""One memory: a pack and the place of its data, with one window's way to start its server."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gateway.failure import Failure
from gateway.paths import is_within, real_path

PLAIN_FILES = "files"  # the pack, the store and the short name of what `watch` keeps

_UP = re.compile(r"(^|[=:])(\./)*\.\.(/|$)")


@dataclass(frozen=True)
class Memory:
    """A window of an earlier release sends only the fields up to `vars`."""

    policy: str  # a shipped pack's name, or the real path of a pack
    places: list[str]  # sorted: real paths, or names for data that is not in files here
    command: list[str]
    cwd: str
    env: dict[str, str] = field(default_factory=dict)  # the variables that say where the data is
    vars: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)  # the files and folders that hold the data
    directories: list[str] = field(default_factory=list)  # a file server's, in the entry's order
    path_arguments: list[str] = field(default_factory=list)  # as in places.toml
    without_dotenv: list[str] = field(default_factory=list)  # its places if no `.env` were read

    @property
    def name(self) -> str:
        return name_of(self.policy, self.places)

    def overlap(self, other: dict[str, Any]) -> str | None:
        """Return a place of the other memory's that is one of ours; or, of one pack, that nests.

        A file server on a whole home directory must not keep every other memory from starting.
        """
        same_pack = other["policy"] == self.policy
        if same_pack and "files" not in other and other["places"] == self.without_dotenv:
            return str(other["places"][0])  # An earlier release's, which read no `.env`.
        named = other["places"] + (other.get("files", []) if same_pack else [])
        for theirs in map(as_spelled_today, map(str, named)):
            for ours in self.places + (self.files if same_pack else []):
                nested = is_within(ours, theirs) or is_within(theirs, ours)
                if ours == theirs or (nested and same_pack):
                    return theirs
        return None

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()


def name_of(policy: str, places: list[str]) -> str:
    """Every release must come to the same name, or an upgrade would leave two gateways."""
    return hashlib.sha256(json.dumps([policy, places]).encode()).hexdigest()[:20]


def as_spelled_today(place: str) -> str:
    """An earlier release kept the letter case in which a path was typed."""
    return real_path(place) if os.path.isabs(place) else place


def needs_directory(cwd: str, places: list[str]) -> bool:
    """Return whether all of the data lies under the directory that the server starts in."""
    return all(is_within(each, real_path(cwd)) for each in places)


def working_directory(cwd: str, places: list[str], words: Iterable[str]) -> str:
    """Return `cwd`; or, if it has been deleted, its nearest parent. Raises Failure.

    `words` are the server's command and variables. A `..` in one would lead elsewhere from there.
    """
    if not os.path.isdir(cwd) and (needs_directory(cwd, places) or any(map(_UP.search, words))):
        raise Failure(f"{cwd} has been deleted, and the entry's paths start there; make it again")
    return str(next(filter(Path.is_dir, (Path(cwd), *Path(cwd).parents))))
