"""Finds the pack and the place of the data in a command line, by policies/places.toml."""

import os
import re
import shlex
import shutil
import sys
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gateway.config.installed import POLICIES
from gateway.failure import Failure
from gateway.laptop.memory import Memory

_VERSION = re.compile(r"(?<=[^/])(@|[=<>~]=|[<>\[])[^/]*$")
_ASSIGNMENT = re.compile(r"\w+=")
_MOVES = re.compile(r"-C|--(chdir|cwd|directory)(=.*)?")  # options of launchers


@dataclass(frozen=True)
class _Server:
    """One table of places.toml, which explains the keys."""

    packages: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    default: str | None = None
    default_on_macos: str | None = None
    beside: bool = False
    directories: str | None = None
    part: list[str] = field(default_factory=list)
    only: dict[str, list[str]] = field(default_factory=dict)

    @property
    def heeded(self) -> list[str]:
        return [*(each.partition("/")[0] for each in self.variables), *self.part[1:], *self.only]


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
        """The real file that a word of the command stands for."""
        path = self.environment.get("PATH", os.defpath)
        found = ("/" not in word and shutil.which(word, path=path)) or self.cwd / word
        return Path(os.path.realpath(found)) if os.path.isfile(found) else None


class _Unclear(Exception):
    """Why the place of the data is not known."""


def identify(entry: Entry, by_tools: Callable[[Entry], str]) -> Memory:
    """Raises Failure. `by_tools` is asked for the pack only if no word of the command names it."""
    if not entry.program(entry.command[0]):
        raise Failure(f"there is no program `{entry.command[0]}`; check the command, and PATH")
    known = tomllib.loads((POLICIES / "places.toml").read_text("utf-8"))
    servers = {name: _Server(**table) for name, table in known["packs"].items()}
    elsewhere = next((w for w in entry.command if os.path.basename(w) in known["elsewhere"]), None)
    named, index = _named(entry, servers)
    policy = entry.policy or named or by_tools(entry)
    server = servers.get(named or policy, _Server())
    if "/" in policy or policy.endswith((".yaml", ".yml")):
        policy = os.path.realpath(entry.cwd / policy)
    reading = _Reading(entry, server, index)
    try:
        if entry.data:
            places = [reading.place(each, entry.cwd) for each in entry.data]
        elif elsewhere and entry.program(elsewhere):
            raise _Unclear(f"`{elsewhere}` runs the server elsewhere")
        else:
            places = reading.places()
    except _Unclear as why:
        raise Failure(
            f"cannot tell where this server keeps its data: {why}. Say where, in the same words "
            "for every window:\n"
            f"  coherence-gateway stdio --data PATH -- {shlex.join(entry.command)}"
        ) from None
    variables = ({server.directories: places[0]} if server.directories else {}) | entry.vars
    cwd = str(entry.cwd)
    return Memory(policy, sorted(set(places)), entry.command, cwd, reading.settings, variables)


def _named(entry: Entry, servers: dict[str, _Server]) -> tuple[str | None, int | None]:
    """The first word that names a server. A later one may be a folder that is called like one."""
    for index, word in enumerate(entry.command):
        file, bare = entry.program(word), _VERSION.sub("", word.removeprefix("--package="))
        called = os.path.basename(word) if file else bare
        spellings = {called, " ".join([called, *entry.command[index + 1 : index + 2]])}
        for name, server in servers.items():
            installed = file and any(f"/node_modules/{p}/" in str(file) for p in server.packages)
            if installed or bare in server.packages or spellings & {*server.programs}:
                return name, index
    return None, None


class _Reading:
    """One entry, as one server would read it. `index` is that of the word which names it."""

    def __init__(self, entry: Entry, server: _Server, index: int | None) -> None:
        self._entry, self._server, self._index = entry, server, index
        after_env = entry.command[1:] if os.path.basename(entry.command[0]) == "env" else []
        self._assignments = list(takewhile(_ASSIGNMENT.match, after_env))
        assigned = (word.partition("=") for word in self._assignments)
        given = {**entry.environment, **{name: value for name, _, value in assigned}}
        self._home = given.get("HOME") or os.path.expanduser("~")
        self._arguments = entry.command[(index or 0) + 1 :]
        self._given = {name: given[name] for name in server.heeded if given.get(name)}
        self.settings = {"HOME": self._home, **self._given}

    def places(self) -> list[str]:
        """Raises _Unclear."""
        server = self._server
        for name in server.heeded:
            if any(name in word and word not in self._assignments for word in self._entry.command):
                raise _Unclear(f"the command itself may set {name}")
        for name, allowed in server.only.items():
            if self._given.get(name, allowed[0]).lower() not in allowed:
                raise _Unclear(f"{name} chooses another kind of storage")
        if server.directories:
            found = [self._from_base(each) for each in self._arguments if each]
            if not (found := [each for each in found if os.path.isdir(each)]):
                raise _Unclear("no argument is a directory that exists")
            return found
        return [self._whole() + self._part()]

    def _whole(self) -> str:
        server = self._server
        for name, slash, more in (each.partition("/") for each in server.variables):
            if value := self._given.get(name):
                place = self._from_base(value + slash + more)
                if not more and os.path.isabs(value) and os.path.islink(value):
                    # A server that saves by renaming would put a file of its own where the link is.
                    self.settings[name] = place
                return place
        default = (sys.platform == "darwin" and server.default_on_macos) or server.default
        if not default or self._index is None:  # What wraps the server may have its own.
            unset = server.variables[0] if server.variables else None
            raise _Unclear(f"{unset} is not set" if unset else "its pack does not say")
        return self._from_base(self._home + default[1:] if default[0] == "~" else default)

    def _part(self) -> str:
        if not self._server.part:
            return ""
        option, variable = self._server.part
        words = [half for word in self._arguments for half in word.split("=", 1)]
        chosen = words[words.index(option) + 1] if option in words[:-1] else None
        return f"/{part.lower()}" if (part := chosen or self._given.get(variable)) else ""

    def _from_base(self, value: str) -> str:
        relative = self.place(value, Path("/a")) != self.place(value, Path("/b/b"))
        if relative and any(map(_MOVES.fullmatch, self._entry.command[: self._index])):
            raise _Unclear("its path is relative, and the command changes the directory")
        if not self._server.beside or os.path.isabs(value):
            return self.place(value, self._entry.cwd)
        if self._index is None:
            raise _Unclear("a relative path starts at a script that the command does not name")
        if script := self._script(self._index):
            return os.path.realpath(script.parent / value)
        # A launcher keeps one copy of the server for each way of asking for it.
        launcher, package = (
            os.path.basename(self._entry.command[0]),
            self._entry.command[self._index],
        )
        return f"{launcher}:{self._home}:{package}/{os.path.normpath(value)}"

    def _script(self, index: int) -> Path | None:
        """A launcher takes the project's copy, or else a global one, unless asked for a version."""
        entry, word = self._entry, self._entry.command[index]
        if file := entry.program(word):
            return file
        if _VERSION.search(word) or "dlx" in entry.command:
            return None
        program = self._server.programs[0]
        nearest = [
            f"{each}/node_modules/.bin/{program}" for each in (entry.cwd, *entry.cwd.parents)
        ]
        return next(filter(None, map(entry.program, [*nearest, program])), None)

    def place(self, value: str, base: Path) -> str:
        try:
            parts = urlsplit(value)
        except ValueError:
            raise _Unclear("its address is not a URL") from None
        if parts.scheme == "file":
            return self._real(unquote(parts.path), base)
        if parts.scheme and parts.netloc:
            return f"{parts.netloc.rpartition('@')[2].lower()}{parts.path.rstrip('/')}"
        return self._real(value, base)

    def _real(self, path: str, base: Path) -> str:
        return os.path.realpath(base / re.sub(r"^~(?=/|$)", lambda _: self._home, path))
