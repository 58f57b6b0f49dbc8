"""Servers whose config directory only points to the data. Two of those may point to the same."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.laptop import saved
from gateway.paths import real_path


@dataclass(frozen=True)
class Projects:
    """A `projects` table of places.toml, with what one entry adds to it."""

    file: str
    key: str
    variable: str
    default: str
    home: str
    part: str  # "/NAME" if the entry is confined to one project

    def folders(self, directory: str, environment: Mapping[str, str]) -> list[str]:
        """Return the folders that a server with this config directory keeps its data in."""
        listed: dict[str, str] = {}
        # A server that cannot read its config makes a fresh one, or does not start.
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            projects = json.loads(Path(directory, self.file).read_bytes())[self.key]
            listed = {
                f"/{name.lower()}": str(each["path"] if isinstance(each, dict) else each)
                for name, each in projects.items()
            }
        fresh = environment.get(self.variable) or self.default.replace("~", self.home, 1)
        chosen = [path for name, path in listed.items() if self.part in ("", name)]
        if self.part and not chosen:
            return [directory + self.part]  # Nothing shows that another entry means this project.
        return sorted({real_path(os.path.join(directory, each)) for each in chosen or [fresh]})

    def shared_place(self, policy: str, folders: list[str], own: str, usual: str) -> str:
        """Return the place that every entry with these folders comes to.

        One that has a history goes first, and then the server's usual config directory.
        """
        kept = {
            each.places[0].removesuffix(self.part)
            for each in saved.every_memory()
            if each.is_of(policy) and each.places[0].endswith(self.part)
        }
        # A place with no config may be another entry's single project.
        configured = {each for each in kept if os.path.isfile(os.path.join(each, self.file))}
        alike = [each for each in {*configured, usual} if self.folders(each, {}) == folders]
        first = min([own, *alike], key=lambda each: (each not in kept, each != usual, each))
        return first + self.part
