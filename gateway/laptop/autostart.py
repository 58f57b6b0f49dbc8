"""Starts the background gateway of a memory if there is none, and ends one."""

import asyncio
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
from gateway.service import private
from gateway.upstream.pool import Pool
from gateway.wire.jsontext import Json

READY = b"ready"  # what a gateway tells the window that started it, unless it tells a problem
ADDRESS = URL("http://localhost/mcp")

_PATIENCE_SECONDS = 150  # A gateway may have to finish a write before it ends.
_ANSWER_SECONDS = 20
_POLL_SECONDS = 0.05


class Starter:
    """Its methods raise Failure."""

    def __init__(self, memory: Memory, linger: float, pool: Pool | None = None) -> None:
        self._memory, self._linger, self._files = memory, linger, DaemonFiles(memory.name)
        self._pool = pool or Pool(ADDRESS, {}, None, str(self._files.socket))

    async def end_older_release(self) -> None:
        holder = self._files.holder()
        if holder and daemon_files.supersedes(daemon_files.release(), holder["release"]):
            await stop(self._files)

    async def serves(self) -> bool:
        return await self._status() == 204

    async def _status(self) -> int | None:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                with await self._pool.request("GET", ADDRESS.with_path("/"), {}) as response:
                    return response.status
        except TimeoutError:
            raise _stuck(self._memory.places, "does not answer") from None
        except OSError:
            return None

    async def start(self) -> None:
        """Return once the memory's gateway serves, whoever has started it."""
        since = time.monotonic()
        try:
            private.make(daemon_files.folder())
            while (status := await self._status()) != 204:
                if status == daemon_files.STARTING:  # That gateway keeps its own time limit.
                    since = time.monotonic()
                if time.monotonic() - since > _PATIENCE_SECONDS:
                    raise _stuck(self._memory.places, "neither serves nor ends")
                if not self._files.holder() and (held := await claim(self._memory)) is not None:
                    await self._spawn(held)
                else:
                    await asyncio.sleep(_POLL_SECONDS)
        except OSError as error:
            raise Failure(f"cannot start a gateway: {error}") from None

    async def _spawn(self, held: int) -> None:
        """The gateway inherits the claim, and this process's whole environment."""
        # -P: the window's directory may have a module that is called like one of ours.
        command = sys.executable, "-P", "-m", "gateway.stdio", str(held), str(self._linger)
        try:
            # Not the event loop's own way, which leaves the child further copies of its pipes.
            child = Popen(command, stdin=PIPE, stdout=PIPE, pass_fds=[held], start_new_session=True)
        finally:
            os.close(held)
        assert child.stdin
        with suppress(BrokenPipeError), child.stdin:
            child.stdin.write(self._memory.to_json())
        output = asyncio.StreamReader()
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(output), child.stdout
        )
        try:
            said = await output.read()
        finally:
            pipe.close()
        child.wait()  # It ended as soon as it had forked.
        if said != READY:
            raise Failure(said.decode(errors="replace") or "the gateway ended as it started")


async def claim(memory: Memory) -> int | None:
    """Return the lock that lets one start the memory's gateway, or None to be asked again."""
    turn, files = (
        daemon_files.open_lock(daemon_files.folder() / "start.lock"),
        DaemonFiles(memory.name),
    )
    try:
        if not private.lock(turn):
            return None
        claims = dict(daemon_files.claimed())
        if files in claims:
            return None
        rivals = {each: holder for each, holder in claims.items() if memory.overlap(holder)}
        if not rivals:
            told: Json = {
                "id": os.urandom(8).hex(),
                "policy": memory.policy,
                "places": memory.places,
                "files": memory.files,
                "release": daemon_files.release(),
            }
            return private.create(files.claim, json.dumps(told).encode())
    finally:
        os.close(turn)
    for rival, holder in rivals.items():
        if rival.has_windows():
            raise Failure(
                f"another window's gateway guards {memory.overlap(holder)}, "
                f"which overlaps {', '.join(memory.files or memory.places)}, and two gateways on "
                "the same data would lose updates. Give both entries the same data and pack, "
                "or data apart, or close the other window"
            )
    for rival in rivals:
        await stop(rival)
    return None


async def stop(files: DaemonFiles) -> bool:
    """Have the gateway finish its writes and end, and return whether there was one."""
    if not (holder := files.holder()):
        return False
    pool = Pool(ADDRESS, {}, None, str(files.socket))
    deadline, address = time.monotonic() + _PATIENCE_SECONDS, ADDRESS.with_path(daemon_files.LEAVE)
    # It names whom it means, since by the time that it arrives the successor may be listening.
    meant = {"If-Match": holder["id"]}
    while files.holder() == holder:
        if time.monotonic() > deadline:
            raise _stuck(holder["places"], "does not end")
        with suppress(OSError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                (await pool.request("POST", address, meant)).release()
        await asyncio.sleep(_POLL_SECONDS)
    pool.close()
    return True


def _stuck(places: list[str], how: str) -> Failure:
    advice = "kill the process that `coherence-gateway status` lists"
    return Failure(f"the gateway of {', '.join(places)} {how}; {advice}")
