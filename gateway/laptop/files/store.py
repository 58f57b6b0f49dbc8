"""The memory that the watched files make up, and changes to their list."""

import fcntl
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

from gateway.failure import Failure
from gateway.laptop.daemon_files import open_lock
from gateway.laptop.files import watched
from gateway.laptop.memory import PLAIN_FILES, Memory
from gateway.paths import real_path
from gateway.service import private


def paths() -> list[str]:
    """Raises Failure."""
    try:
        return watched.paths()
    except (OSError, ValueError):
        raise Failure(f"{watched.list_file()} is damaged; delete it, and `watch` again") from None


def memory() -> Memory:
    """It is named after the list's own path, and so stays the same memory as the list changes."""
    listed = paths()
    command = [sys.executable, "-P", "-m", "gateway.laptop.files.server", *listed]
    return Memory(PLAIN_FILES, [real_path(watched.list_file())], command, "/", files=listed)


def change_list(change: Callable[[set[str]], set[str]]) -> None:
    """Raises Failure."""
    file = Path(watched.list_file())
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(open_lock(file.with_suffix(".lock"))) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            os.close(private.create(file, json.dumps(sorted(change(set(paths())))).encode()))
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}; set COHERENCE_STATE_DIR") from None


def names_of(given: str) -> set[str]:
    """A link is watched as well as its file, since saving may put a file in the link's place."""
    folder, name = os.path.split(whole := os.path.abspath(os.path.expanduser(given)))
    link = os.path.islink(whole) and not os.path.isdir(whole)
    return {real_path(whole), *([os.path.join(real_path(folder), name)] if link else [])}
