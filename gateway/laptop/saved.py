"""The folders in which background gateways keep a config, a ledger and a log between their runs."""

import json
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from gateway.failure import Failure
from gateway.laptop.memory import PLAIN_FILES, Memory, name_of
from gateway.service import private

STORE = "memory"
CONFIG, LOG, PLACES = "gateway.yaml", "gateway.log", "data.json"
NEW = "new"  # This file is made with a history that starts empty.

_NEW_SECONDS = 86400


@dataclass(frozen=True)
class Saved:
    folder: Path
    places: list[str]

    @classmethod
    def at(cls, folder: Path) -> "Saved | None":
        with suppress(OSError, ValueError, TypeError):
            places = [*map(str, json.loads((folder / PLACES).read_bytes()))]
            if places and (folder / CONFIG).exists():
                return cls(folder, places)
        return None

    @property
    def config(self) -> Path:
        return self.folder / CONFIG

    @property
    def name(self) -> str:
        """The memory's long name, under which its gateway is found."""
        return self.folder.name.rpartition("-")[2]

    @property
    def store(self) -> str:
        return store_of(self.folder.name.rpartition("-")[0])

    def is_of(self, policy: str) -> bool:
        return self.name == name_of(policy, self.places)

    def hint(self) -> str | None:
        """For its first day: how to bring over a history that the data had somewhere else."""
        with suppress(OSError):
            if time.time() - (self.folder / NEW).stat().st_mtime < _NEW_SECONDS:
                return (
                    "this history is less than a day old. If the memory had one at another path "
                    "or on another machine, `coherence-gateway move` brings that here"
                )
        return None


def store_of(policy: str) -> str:
    return PLAIN_FILES if policy == PLAIN_FILES else STORE


def folder_of(policy: str, places: list[str]) -> Path:
    name = f"{PurePath(policy).stem[:40]}-{name_of(policy, places)}"
    return private.state_directory() / "memories" / name


def of(memory: Memory) -> Path:
    return folder_of(memory.policy, memory.places)


def every_memory() -> list[Saved]:
    return [*filter(None, map(Saved.at, sorted(private.state_directory().glob("memories/*"))))]


def by_short_name() -> dict[str, Saved]:
    """Name each memory after its data. Those that would share a name each get a suffix."""
    named = [(_stem(each), each) for each in every_memory()]
    counts = Counter(stem for stem, _ in named)
    return {
        stem if counts[stem] == 1 or each.store == PLAIN_FILES else f"{stem}-{each.name[:4]}": each
        for stem, each in named
    }


def _stem(memory: Saved) -> str:
    if memory.store == PLAIN_FILES:
        return PLAIN_FILES
    stem = re.sub(r"\W+", "-", PurePath(memory.places[0]).stem).strip("-")[:24] or "memory"
    return "my-files" if stem == PLAIN_FILES else stem


def named(name: str) -> Saved:
    """Raises Failure."""
    if found := (memories := by_short_name()).get(name):
        return found
    raise Failure(f"there is no memory `{name}`; {choices(memories)}")


def choices(memories: dict[str, Saved]) -> str:
    rows = (
        f"\n  {name:<16} {'what `watch` keeps' if name == PLAIN_FILES else ', '.join(each.places)}"
        for name, each in memories.items()
    )
    return f"these are yours:{''.join(rows)}" if memories else "`stdio` or `watch` makes one"
