"""A process that serves a config file until it is told to stop."""

import asyncio
import gc
import logging
import signal
import sys
from pathlib import Path

from gateway.service import reload
from gateway.service.running import Service
from gateway.tasks import Tasks

log = logging.getLogger(__name__)


def on_signal(*numbers: int) -> asyncio.Event:
    event = asyncio.Event()
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event


class Serving:
    """It heeds signals from the moment that it is made."""

    def __init__(self, path: Path, reader: reload.Reader = reload.read) -> None:
        self.stop, self._asked = on_signal(signal.SIGINT, signal.SIGTERM), on_signal(signal.SIGHUP)
        self._path, self._reader, self._files = path, reader, reload.Files()
        self.config = reader(path, self._files)
        self.chores = Tasks()

    async def until_stopped(self, service: Service) -> None:
        _tune()
        self.chores.detach(
            reload.follow(service, self._path, self._files, self._asked, self._reader)
        )
        await self.stop.wait()
        log.info("shutting down, once the writes in flight have ended")
        await self.chores.finish(0)


def _tune() -> None:
    gc.freeze()  # What is loaded by now stays, so no collection need walk it again.
    # While a thread works on a large call, the event loop waits this long after each system call.
    sys.setswitchinterval(0.001)
