"""The gateway's end of the counting process."""

import asyncio
import os
import pickle
import sys
import time
from contextlib import suppress

from gateway.admin.summary.question import HEAD, Question, Status
from gateway.config import settings
from gateway.ledger.base import LedgerDown

_FIRST_SECONDS, _PATIENCE_SECONDS = 1.25, 5
_IDLE_SECONDS = 600


class CountingFailed(Exception):
    pass


class Child:
    """Started by the first question, and ended when none has come for a while."""

    def __init__(self, ledger: settings.Ledger) -> None:
        self._ledger = ledger
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._behind = False
        self._idle: asyncio.TimerHandle | None = None

    async def summary(self, question: Question) -> bytes:
        """Raises LedgerDown or CountingFailed. What a truncated one counted is not read again."""
        # The recent past is shown at once. Whoever asks again is ready to wait for the rest.
        deadline = time.time() + (_PATIENCE_SECONDS if self._behind else _FIRST_SECONDS)
        async with self._turn:
            answer, body = await self._ask(question, deadline)
        if answer is Status.LEDGER_DOWN:
            raise LedgerDown(body.decode())
        self._behind = answer is Status.TRUNCATED
        return body

    async def _ask(self, question: Question, deadline: float) -> tuple[Status, bytes]:
        if self._idle:
            self._idle.cancel()
        try:
            process = self._process
            if not process or process.returncode is not None:
                process = self._process = await _start()
            assert process.stdin and process.stdout
            # Not among its arguments: the ledger's address may hold a password.
            process.stdin.write(pickle.dumps((self._ledger, question, deadline)))
            kind, length = HEAD.unpack(await process.stdout.readexactly(HEAD.size))
            body = await process.stdout.readexactly(length)
        except BaseException as error:
            self._end()  # Its next answer could be to this question.
            if isinstance(error, OSError | EOFError):
                raise CountingFailed from error
            raise
        self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._end)
        return Status(kind), body

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()

    async def close(self) -> None:
        if self._idle:
            self._idle.cancel()
        if process := self._process:
            self._end()
            await process.wait()


async def _start() -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        # It must import what this process does, and nothing from the working directory.
        *(sys.executable, "-P", "-m", "gateway.admin.summary"),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
