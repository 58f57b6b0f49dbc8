"""A memory server that runs as a child process."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gateway.tasks import Tasks
from gateway.upstream.channel import Exchange, NotSent, SharedChannel
from gateway.wire.jsontext import Json, dumps

log = logging.getLogger(__name__)

# What a program needs to start and to fetch itself. The gateway's secrets stay with the gateway.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
_LOGGED_BYTES = 2000


class StdioChannel(SharedChannel):
    async def start(
        self, store: str, command: Sequence[str], env: Mapping[str, str], directory: Path
    ) -> None:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        pipe = asyncio.subprocess.PIPE
        try:
            self._child = await asyncio.create_subprocess_exec(
                *command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=inherited | dict(env),
                cwd=directory,
                start_new_session=True,  # A launcher and what it starts then end together.
            )
        except OSError as error:
            raise NotSent(f"could not be started ({error.strerror}); check its `command`") from None
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self._stdin = self._child.stdin
        self._tasks = Tasks()
        self._tasks.detach(self._log(store, self._child.stderr))
        self._tasks.detach(self._watch(self._tasks.detach(self._read(self._child.stdout))))

    async def _transmit(self, exchange: Exchange) -> None:
        if self._stdin.is_closing():
            raise NotSent("has exited")
        if self._stdin.transport.get_write_buffer_size() > self._most_bytes:
            raise NotSent("is not reading its input")
        exchange.leave()
        self._stdin.write(exchange.body + b"\n")

    def send(self, message: Json) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(dumps(message) + b"\n")

    async def _read(self, stdout: asyncio.StreamReader) -> None:
        async for line, tail in _lines(stdout, self._most_bytes):
            if tail:
                self._unreadable(line[:100], tail, self._too_large())
            elif line.strip():
                await self._receive(line)

    async def _log(self, store: str, stderr: asyncio.StreamReader) -> None:
        async for line, _ in _lines(stderr, _LOGGED_BYTES):
            if text := line.decode(errors="replace").rstrip():
                log.info("store %s says: %s", store, text)

    async def _watch(self, reading: asyncio.Task[object]) -> None:
        try:
            # `wait` may also wait for the pipes, which a launcher's own child can keep open.
            while self._child.returncode is None and not reading.done():
                await asyncio.wait([reading], timeout=0.25)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._child.wait(), 0.25)
        finally:
            self._signal(signal.SIGKILL)
        # Its output closes only when no process is left that could still carry out a write.
        ended, _ = await asyncio.wait([reading], timeout=1)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._child.wait(), 1)
        self._end(f"exited with status {self._child.returncode}", over=bool(ended))

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

    async def close(self) -> None:
        self._stdin.close()
        try:
            for number in (signal.SIGTERM, signal.SIGKILL):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.lost.wait(), 1)
                    break
                self._signal(number)
        finally:
            await self._tasks.finish(1)
            self._end("was stopped", over=False)


async def _lines(stream: asyncio.StreamReader, most: int) -> AsyncIterator[tuple[bytes, bytes]]:
    """Each line, cut to `most` bytes; and, only if it was cut, how it ended."""
    line, tail = bytearray(), b""
    while chunk := await stream.read(2**18):
        *ended, rest = chunk.split(b"\n")
        for index, piece in enumerate((*ended, rest)):
            line += piece
            if len(line) > most:
                tail = (tail + line[most:])[-100:] if tail else bytes(line[-100:])
                del line[most:]
            if index < len(ended):
                yield bytes(line), tail
                line, tail = bytearray(), b""
    if line:
        yield bytes(line), tail
