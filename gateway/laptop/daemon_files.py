"""The files by which windows find their memory's gateway. Every release uses the same ones.

Each claim is a lock on a file, which the kernel frees when its holder ends:

  start.lock     whoever is about to start a gateway, for any memory
  NAME.json      the memory's gateway, from before it starts until it has ended
  NAME.windows   every open window, shared
  NAME.sock      is where that gateway listens
"""

import fcntl
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import gateway
from gateway.config.installed import PACKAGE, POLICIES
from gateway.failure import Failure
from gateway.service import private

Json = dict[str, Any]  # A hook imports this module, and `wire` is slow to import.

LEAVE = "/leave"  # A POST here, with a gateway's id in If-Match, stops it as SIGTERM would.
STARTING = 425  # the status of `GET /` until the server is ready; then it is 204

_LONGEST_FOLDER = 70  # A socket's whole path may have 103 bytes on macOS.


@cache
def folder() -> Path:
    """Not under the home, which an entry's `env` may move, and whose path may be too long."""
    problem = None
    for each in (private.scratch_directory(), private.state_directory() / "sockets"):
        try:
            if len(os.fsencode(each)) <= _LONGEST_FOLDER:
                return private.make(each)
        except OSError as error:
            problem = problem or f"cannot use {each}: {error.strerror}"
    raise Failure(f"{problem}; remove it, or set COHERENCE_STATE_DIR to a short path")


def open_lock(file: Path) -> int:
    return os.open(file, os.O_RDWR | os.O_CREAT, 0o600)


@dataclass(frozen=True)
class DaemonFiles:
    """The files of one memory."""

    name: str

    @property
    def socket(self) -> Path:
        return folder() / f"{self.name}.sock"

    @property
    def claim(self) -> Path:
        return folder() / f"{self.name}.json"

    @property
    def windows(self) -> Path:
        return folder() / f"{self.name}.windows"

    def holder(self) -> Json | None:
        """The `id`, `policy`, `places`, `files` and `release` of the gateway, if there is one."""
        with suppress(FileNotFoundError), self.claim.open("rb") as stream:
            if not private.lock(stream.fileno(), fcntl.LOCK_SH):
                return dict(json.load(stream))
        return None

    def has_windows(self) -> bool:
        with suppress(FileNotFoundError), self.windows.open("rb") as stream:
            return not private.lock(stream.fileno())
        return False


def claimed() -> Iterator[tuple[DaemonFiles, Json]]:
    """Only for the holder of start.lock, since it clears away what killed gateways left."""
    for files in (DaemonFiles(file.stem) for file in folder().glob("*.json")):
        if holder := files.holder():
            yield files, holder
        else:
            files.claim.unlink(missing_ok=True)
            files.socket.unlink(missing_ok=True)


def release() -> Json:
    """This installation as it is on disk now. An install from git may keep its version."""
    stamp = hashlib.sha256()
    for file in sorted([*PACKAGE.rglob("*.py"), *POLICIES.glob("*.*")]):
        with suppress(OSError):
            stamp.update(str(file.stat().st_mtime_ns).encode())
    return {"version": gateway.__version__, "path": str(PACKAGE), "stamp": stamp.hexdigest()}


def supersedes(ours: Json, theirs: Json) -> bool:
    """Never true both ways for two installations, or they would stop each other for ever."""
    if ours["path"] == theirs["path"]:
        return ours != theirs
    return _numbers(ours["version"]) > _numbers(theirs["version"])


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)[:3]]
