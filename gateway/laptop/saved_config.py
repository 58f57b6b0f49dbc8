"""Writes the config of a memory's background gateway, and keeps the user's changes to it."""

import json
import os
import re
from pathlib import Path
from typing import Any

import yaml

from gateway.authoring.containment import is_contained
from gateway.failure import Failure
from gateway.laptop import saved
from gateway.laptop.memory import PLAIN_FILES, Memory, working_directory
from gateway.laptop.saved import Saved
from gateway.policy.content import KEY_RULES
from gateway.service import private
from gateway.wire.jsontext import Json, map_scalars, without

_ENTRY = ("command", "cwd", "env", "policy", "vars", "contained")
_MAY_HOLD_A_SECRET = re.compile(r"://.*[@?]")
_HEADING = f"""\
# Written by coherence-gateway, each time that it starts this memory's background gateway.
# Your changes stay, except to comments, history.watch, {", ".join(_ENTRY)}.
# The server also gets the window's whole environment, which is never written down.
"""


def write_config(memory: Memory) -> Path:
    """Raises Failure or OSError."""
    file, name = saved.of(memory) / saved.CONFIG, saved.store_of(memory.policy)
    new = not file.exists()
    config = _first_config(name) if new else read(file, name)
    old = config["stores"][name]
    entry = {
        "command": memory.command,
        "cwd": memory.cwd,
        "env": memory.env,
        "policy": memory.policy,
        "vars": _variables(memory, old.get("vars")),
        "contained": memory.policy == PLAIN_FILES or is_contained(memory.command, memory.env),
    }
    store = config["stores"][name] = map_scalars(entry, literal) | without(old, *_ENTRY)
    for variable, value in memory.env.items():
        if _MAY_HOLD_A_SECRET.search(value) and os.environ.get(variable) == value:
            store["env"][variable] = f"${{{variable}}}"
    store.setdefault("refuse_content", [*KEY_RULES])
    if isinstance(history := store.get("history"), dict):
        history.setdefault("scan", "5m")
        if memory.files:
            history["watch"] = [*map(literal, memory.files)]
        if memory.policy == PLAIN_FILES:
            history["include"] = [each + end for each in history["watch"] for end in ("", "/*")]
    save(file, config, memory.places)
    if new and memory.policy != PLAIN_FILES:
        file.with_name(saved.NEW).touch()
    return file


def read(file: Path, store: str) -> Json:
    """Return the config as it is written, with no reference resolved. Raises Failure or OSError."""
    try:
        config: Json = yaml.safe_load(file.read_bytes())
        config["stores"][store].keys()
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise Failure(f"{file} is damaged; delete it, and it is written anew") from None
    return config


def save(file: Path, config: Json, places: list[str]) -> None:
    text = _HEADING + yaml.safe_dump(config, sort_keys=False, default_flow_style=None)
    os.close(private.create(file, text.encode()))
    os.close(private.create(file.with_name(saved.PLACES), json.dumps(places).encode()))


def _variables(memory: Memory, before: Any) -> Json:
    """Keys start at one of a file server's directories: the same one, in whatever order they come.

    Only a window that sends `directories` makes its relative paths whole, as this requires.
    """
    places = [*map(literal, memory.places)] if memory.directories else []
    return memory.vars | {
        name: memory.places[places.index(before[name])]
        for name, value in memory.vars.items()
        if isinstance(before, dict) and before.get(name) in places and value in memory.places
    }


def leave_deleted_directory(memory: Saved) -> None:
    """Let a command start the server after its working directory has gone. Raises Failure."""
    config = read(memory.config, memory.store)
    cwd = (store := config["stores"][memory.store]).get("cwd")
    if isinstance(cwd, str) and "${" not in cwd and not os.path.isdir(cwd):
        words = map(str, (*store.get("command", ()), *store.get("env", {}).values()))
        store["cwd"] = working_directory(cwd, memory.places, words)
        save(memory.config, config, memory.places)


def _first_config(name: str) -> Json:
    def nobody() -> list[Json]:  # Without a token, every user of the machine would be let in.
        return [{"principal": "nobody", "sha256": os.urandom(32).hex()}]

    store = {
        "history": {"keep": "30d"},
        "merge": True,
        "preconditions": "remembered",
        "access": [{"who": ["*"], "may": ["read", "add", "correct", "unguarded"]}],
    }
    return {
        "listen": "127.0.0.1:0",
        "auth": {"tokens": nobody()},
        "admin": {"listen": "127.0.0.1:0", "tokens": nobody(), "open": ["health"]},
        "stores": {name: store},
    }


def literal(value: Any) -> Any:
    """Escape what a config would take for a reference, `${NAME}`."""
    return re.sub(r"\$\{(?=[^}]*\})", "$${", value) if isinstance(value, str) else value
