"""What a memory's gateway keeps between its runs: a config, the ledger and a log."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from gateway.authoring.containment import is_contained
from gateway.failure import Failure
from gateway.laptop.memory import Memory
from gateway.service import private
from gateway.wire.jsontext import Json, map_scalars, without

STORE = "memory"
CONFIG = "gateway.yaml"
LOG = "gateway.log"

_PLACES = "data.json"
_ENTRY = ("command", "cwd", "env", "policy", "vars", "contained")
_MAY_HOLD_A_SECRET = re.compile(r"://.*[@?]")
_HEADING = f"""\
# Written by `coherence-gateway stdio`, each time that it starts this memory's gateway.
# Your changes stay, except to comments and to {", ".join(_ENTRY)}.
# The server also gets the window's whole environment, which is never written down.
"""


def of(memory: Memory) -> Path:
    return private.state_directory() / "memories" / f"{Path(memory.policy).stem[:40]}-{memory.name}"


def every_config() -> list[Path]:
    return sorted(private.state_directory().glob(f"memories/*/{CONFIG}"))


def places(config: Path) -> list[str] | None:
    """Of the data that this config is for, if `stdio` wrote it."""
    with suppress(OSError, ValueError):
        if config.parents[1].name == "memories":
            return list(json.loads(config.with_name(_PLACES).read_bytes()))
    return None


def write_config(memory: Memory) -> Path:
    """Raises Failure or OSError."""
    file = of(memory) / CONFIG
    entry = {
        "command": memory.command,
        "cwd": memory.cwd,
        "env": memory.env,
        "policy": memory.policy,
        "vars": memory.vars,
        "contained": is_contained(memory.command, memory.env),
    }
    try:
        config = yaml.safe_load(file.read_bytes()) if file.exists() else _first_config()
        kept = without(config["stores"][STORE], *_ENTRY)
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise Failure(f"{file} is damaged; delete it, and it is written anew") from None
    store = config["stores"][STORE] = map_scalars(entry, _literal) | kept
    for name, value in memory.env.items():
        if _MAY_HOLD_A_SECRET.search(value) and os.environ.get(name) == value:
            store["env"][name] = f"${{{name}}}"
    text = _HEADING + yaml.safe_dump(config, sort_keys=False, default_flow_style=None)
    os.close(private.create(file, text.encode()))
    os.close(private.create(file.with_name(_PLACES), json.dumps(memory.places).encode()))
    return file


def _first_config() -> Json:
    def nobody() -> list[Json]:  # Without a token, every user of the machine would be let in.
        return [{"principal": "nobody", "sha256": os.urandom(32).hex()}]

    store = {
        "history": {"keep": "30d"},
        "merge": True,
        "preconditions": "remembered",
        "access": [{"who": ["*"], "may": ["read", "add", "correct"]}],
    }
    return {
        "listen": "127.0.0.1:0",
        "auth": {"tokens": nobody()},
        "admin": {"listen": "127.0.0.1:0", "tokens": nobody(), "open": ["health"]},
        "stores": {STORE: store},
    }


def _literal(value: Any) -> Any:
    """A config takes `${NAME}` for a reference."""
    return re.sub(r"\$\{(?=[^}]*\})", "$${", value) if isinstance(value, str) else value
