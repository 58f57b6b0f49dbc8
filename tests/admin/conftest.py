import pytest

from gateway.admin.app import admin_app
from gateway.config.load import load
from gateway.stores.runtime import Runtime
from tests.support.gateways import write_config


@pytest.fixture
async def admin(tmp_path, backend, aiohttp_client):
    """A client of the admin port. It listens on loopback, whatever the settings say."""
    runtimes = []

    async def start(allowed_hosts=None, key=None, routes=(), **settings):
        stores = {"team": backend.store()}
        path = write_config(
            tmp_path / "gateway.yaml", stores, admin=settings, allowed_hosts=allowed_hosts
        )
        runtimes.append(runtime := await Runtime.start(load(path)))
        await runtime.stores["team"].upstream.connection(30)
        app = admin_app(runtime, key)
        app.add_routes(routes)
        return await aiohttp_client(app)

    yield start
    for runtime in runtimes:
        await runtime.close()
