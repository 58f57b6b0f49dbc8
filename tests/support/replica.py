"""A gateway process that can be stopped, and started again from any checkout's code."""

import asyncio
import signal
from contextlib import suppress

import aiohttp

from tests.support.gateways import Gateway, token, write_config
from tests.support.processes import GATEWAY, ROOT, eventually, free_port


class Replica(Gateway):
    def __init__(self, http, processes, directory, stores, code=ROOT, operators=(), **settings):
        front, admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        config = directory / f"gateway-{front.partition(':')[2]}.yaml"
        super().__init__(http, config, f"http://{front}", f"http://{admin}")
        self.code, self.log, self._processes = code, config.with_suffix(".log"), processes
        self._settings = {"listen": front, "admin": {"listen": admin}} | settings
        if operators:
            self._settings["admin"]["tokens"] = operators
            self.admin_headers = {"Authorization": f"Bearer {token(operators[0]['principal'])}"}
        self._serving = False
        self.configure(stores)

    def configure(self, stores):
        write_config(self.config, stores, **self._settings)

    def reload(self):
        """One that is starting needs no signal, and its interpreter could not take one yet."""
        if self._serving:
            self.process.send_signal(signal.SIGHUP)

    async def start(self):
        async def ready():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(aiohttp.ClientError):
                stores = (await self.api("stores"))["stores"]
                return all(each["healthy"] for each in stores)

        command = (*GATEWAY, "serve", "-c", self.config)
        self._serving = False
        self.process = self._processes.start(*command, log=self.log, cwd=self.code)
        await eventually(ready, 60)
        self._serving = True

    async def kill(self):
        self.process.kill()
        await asyncio.to_thread(self.process.wait)
