"""A host's window: a real relay, and exactly the lines that a test sends it."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from itertools import count

from tests.support.agent import META, MODERN, Reply
from tests.support.forks import Fork, can_fork
from tests.support.processes import GATEWAY, eventually

OLD = "2025-11-25"
_LONGEST_LINE = 2**26


class _Forked:
    """As much of an `asyncio.subprocess.Process` as a window uses."""

    async def start(self, command, env, cwd):
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        with os.fdopen(its_input) as stdin, os.fdopen(its_output, "w") as stdout:
            self._fork = Fork(command, stdin, stdout, sys.stderr, env, cwd)
        self.pid, self.kill = self._fork.pid, self._fork.kill
        loop, self.stdout = asyncio.get_running_loop(), asyncio.StreamReader(_LONGEST_LINE)
        reading = asyncio.StreamReaderProtocol(self.stdout)
        await loop.connect_read_pipe(lambda: reading, os.fdopen(from_it, "rb", 0))
        self.stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(to_it, "wb", 0))
        return self

    async def wait(self):
        return await asyncio.to_thread(self._fork.wait)


class Window:
    def __init__(self, process, host, version):
        self.process, self.host, self.version = process, host, version
        self.heard = []
        self._ids = count(1)
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def open(cls, *arguments, env=None, cwd, host="editor", version=OLD, program=GATEWAY):
        command = [*map(str, (*program, "stdio", *arguments))]
        env = os.environ | {name: str(value) for name, value in (env or {}).items()}
        if can_fork(command, env):
            return cls(await _Forked().start(command, env, cwd), host, version)
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        options = pipes | {"env": env, "cwd": cwd, "limit": _LONGEST_LINE}
        return cls(await asyncio.create_subprocess_exec(*command, **options), host, version)

    async def _listen(self):
        async for line in self.process.stdout:
            message = json.loads(line)
            assert message["jsonrpc"] == "2.0"
            self.heard.append(message)

    async def hear(self, **wanted):
        def found():
            matching = [each for each in self.heard if wanted.items() <= each.items()]
            assert matching or not self._listening.done(), "the relay has ended"
            return matching

        return (await eventually(found, 60))[0]

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def begin(self, method, params=None, **meta):
        if self.version == MODERN:
            meta |= META | {"io.modelcontextprotocol/clientInfo": self._identity()}
        number = next(self._ids)
        self.send(id=number, method=method, params=(params or {}) | {"_meta": meta})
        return number

    async def reply(self, number):
        return Reply(200, {}, b"", [await self.hear(id=number)])

    async def request(self, method, params=None):
        return await self.reply(self.begin(method, params))

    async def call(self, tool, meta=None, /, **arguments):
        params = {"name": tool, "arguments": arguments}
        return await self.reply(self.begin("tools/call", params, **meta or {}))

    async def tools(self):
        return {tool["name"]: tool for tool in (await self.request("tools/list")).result["tools"]}

    async def greet(self, **capabilities):
        if self.version == MODERN:
            return (await self.request("server/discover")).result
        hello = {
            "protocolVersion": self.version,
            "capabilities": capabilities,
            "clientInfo": self._identity(),
        }
        result = (await self.request("initialize", hello)).result
        self.send(method="notifications/initialized")
        return result

    def _identity(self):
        return {"name": self.host, "version": "1"}

    async def close(self):
        """Its exit status. Fails if anything but MCP was on its stdout."""
        self.process.stdin.close()
        await self._listening
        return await self.process.wait()

    async def kill(self):
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.close()
