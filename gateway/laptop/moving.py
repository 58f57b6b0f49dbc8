"""Gives a memory's history to its data at another path. A memory is named after that path."""

import asyncio
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gateway.failure import Failure
from gateway.laptop import autostart, saved, saved_config
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.memory import PLAIN_FILES, Memory
from gateway.laptop.saved import Saved
from gateway.paths import is_within, real_path
from gateway.service import private
from gateway.wire.jsontext import map_scalars

_COMPANIONS = ("-wal", "-shm", "")  # SQLite keeps part of a database in files beside it.


class Move:
    """Its methods raise Failure or OSError."""

    def __init__(self, memory: Saved, places: list[str]) -> None:
        if memory.store == PLAIN_FILES:
            raise Failure("plain files are known by their paths; `watch` them at the new ones")
        if len(set(places)) != len(memory.places) or len(places) != len(memory.places):
            raise Failure(f"give one new path for each of {', '.join(memory.places)}")
        self._memory, self.places = memory, sorted(places)
        self._new = dict(zip(memory.places, places, strict=True))
        self._policy = self._read()["stores"][memory.store].get("policy", "")
        self.folder = saved.folder_of(self._policy, self.places)
        if real_path(self.folder) == real_path(memory.folder):
            raise Failure("the memory is there already")
        # What is still to be moved. A copy that was made by hand is taken as it is.
        self.data = {old: new for old, new in self._new.items() if not os.path.lexists(new)}
        for old, new in self.data.items():
            if not (os.path.isabs(old) and os.path.exists(old)):
                raise Failure(f"there is nothing at {new}; copy the memory's data there first")
            if is_within(new, old):
                raise Failure(f"{old} cannot be moved into itself")

    def _read(self) -> Any:
        return saved_config.read(self._memory.config, self._memory.store)

    async def carry_out(self) -> Path | None:
        """Return where a history that the new path had already has been put."""
        if DaemonFiles(self._memory.name).has_windows() and self._memory.places != self.places:
            raise Failure("a window is open on the old path, and would go on using it; close it")
        with ExitStack() as stack:
            for places in {tuple(self._memory.places), tuple(self.places)}:
                stack.callback(os.close, await _keep_stopped(self._policy, [*places]))
            for old, new in self.data.items():
                os.makedirs(os.path.dirname(new), exist_ok=True)
                for ending in _COMPANIONS:
                    if os.path.exists(old + ending):
                        shutil.move(old + ending, new + ending)
            return self._move_history()

    def _move_history(self) -> Path | None:
        config, set_aside = self._read(), None
        store = config["stores"][self._memory.store]
        for key in store.keys() & {"command", "cwd", "env", "vars", "history"}:
            store[key] = map_scalars(store[key], self._at_new_path)
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        if self.folder.exists():
            kept = private.make(private.state_directory() / "replaced")
            set_aside = self.folder.rename(Path(tempfile.mkdtemp(dir=kept), self.folder.name))
        saved_config.save(self._memory.config, config, self.places)
        shutil.move(self._memory.folder, self.folder)
        self.folder.chmod(0o700)
        (self.folder / saved.NEW).unlink(missing_ok=True)
        return set_aside

    def _at_new_path(self, value: Any) -> Any:
        """Commands start the server by the config, until a window has written its entry there."""
        if not isinstance(value, str):
            return value
        scheme = "file:" if value.startswith("file:") else ""
        path = value.removeprefix(scheme)
        if path.startswith(("/", "~/")):
            path = real_path(os.path.expanduser(path))
            for old, new in self._new.items():
                if is_within(path, old):
                    return scheme + saved_config.literal(new) + path.removeprefix(old)
        return value


async def _keep_stopped(policy: str, places: list[str]) -> int:
    """Stop the memory's gateway, and return the lock that keeps windows from starting it."""
    memory = Memory(policy, places, [], "/")
    while True:
        await autostart.stop(DaemonFiles(memory.name))
        if (held := await autostart.claim(memory)) is not None:
            return held
        await asyncio.sleep(0.05)
