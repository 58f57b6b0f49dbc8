"""A host's entry for a memory server, and what policies/places.toml knows of such servers."""

import os
import re
import shutil
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gateway.config.installed import POLICIES

VERSION = re.compile(r"(?<=[^/])(@|[=<>~]=|[<>\[])[^/]*$")


@dataclass(frozen=True)
class Server:
    """One table of places.toml, which explains the keys."""

    packages: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    dotenv: list[str] = field(default_factory=list)
    default: str | None = None
    default_on_macos: str | None = None
    folder_option: str | None = None
    beside: bool = False
    directories: str | None = None
    path_arguments: list[str] = field(default_factory=list)
    part: list[str] = field(default_factory=list)
    only: dict[str, list[str]] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)
    projects: dict[str, str] = field(default_factory=dict)

    @property
    def heeded(self) -> list[str]:
        """The variables that bear on where the data is."""
        return [*(each.partition("/")[0] for each in self.variables), *self.part[1:], *self.only]


def known_servers() -> tuple[dict[str, Server], list[str]]:
    """Return the servers by their packs' names, and the programs that run one elsewhere."""
    known = tomllib.loads((POLICIES / "places.toml").read_text("utf-8"))
    return {name: Server(**table) for name, table in known["packs"].items()}, known["elsewhere"]


@dataclass(frozen=True)
class Entry:
    """What a host's settings give: the command, and the options before it."""

    command: list[str]
    environment: Mapping[str, str]
    cwd: Path
    policy: str | None = None
    data: list[str] = field(default_factory=list)
    vars: dict[str, str] = field(default_factory=dict)

    def program(self, word: str) -> Path | None:
        """Return the real file that a word of the command stands for."""
        path = self.environment.get("PATH", os.defpath)
        found = ("/" not in word and shutil.which(word, path=path)) or self.cwd / word
        return Path(os.path.realpath(found)) if os.path.isfile(found) else None

    def named(self, servers: dict[str, Server]) -> tuple[str | None, int | None]:
        """Return the first server that a word of the command names, and that word's index.

        A later word may be a folder that is called like a server.
        """
        for index, word in enumerate(self.command):
            file, bare = self.program(word), VERSION.sub("", word.removeprefix("--package="))
            called = os.path.basename(word) if file else bare
            spellings = {called, " ".join([called, *self.command[index + 1 : index + 2]])}
            for name, server in servers.items():
                installed = any(f"/node_modules/{p}/" in str(file) for p in server.packages)
                if installed or bare in server.packages or spellings & {*server.programs}:
                    return name, index
        return None, None
