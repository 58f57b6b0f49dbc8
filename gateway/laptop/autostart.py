"""A window's link to the background gateway of its memory, which it starts if there is none."""

import asyncio
import fcntl
import json
import os
import sys
import time
from contextlib import suppress
from subprocess import PIPE, Popen

from yarl import URL

from gateway.failure import Failure
from gateway.laptop import daemon_files
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.memory import Memory
from gateway.laptop.relay.link import Link, NoAnswer, Post, Received
from gateway.policy.outcome import Outcome
from gateway.service import private
from gateway.upstream.pool import Pool
from gateway.wire.jsontext import Json

READY = b"ready"  # what a gateway tells the window that started it, unless it tells a problem

_URL = URL("http://localhost/mcp")
_PATIENCE_SECONDS = 150  # A launcher may download the server, and a gateway may finish a write.
_ANSWER_SECONDS = 20
_POLL_SECONDS = 0.05


class LocalLink(Link):
    def __init__(self, memory: Memory, linger: float) -> None:
        self._memory, self._linger, self._files = memory, linger, DaemonFiles(memory.name)
        super().__init__(_URL, "The background gateway", socket=str(self._files.socket))
        self._joining = asyncio.Lock()
        self._seat: int | None = None

    async def open(self) -> None:
        """Raises Failure."""
        holder = self._files.holder()
        if holder and daemon_files.supersedes(daemon_files.release(), holder["release"]):
            await _dismiss(self._files, holder)
        await self._join()

    async def ask(self, post: Post) -> Received:
        try:
            # Asking first keeps a gateway that was killed just now from making the call `unknown`.
            if not await self._serves():
                await self._join()
            try:
                return await super().ask(post)
            except NoAnswer as problem:
                if problem.outcome is not Outcome.UNAVAILABLE or await self._serves():
                    raise
            await self._join()  # It was going, and has not taken the request: the next one does.
            return await super().ask(post)
        except Failure as failure:
            problem_text = f"The background gateway cannot be used: {failure}."
            raise NoAnswer(Outcome.UNAVAILABLE, problem_text) from None

    async def _serves(self) -> bool:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                with await self._pool.request("GET", _URL.with_path("/"), {}) as response:
                    return response.status == 204
        except TimeoutError:
            raise _stuck(self._memory.places, "does not answer") from None
        except OSError:
            return False

    async def _join(self) -> None:
        async with self._joining:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            try:
                self._take_seat()
                while not await self._serves():
                    if time.monotonic() > deadline:
                        raise _stuck(self._memory.places, "neither serves nor ends")
                    if not self._files.holder() and (claim := await self._claim()) is not None:
                        await self._start(claim)
                    else:
                        await asyncio.sleep(_POLL_SECONDS)
            except OSError as error:
                raise Failure(f"cannot start a gateway: {error}") from None

    def _take_seat(self) -> None:
        """Anew each time, since a cleaner of /tmp may have removed the file."""
        private.make(daemon_files.folder())
        seat, self._seat = self._seat, daemon_files.open_lock(self._files.windows)
        fcntl.flock(self._seat, fcntl.LOCK_SH)
        if seat is not None:
            os.close(seat)

    async def _claim(self) -> int | None:
        """The right to start the gateway, unless another window was first or is in the way."""
        turn = daemon_files.open_lock(daemon_files.folder() / "start.lock")
        try:
            if not private.lock(turn):
                return None
            claims = dict(daemon_files.claimed())
            if self._files in claims:
                return None
            rivals = {s: h for s, h in claims.items() if self._memory.overlap(h)}
            if not rivals:
                told: Json = {
                    "id": os.urandom(8).hex(),
                    "policy": self._memory.policy,
                    "places": self._memory.places,
                    "release": daemon_files.release(),
                }
                return private.create(self._files.claim, json.dumps(told).encode())
        finally:
            os.close(turn)
        for files, holder in rivals.items():
            if files.has_windows():
                raise Failure(
                    f"another window's gateway guards {self._memory.overlap(holder)}, "
                    f"which overlaps {', '.join(self._memory.places)}, and two gateways on the "
                    "same data would lose updates. Give both entries the same data and pack, "
                    "or data apart, or close the other window"
                )
        for files, holder in rivals.items():
            await _dismiss(files, holder)
        return None

    async def _start(self, claim: int) -> None:
        """The gateway inherits the claim, and this window's whole environment."""
        # -P: the window's directory may have a module that is called like one of ours.
        command = sys.executable, "-P", "-m", "gateway.stdio", str(claim), str(self._linger)
        try:
            # Not the event loop's own way, which leaves the child further copies of its pipes.
            starter = Popen(
                command, stdin=PIPE, stdout=PIPE, pass_fds=[claim], start_new_session=True
            )
        finally:
            os.close(claim)
        said, _ = await asyncio.to_thread(starter.communicate, self._memory.to_json())
        if said != READY:
            raise Failure(said.decode(errors="replace") or "the gateway ended as it started")


async def _dismiss(files: DaemonFiles, holder: Json) -> None:
    """Ask this gateway to finish its writes and end, and wait until it has."""
    pool, deadline = Pool(_URL, {}, None, str(files.socket)), time.monotonic() + _PATIENCE_SECONDS
    # It names whom it means, since by the time that it arrives the successor may be listening.
    meant = {"If-Match": holder["id"]}
    while files.holder() == holder:
        if time.monotonic() > deadline:
            raise _stuck(holder["places"], "does not end")
        with suppress(OSError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                (await pool.request("POST", _URL.with_path(daemon_files.LEAVE), meant)).release()
        await asyncio.sleep(_POLL_SECONDS)
    pool.close()


def _stuck(places: list[str], how: str) -> Failure:
    advice = "kill the process that `coherence-gateway status` lists"
    return Failure(f"the gateway of {', '.join(places)} {how}; {advice}")
