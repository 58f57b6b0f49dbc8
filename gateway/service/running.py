"""A running gateway: both listeners over one runtime."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from aiohttp import web

from gateway.admin.app import admin_app
from gateway.config.load import Config
from gateway.config.settings import ServerTls
from gateway.config.values import HostPort
from gateway.failure import Failure
from gateway.front.endpoint import Endpoint
from gateway.policy.access import Principal, random_token
from gateway.service.oversight import overseeing
from gateway.service.presence import Notice
from gateway.stores.runtime import Runtime
from gateway.telemetry.exporter import tracer_from_environment

_HEADER_BYTES = 32 * 1024  # A JWT with many groups passes aiohttp's 8 KiB.


class Certificate:
    """One that can be replaced while its listener is open.

    Each gets a context of its own: a context keeps serving an earlier key of another type.
    """

    def __init__(self, tls: ServerTls) -> None:
        self.listening = self.current = server_context(tls)
        self.listening.sni_callback = self._choose

    def _choose(self, connection: ssl.SSLObject, *_: object) -> None:
        connection.context = self.current


def server_context(tls: ServerTls) -> ssl.SSLContext:
    """Raises ValueError."""
    return tls.load_into(ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))


@dataclass
class Listener:
    url: str
    certificate: Certificate | None
    site: web.BaseSite


class Door(Protocol):
    """A Unix socket that stands in for `listen` and `auth`, since one user alone can open it."""

    socket: Path

    def vouch(self, headers: Mapping[str, str]) -> Principal: ...

    async def respond(self, request: web.BaseRequest) -> web.Response | None:
        """None leaves the request to the MCP endpoint."""


@dataclass
class Service:
    runtime: Runtime
    front: Listener
    admin: Listener
    key: str  # has every right on the admin port, for as long as this process serves
    notice: Notice


@asynccontextmanager
async def running(config: Config, door: Door | None = None) -> AsyncIterator[Service]:
    """On leaving, it takes no new work, finishes the writes in flight and ends every child."""
    settings = config.settings
    runtime = await Runtime.start(config)
    deadline, key = 0.0, random_token()
    async with AsyncExitStack() as stack:
        admin_runner = web.AppRunner(admin_app(runtime, key), access_log=None, shutdown_timeout=1)
        await admin_runner.setup()
        stack.push_async_callback(admin_runner.cleanup)
        stack.push_async_callback(lambda: runtime.close(deadline - time.monotonic()))
        await stack.enter_async_context(overseeing(runtime))
        endpoint = Endpoint(runtime, tracer_from_environment(), door.vouch if door else None)

        async def through_door(request: web.BaseRequest) -> web.StreamResponse:
            own = await door.respond(request) if door else None
            return await endpoint(request) if own is None else own

        server = web.Server(
            through_door if door else endpoint,
            handler_cancellation=True,
            access_log=None,
            max_field_size=_HEADER_BYTES,
        )
        front_runner = web.ServerRunner(server, shutdown_timeout=1)
        await front_runner.setup()
        stack.push_async_callback(front_runner.cleanup)
        if door:
            site = web.UnixSite(front_runner, door.socket, backlog=1024)
            await site.start()
            front = Listener(site.name, None, site)
        else:
            front = await _listen(front_runner, settings.listen, settings.tls, "listen")
        admin = await _listen(
            admin_runner, settings.admin.listen, settings.admin.tls, "admin.listen"
        )
        # By number: a name may also stand for an address on which another program listens.
        notice = Notice(HostPort(*admin_runner.addresses[0][:2]), key)
        stack.callback(notice.withdraw)
        notice.publish(config)
        try:
            yield Service(runtime, front, admin, key, notice)
        finally:
            deadline = time.monotonic() + runtime.grace()
            await front.site.stop()
            await endpoint.drain(runtime.grace())


async def until_ready(service: Service, seconds: float) -> None:
    """Wait until each store has either answered or failed."""
    upstreams = [store.upstream for store in service.runtime.stores.values()]
    await asyncio.gather(*(each.connection(seconds) for each in upstreams), return_exceptions=True)


async def _listen(
    runner: web.BaseRunner, address: HostPort, tls: ServerTls | None, key: str
) -> Listener:
    certificate = Certificate(tls) if tls else None
    context = certificate.listening if certificate else None
    site = web.TCPSite(runner, address.host, address.port, ssl_context=context, backlog=1024)
    try:
        await site.start()
    except OSError as error:
        raise Failure(
            f"cannot listen on {address}: {error.strerror}; stop what uses it, or change `{key}`"
        ) from None
    bound = HostPort(address.host, runner.addresses[0][1])
    return Listener(f"{'https' if tls else 'http'}://{bound}", certificate, site)
