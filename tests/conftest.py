import asyncio
from contextlib import AsyncExitStack, suppress
from itertools import count

import aiohttp
import pytest
from hypothesis import settings

from gateway.config.load import load
from gateway.service.running import running, until_ready
from tests.support.backend import Backend
from tests.support.gateways import Gateway, write_config
from tests.support.processes import GATEWAY, Processes, eventually, free_port
from tests.support.redis import Redis

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """No gateway of a test leaves anything in the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COHERENCE_STATE_DIR", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def processes():
    with Processes() as started:
        yield started


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield session


@pytest.fixture
async def backend():
    server = await Backend().start()
    yield server
    await server.stop()


@pytest.fixture
def redis_server(processes, tmp_path):
    return Redis(processes, tmp_path)


@pytest.fixture(scope="session")
def lasting_redis(tmp_path_factory):
    with Processes() as started:
        yield Redis(started, tmp_path_factory.mktemp("redis"))


@pytest.fixture
def shared_redis(lasting_redis):
    """An empty Redis for a test that neither stops nor configures it."""
    lasting_redis.client.flushall()
    return lasting_redis


@pytest.fixture(params=["sqlite", "redis"])
def any_ledger(request):
    """The `ledger` setting, once for each kind. It names `redis_server`, if the test has one."""
    own = "redis_server" if "redis_server" in request.fixturenames else "shared_redis"
    return {"url": request.getfixturevalue(own).url} if request.param == "redis" else None


@pytest.fixture
async def serve(tmp_path, http, backend, processes):
    """`await serve(store)` or `await serve({name: store}, **settings)`, in this process."""
    numbers = count()
    async with AsyncExitStack() as stack:

        async def start(stores, **more):
            stores = {"team": stores} if "policy" in stores else stores
            config = write_config(tmp_path / f"gateway{next(numbers)}.yaml", stores, **more)
            service = await stack.enter_async_context(running(load(config)))
            service.runtime.grace = lambda *_: 0  # A test may leave a write hanging.
            await until_ready(service, 1 if len(stores) > 1 else 30)
            gateway = Gateway(http, config, service.front.url, service.admin.url)
            gateway.service = service
            return gateway

        yield start


@pytest.fixture
def spawn(tmp_path, http, processes):
    """Like `serve`, as a real process. `await gateway.start()` starts it again after it ended."""

    async def start(stores, *, arguments=(), env=None, **more):
        stores = {"team": stores} if "policy" in stores else stores
        front, admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        config = tmp_path / f"gateway-{front.partition(':')[2]}.yaml"
        gateway = Gateway(http, config, f"http://{front}", f"http://{admin}")
        gateway.log = config.with_suffix(".log")
        gateway.settings = {"listen": front, "admin": {"listen": admin}} | more
        write_config(config, stores, **gateway.settings)

        async def ready():
            assert gateway.process.poll() is None, gateway.log.read_text()
            with suppress(aiohttp.ClientError):
                return await gateway.status("/readyz") == 200

        async def launch():
            command = (*GATEWAY, "serve", "-c", config, *arguments)
            gateway.process = processes.start(*command, log=gateway.log, env=env)
            await eventually(ready, 60)

        async def exited():
            return await asyncio.to_thread(gateway.process.wait, 60)

        gateway.start, gateway.exited = launch, exited
        await launch()
        return gateway

    return start
