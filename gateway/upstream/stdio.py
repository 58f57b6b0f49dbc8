"""A memory server that runs as a child process."""

import asyncio
import logging
import os
import secrets
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gateway.tasks import Tasks
from gateway.upstream import children, last_words
from gateway.upstream.channel import Exchange, Notify, NotSent, SharedChannel, Unanswered
from gateway.wire.jsontext import Json, dumps

log = logging.getLogger(__name__)

# What a program needs to start and to fetch itself. The gateway's secrets stay with the gateway.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
_LOGGED_BYTES = 2000


class StdioChannel(SharedChannel):
    def __init__(self, most_bytes: int, on_notice: Notify, *, contained: bool) -> None:
        super().__init__(most_bytes, on_notice)
        self._contained = contained
        self.said = deque[str](maxlen=last_words.HEARD)  # the end of its standard error
        self._tasks = Tasks()
        self._closing: asyncio.Task[object] | None = None

    async def start(
        self, store: str, command: Sequence[str], env: Mapping[str, str], directory: Path
    ) -> None:
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        pipe, mark = asyncio.subprocess.PIPE, secrets.token_hex(8)
        try:
            self._process = await asyncio.create_subprocess_exec(
                *command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=inherited | dict(env) | {children.MARK: mark},
                cwd=directory,
                start_new_session=True,  # A launcher and what it starts then end together.
            )
        except OSError as error:
            raise NotSent(f"could not be started ({error.strerror}); check its `command`") from None
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin = self._process.stdin
        self.child = children.name(self._process.pid, mark)
        self._logging = self._tasks.detach(self._log(store, self._process.stderr))
        reading = self._tasks.detach(self._read(self._process.stdout))
        self._watching = self._tasks.detach(self._watch(reading))
        for observer in children.observers:
            observer(self.child)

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
                self.said.append(text)
                log.info("store %s says: %s", store, text)

    async def _watch(self, reading: asyncio.Task[object]) -> None:
        """Ends once the whole group is gone."""
        try:
            # `wait` may also wait for the pipes, which a launcher's own child can keep open.
            while self._process.returncode is None and not reading.done():
                await asyncio.wait([reading], timeout=0.25)
            self.lost.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 0.25)
        finally:
            await children.end_group(self._process.pid, 0)
        # Output that stays open shows a process that has left the group, and may still write.
        ended, _ = await asyncio.wait([reading], timeout=1)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), 1)
        why = f"exited with status {self._process.returncode}"
        self._end(Unanswered(why, over=self._contained and bool(ended)))

    async def close(self) -> None:
        """Returns only once the whole group is gone. It goes on if its caller is cancelled."""
        self.lost.set()
        if self.child:
            self._closing = self._closing or self._tasks.detach(self._stop())
            await asyncio.shield(self._closing)

    async def _stop(self) -> None:
        self._stdin.close()
        await asyncio.wait([self._watching], timeout=children.GRACE_SECONDS)
        if not self._watching.done():
            await children.end_group(self._process.pid, children.GRACE_SECONDS)
            await self._watching
        await asyncio.wait([self._logging], timeout=1)  # for its last words
        await self._tasks.finish(0)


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
