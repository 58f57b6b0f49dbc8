"""Hands a history that release 0.1 kept under another name to the memory that it belongs to.

That release did not read `.env` files, left out of a name each directory that was absent, and
kept the letter case in which a path was typed.
"""

import os
from contextlib import suppress
from pathlib import Path

from gateway.failure import Failure
from gateway.laptop import saved, saved_config
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.data_location import identify
from gateway.laptop.entry import Entry
from gateway.laptop.memory import Memory, as_spelled_today
from gateway.laptop.saved import Saved

_ITS_HEADING = b"# Written by `coherence-gateway stdio`"


def adopt_history(memory: Memory) -> None:
    """Raises OSError. Of entries that shared one name then, the one that ran last gets it."""
    if saved.of(memory).exists():
        return
    for other in saved.every_memory():
        released = other.is_of(memory.policy) and _ITS_HEADING in other.config.read_bytes()
        if released and not DaemonFiles(other.name).holder() and _belongs_to(memory, other):
            other.folder.rename(saved.of(memory))
            return


def require_same_name(memory: Memory) -> None:
    """Refuse a window of that release whose history has been handed over. Raises Failure."""
    today = _read_today(memory.policy, memory.command, memory.env, memory.cwd)
    if today and saved.of(today).exists() and not saved.of(memory).exists():
        raise Failure("this window was opened before an upgrade; restart its memory server")


def _belongs_to(memory: Memory, other: Saved) -> bool:
    places = {*map(as_spelled_today, other.places)}
    if places == {*memory.places}:
        return True
    if not places < {*memory.places} and other.places != memory.without_dotenv:
        return False
    with suppress(Failure, LookupError, TypeError, AttributeError):  # It has been edited by hand.
        store = saved_config.read(other.config, other.store)["stores"][other.store]
        today = _read_today(memory.policy, store["command"], store["env"], store["cwd"])
        return bool(today and today.name == memory.name)
    return False


def _read_today(policy: str, command: list[str], env: dict[str, str], cwd: str) -> Memory | None:
    given = {"PATH": os.environ.get("PATH", os.defpath)} | env
    with suppress(Failure):
        return identify(Entry(command, given, Path(cwd), policy), lambda _: policy)
    return None
