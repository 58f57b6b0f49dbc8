"""The two ways to a backend, HTTP and a stdio child, and what a fault can do to a request."""

import asyncio
import json
import os
import signal
import sys
from collections import deque
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

from aiohttp import web

from tests.support.processes import free_port


class Request:
    """The first answer counts. `peer` is the HTTP request, or the Child."""

    most_notes = None  # A write saves only this many of its notes, and then fails.
    chatty = False  # Its answer has more in it than the pack says.

    def __init__(self, message, peer):
        self.message, self.peer = message, peer
        self.answered = asyncio.get_running_loop().create_future()

    def answer(self, **body):
        if not self.answered.done():
            self.answered.set_result({"jsonrpc": "2.0", "id": self.message["id"], **body})


@asynccontextmanager
async def over_http(serve):
    """Gives the store's settings. `serve(request)` starts the work, and returns its task."""

    async def handle(http):
        message = json.loads(await http.read() or "{}")
        if "id" not in message:
            return web.Response(status=202)
        serve(request := Request(message, http))
        return web.json_response(await request.answered)

    runner, port = web.ServerRunner(web.Server(handle), shutdown_timeout=0.01), free_port()
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    try:
        yield {"url": f"http://127.0.0.1:{port}/mcp"}
    finally:
        await runner.cleanup()


@asynccontextmanager
async def over_stdio(serve):
    children, port = [], free_port()

    def accept(reader, writer):
        children.append(Child(reader, writer, serve))

    server = await asyncio.start_server(accept, "127.0.0.1", port)
    command = [sys.executable, "-IS", Path(__file__).with_name("child.py"), port]
    try:
        yield {"command": command, "shared": True}
    finally:
        server.close()
        for child in children:
            child.thaw()
            child.exit()


class Child:
    """The far end of one child.py."""

    def __init__(self, reader, writer, serve):
        self._writer, self._asked, self._work, self._pid = writer, deque(), set(), None
        self._reading = asyncio.create_task(self._read(reader, serve))

    def say(self, line):
        if not self._writer.is_closing():
            self._writer.write(line.encode() + b"\n")

    def exit(self):
        self._writer.close()

    def thaw(self):
        if self._pid and not self._reading.done():
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGCONT)

    async def gone(self, seconds):
        await asyncio.wait([self._reading], timeout=seconds)
        return self._reading.done()

    async def running(self):
        """True as soon as the process runs, and False once it is gone."""
        if self._reading.done():
            return False
        self._asked.append(asked := asyncio.get_running_loop().create_future())
        self.say("running?")
        await asyncio.wait([asked, self._reading], return_when=asyncio.FIRST_COMPLETED)
        return asked.done()

    async def _read(self, reader, serve):
        with suppress(OSError), closing(self._writer):
            async for line in reader:
                if line.startswith(b"pid "):
                    self._pid = int(line[4:])
                elif line == b"running\n":
                    self._asked.popleft().set_result(None)
                elif line == b"end of input\n":  # As Node does, it first ends what it has begun.
                    begun = asyncio.gather(*self._work, return_exceptions=True)
                    begun.add_done_callback(lambda _: self.exit())
                elif "id" in (message := json.loads(line)):
                    request = Request(message, self)
                    request.answered.add_done_callback(lambda it: self.say(json.dumps(it.result())))
                    self._work.add(work := serve(request))
                    work.add_done_callback(self._work.discard)
