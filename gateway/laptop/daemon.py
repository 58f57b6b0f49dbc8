"""The one gateway of a memory, which serves its user's windows, and ends a while after the last."""

import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import uvloop
from aiohttp import web

from gateway.authoring import fit
from gateway.config.document import ConfigError
from gateway.config.load import Config
from gateway.failure import Failure
from gateway.laptop import daemon_files, saved, saved_config, upgrade
from gateway.laptop.autostart import READY
from gateway.laptop.files import store as files_store
from gateway.laptop.hooks import question as hook
from gateway.laptop.hooks.guard import Guard
from gateway.laptop.memory import PLAIN_FILES, Memory, needs_directory, working_directory
from gateway.laptop.relay.relay import HOST_HEADER
from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.policy.access import Principal, is_reserved
from gateway.policy.report import Refusal
from gateway.service import private, reload
from gateway.service.abandoned import ending_abandoned_servers
from gateway.service.running import Service, running, until_ready
from gateway.service.serving import Serving
from gateway.stores.store import Store
from gateway.tasks import Tasks
from gateway.telemetry import logs
from gateway.upstream.server import FIRST_START_SECONDS
from gateway.wire import headers as mirror

log = logging.getLogger(__name__)

_CHECK_SECONDS = 0.5
_TOUCH_SECONDS = 3600
_LONGEST_LOG = 8 * 2**20
_LAST_LINES = 8


def main(claim: int, linger: float) -> None:
    """The claim stays open until this process has ended, and so until the ledger is closed."""
    os.set_inheritable(claim, False)
    memory = Memory(**(sent := json.load(sys.stdin.buffer)))
    try:
        if "files" not in sent:
            upgrade.require_same_name(memory)
        if memory.policy == PLAIN_FILES:  # The list may have changed since the caller read it.
            memory = files_store.memory()
        words = *memory.command, *memory.env.values()
        memory = replace(memory, cwd=working_directory(memory.cwd, memory.places, words))
        upgrade.adopt_history(memory)
        private.make(saved.of(memory))
        _log_to(saved.of(memory) / saved.LOG)
        uvloop.run(_Gateway(memory, linger).serve())
    except (ConfigError, Failure, LedgerUnusable, LedgerDown) as error:
        _tell_the_window(str(error).encode(errors="replace"))
    except OSError as error:
        advice = "if that is its state, set COHERENCE_STATE_DIR to another directory"
        _tell_the_window(f"the gateway cannot start: {error}; {advice}".encode(errors="replace"))


class _Gateway:
    def __init__(self, memory: Memory, linger: float) -> None:
        self._memory, self._linger = memory, linger
        self._files = daemon_files.DaemonFiles(memory.name)
        self._id = (self._files.holder() or {}).get("id")
        self.socket = self._files.socket
        self._name, self._guard = saved.store_of(memory.policy), Guard()
        self._service: Service | None = None  # once it is ready
        self._absent = [each for each in memory.directories if not os.path.isdir(each)]

    async def serve(self) -> None:
        known = saved.Saved.at(saved.of(self._memory))
        try:
            await self._serve()
        finally:
            if not known and not self._service:  # An entry that never worked is no memory to list.
                (saved.of(self._memory) / saved.PLACES).unlink(missing_ok=True)

    async def _serve(self) -> None:
        serving = Serving(path := saved_config.write_config(self._memory), _read)
        self._stop = serving.stop
        os.chdir("/")
        async with ending_abandoned_servers(path), running(serving.config, self) as service:
            service.runtime.commons.author_of = self._guard.announced.author_of
            await self._until_ready(service)
            await _require_fit(service.runtime.stores[self._name], path.with_name(saved.LOG))
            self._service = service
            _tell_the_window(READY)
            log.info("guarding %s", ", ".join(self._memory.places))
            serving.chores.detach(self._stop_when_needless(service, path))
            await serving.until_stopped(service)

    async def _until_ready(self, service: Service) -> None:
        waiting = Tasks()
        either = until_ready(service, FIRST_START_SECONDS + 5), self._stop.wait()
        await asyncio.wait(map(waiting.start, either), return_when=asyncio.FIRST_COMPLETED)
        await waiting.finish(0)
        if self._stop.is_set():
            raise Failure("the gateway was stopped as it started")

    def vouch(self, headers: Mapping[str, str]) -> Principal:
        """All callers are one system user, so each is believed about its name."""
        name = logs.printable(mirror.decode(headers.get(HOST_HEADER, "")) or "").strip()[:256]
        return Principal.of(name if name and not is_reserved(name) else "window")

    async def respond(self, request: web.BaseRequest) -> web.Response | None:
        if request.path == hook.ROUTE:
            return await self._answer_hook(request)
        if request.path == daemon_files.LEAVE and request.headers.get("If-Match") == self._id:
            self._stop.set()
        if request.path in ("/", daemon_files.LEAVE):
            serving = 204 if self._service else daemon_files.STARTING
            return web.Response(status=503 if self._stop.is_set() else serving)
        return None

    async def _answer_hook(self, request: web.BaseRequest) -> web.Response:
        store = self._service and self._service.runtime.stores.get(PLAIN_FILES)
        if not store or self._stop.is_set():
            return web.Response(status=503)
        question = hook.Question(**json.loads(await request.content.read()))
        try:
            said, status = await self._guard.answer(store, question), 200
        except (Failure, LedgerDown) as error:
            said, status = f"{error} {getattr(error, 'detail', '')}".strip(), 409
        return web.Response(body=said.encode(errors="replace"), status=status)

    async def _stop_when_needless(self, service: Service, config: Path) -> None:
        files, seen, touched = self._files, time.monotonic(), time.monotonic()
        needed, cwd = [files.socket, files.claim, config], self._memory.cwd
        if not needs_directory(cwd, self._memory.places):  # Else no other would do instead.
            needed.append(Path(cwd))
        try:
            # After one of these changes, the next call starts a gateway that fits again.
            while all(map(os.path.exists, needed)) and not any(map(os.path.isdir, self._absent)):
                now, store = time.monotonic(), service.runtime.stores.get(self._name)
                if files.has_windows() or self._name == PLAIN_FILES:
                    seen = now
                elif now - seen >= self._linger or (store and store.upstream.problem):
                    return
                if now - touched > _TOUCH_SECONDS:  # Cleaners of /tmp remove what looks unused.
                    touched = now
                    for file in (files.socket, files.claim, files.windows):
                        with suppress(OSError):
                            os.utime(file)
                if os.fstat(2).st_size > _LONGEST_LOG:
                    _log_to(config.with_name(saved.LOG))
                await asyncio.sleep(_CHECK_SECONDS)
        finally:
            self._stop.set()


def _read(path: Path, files: reload.Files) -> Config:
    """The server gets what the host gave the window. It may hold secrets, so it is in no file."""
    config = reload.read(path, files)
    stores = dict(config.settings.stores)
    if store := stores.get(saved.STORE):
        stores[saved.STORE] = store.model_copy(update={"env": os.environ | store.env})
    return replace(config, settings=config.settings.model_copy(update={"stores": stores}))


async def _require_fit(store: Store, log_file: Path) -> None:
    """A gateway that cannot guard must not stay, or a window with a better entry would join it."""
    try:
        tools = await store.list_tools()
    except Refusal:
        problem = store.upstream.problem or "lists no tools"
        said = log_file.read_text(errors="replace").splitlines()[-_LAST_LINES:]
        raise Failure("\n  ".join([f"the server {problem}", *said])) from None
    assert store.pack
    if why := fit.unfit_release(store.pack, tools, store.upstream.server):
        raise Failure(f"this server cannot be guarded: {why}")
    if not tools.keys() & store.pack.tools.keys():
        raise Failure("the pack names none of this server's tools; give another with --policy")


def _log_to(file: Path) -> None:
    """The log before this one is kept too."""
    with suppress(FileNotFoundError):
        file.replace(file.with_suffix(".log.1"))
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    os.dup2(descriptor, 2)
    os.close(descriptor)
    logs.configure("info")


def _tell_the_window(message: bytes) -> None:
    """The window that started this process reads its stdout to the end, so that is closed."""
    with suppress(OSError):  # It has been closed meanwhile.
        os.write(1, message)
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), 1)
