"""A window's link to the background gateway of its memory, which it starts if there is none."""

import asyncio
import fcntl
import os
import time
from contextlib import suppress
from typing import Any

from gateway.failure import Failure
from gateway.laptop import daemon_files
from gateway.laptop.autostart import ADDRESS, Starter
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.memory import Memory
from gateway.laptop.relay.link import Link, NoAnswer, Post, Received
from gateway.policy.outcome import Outcome
from gateway.service import private
from gateway.tasks import Tasks
from gateway.wire import jsontext
from gateway.wire.jsontext import member

_WAIT_SECONDS = 25  # for a start. A host may drop a server that has not answered in 30 s.
_STILL_STARTING = (
    "The memory's server is still starting, and may be downloading itself. "
    "If that never ends, the user can run `coherence-gateway stop`."
)


class LocalLink(Link):
    def __init__(self, memory: Memory, linger: float) -> None:
        self._memory, self._files = memory, DaemonFiles(memory.name)
        super().__init__(ADDRESS, "The background gateway", socket=str(self._files.socket))
        self._starter = Starter(memory, linger, self._pool)
        self._tasks = Tasks()
        self._starting: asyncio.Task[None] | None = None
        self._wait_until = 0.0
        self._window_lock: int | None = None

    async def open(self) -> None:
        """Raises Failure. A start that takes long goes on behind the window's handshake."""
        await self._starter.end_older_release()
        with suppress(NoAnswer):
            await self._join()

    async def ask(self, post: Post) -> Received:
        if len(self._memory.directories) > 1:
            post.body = self._with_whole_paths(post.body)
        try:
            # Asking first keeps a gateway that was killed just now from making the call `unknown`.
            if not await self._starter.serves():
                await self._join()
            try:
                return await super().ask(post)
            except NoAnswer as problem:
                if problem.outcome is not Outcome.UNAVAILABLE or await self._starter.serves():
                    raise
            await self._join()  # It was ending, and has not taken the request: the next one does.
            return await super().ask(post)
        except Failure as failure:
            problem_text = f"The background gateway cannot be used: {failure}."
            raise NoAnswer(Outcome.UNAVAILABLE, problem_text) from None

    async def _join(self) -> None:
        if not self._starting or self._starting.done():
            self._count_as_open()
            self._starting = self._tasks.start(self._starter.start())
            self._wait_until = time.monotonic() + _WAIT_SECONDS
        starting = self._starting
        await asyncio.wait([starting], timeout=max(self._wait_until - time.monotonic(), 0))
        if not starting.done():
            raise NoAnswer(Outcome.UNAVAILABLE, _STILL_STARTING)
        starting.result()

    def _count_as_open(self) -> None:
        """Take the windows' lock anew each time: a cleaner of /tmp may have removed its file."""
        try:
            private.make(daemon_files.folder())
            old, self._window_lock = self._window_lock, daemon_files.open_lock(self._files.windows)
        except OSError as error:
            raise Failure(f"cannot start a gateway: {error}") from None
        fcntl.flock(self._window_lock, fcntl.LOCK_SH)
        if old is not None:
            os.close(old)

    def _with_whole_paths(self, body: bytes) -> bytes:
        """Start each relative path at this window's first directory, as its own server would.

        The server that it shares may have been given the directories in another order.
        """
        message, directories = jsontext.loads(body), self._memory.directories
        if message["method"] != "tools/call":
            return body
        first = next(filter(os.path.isdir, directories), directories[0])

        def whole(path: Any) -> Any:
            relative = isinstance(path, str) and not f"{path}/".startswith("~/")
            return os.path.join(first, path) if relative else path

        arguments = member(member(message, "params"), "arguments")
        for name in arguments.keys() & self._memory.path_arguments:
            given = arguments[name]
            arguments[name] = [*map(whole, given)] if isinstance(given, list) else whole(given)
        return jsontext.dumps(message)
