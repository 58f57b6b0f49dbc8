"""Finds the pack and the place of the data in a command line, by policies/places.toml."""

import os
import re
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from gateway.failure import Failure
from gateway.laptop.entry import VERSION, Entry, Server, known_servers
from gateway.laptop.memory import Memory
from gateway.laptop.projects import Projects
from gateway.paths import real_path

_ASSIGNMENT = re.compile(r"\w+=")
_MOVES = re.compile(r"-C|--(chdir|cwd|directory)(=.*)?")  # options of launchers


class NoDirectory(Failure):
    """The server takes its directories from its arguments, and the entry names none."""


class _Unclear(Exception):
    """Why the place of the data is not known."""


def identify(entry: Entry, by_tools: Callable[[Entry], str]) -> Memory:
    """Raises Failure. `by_tools` is asked for the pack only if no word of the command names it."""
    if not entry.program(entry.command[0]):
        raise Failure(f"there is no program `{entry.command[0]}`; check the command, and PATH")
    servers, bridges = known_servers()
    bridge = next((w for w in entry.command if os.path.basename(w) in bridges), None)
    elsewhere = bridge and entry.program(bridge)
    named, index = entry.named(servers)
    policy = entry.policy or named or by_tools(entry)
    server = servers.get(named or policy, Server())
    if "/" in policy or policy.endswith((".yaml", ".yml")):
        policy = os.path.realpath(entry.cwd / policy)
    reading = _Reading(entry, server, index)
    if server.directories and named and not elsewhere and not any(reading.arguments):
        raise NoDirectory(
            "this server needs a directory, and the host gives no roots. Name it in the entry:\n"
            f"  coherence-gateway stdio -- {shlex.join(entry.command)} DIRECTORY"
        )
    try:
        if entry.data:
            return reading.memory(policy, [reading.place(each, entry.cwd) for each in entry.data])
        if elsewhere:
            raise _Unclear(f"`{bridge}` runs the server elsewhere")
        memory = reading.find(policy)
        if server.dotenv:
            with suppress(_Unclear):
                plain = _Reading(entry, replace(server, dotenv=[]), index).find(policy)
                memory = replace(memory, without_dotenv=plain.places)
        return memory
    except _Unclear as why:
        raise Failure(
            f"cannot tell where this server keeps its data: {why}. Say where, in the same words "
            "for every window:\n"
            f"  coherence-gateway stdio --data PATH -- {shlex.join(entry.command)}"
        ) from None


class _Reading:
    """One entry, as one server would read it. `index` is that of the word which names it."""

    def __init__(self, entry: Entry, server: Server, index: int | None) -> None:
        self._entry, self._server, self._index = entry, server, index
        after_env = entry.command[1:] if os.path.basename(entry.command[0]) == "env" else []
        self._assignments = list(takewhile(_ASSIGNMENT.match, after_env))
        assigned = (word.partition("=") for word in self._assignments)
        given = {**entry.environment, **{name: value for name, _, value in assigned}}
        self._home = given.get("HOME") or os.path.expanduser("~")
        self._environment = given = self._from_dotenv() | given
        self.arguments = entry.command[(index or 0) + 1 :]
        self._given = {name: given[name] for name in server.heeded if given.get(name)}
        self._settings = {"HOME": self._home, **self._given}
        for option, name in server.options.items():
            if value := self._option(option):
                self._given[name] = value

    def _from_dotenv(self) -> dict[str, str]:
        files = (self._entry.cwd / self._expanded(each) for each in self._server.dotenv)
        if not (file := next(filter(os.path.isfile, files), None)):
            return {}
        from dotenv import dotenv_values  # Few entries need it, and every window waits for imports.

        try:
            return {name: value for name, value in dotenv_values(file).items() if value}
        except (OSError, UnicodeError):
            raise Failure(f"cannot read {file} as UTF-8, and the server reads it too") from None

    def memory(self, policy: str, places: list[str]) -> Memory:
        entry, root = self._entry, self._server.directories
        variables = ({root: places[0]} if root else {}) | entry.vars
        places, cwd = sorted(set(places)), str(entry.cwd)
        files = [each for each in places if os.path.isabs(each)]
        return Memory(policy, places, entry.command, cwd, self._settings, variables, files)

    def find(self, policy: str) -> Memory:
        """Raises _Unclear or Failure."""
        server = self._server
        for name in server.heeded:
            if any(name in word and word not in self._assignments for word in self._entry.command):
                raise _Unclear(f"the command itself may set {name}")
        for name, allowed in server.only.items():
            if self._given.get(name, allowed[0]).lower() not in allowed:
                raise _Unclear(f"{name} chooses another kind of storage")
        if needed := server.folder_option:
            folder = self._option(needed)
            if not folder or not os.path.isdir(self._from_base(folder)):
                raise _Unclear(f"{needed} does not give the path of a folder")
        if server.directories:
            return self._of_directories(policy)
        whole, part = self._whole(), self._part()
        if not server.projects:
            return self.memory(policy, [whole + part])
        projects = Projects(**server.projects, home=self._home, part=part)
        usual = self._real(server.default or "", self._entry.cwd)
        folders = projects.folders(whole, self._environment)
        place = projects.shared_place(policy, folders, whole, usual)
        return replace(self.memory(policy, [place]), files=folders)

    def _of_directories(self, policy: str) -> Memory:
        """A whole path counts also while it is absent, as on a drive that is not plugged in."""
        command, places, directories = [*self._entry.command], [], []
        for index, word in enumerate(self.arguments, len(command) - len(self.arguments)):
            place, whole = self._from_base(word) if word else "", word.startswith(("/", "~"))
            if os.path.isdir(place) or (
                whole and self._index is not None and not os.path.exists(place)
            ):
                places.append(place)
                directories.append(os.path.normpath(self._entry.cwd / self._expanded(word)))
                command[index] = word if whole else directories[-1]
        if not any(map(os.path.isdir, places)):
            raise Failure("no argument of the server is a directory that exists; name one")
        return replace(
            self.memory(policy, places),
            command=command,
            directories=directories,
            path_arguments=self._server.path_arguments,
        )

    def _whole(self) -> str:
        server = self._server
        for name, slash, more in (each.partition("/") for each in server.variables):
            if value := self._given.get(name):
                place = self._from_base(value + slash + more)
                if not more and os.path.isabs(value) and os.path.islink(value):
                    # A server that saves by renaming would put a file of its own where the link is.
                    self._settings[name] = place
                elif not server.beside and not value.startswith(("/", "~")) and ":" not in value:
                    self._settings[name] = self._from_base(value)  # It outlasts the directory.
                return place
        default = (sys.platform == "darwin" and server.default_on_macos) or server.default
        if not default or self._index is None:  # What wraps the server may have its own.
            unset = server.variables[0] if server.variables else None
            raise _Unclear(f"{unset} is not set" if unset else "its pack does not say")
        return self._from_base(self._expanded(default))

    def _part(self) -> str:
        if not self._server.part:
            return ""
        option, variable = self._server.part
        part = self._option(option) or self._given.get(variable)
        return f"/{part.lower()}" if part else ""

    def _option(self, option: str) -> str | None:
        words = [half for word in self.arguments for half in word.split("=", 1)]
        return words[words.index(option) + 1] if option in words[:-1] else None

    def _from_base(self, value: str) -> str:
        relative = self.place(value, Path("/a")) != self.place(value, Path("/b/b"))
        if relative and any(map(_MOVES.fullmatch, self._entry.command[: self._index])):
            raise _Unclear("its path is relative, and the command changes the directory")
        if not self._server.beside or os.path.isabs(value):
            return self.place(value, self._entry.cwd)
        if self._index is None:
            raise _Unclear("a relative path starts at a script that the command does not name")
        if script := self._script(self._index):
            return real_path(script.parent / value)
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
        if VERSION.search(word) or "dlx" in entry.command:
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
        return real_path(base / self._expanded(path))

    def _expanded(self, path: str) -> str:
        return re.sub(r"^~(?=/|$)", lambda _: self._home, path)
