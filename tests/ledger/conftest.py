from contextlib import AsyncExitStack

import pytest

from gateway.config import settings
from gateway.ledger.opening import open_ledger
from tests.support.processes import Processes
from tests.support.redis import Redis, cluster


@pytest.fixture(scope="session")
def shared_servers(tmp_path_factory):
    """`shared_servers(kind)` gives emptied nodes, started only once."""
    started = {}
    with Processes() as processes:

        def nodes(kind):
            if kind not in started:
                place = processes, tmp_path_factory.mktemp(kind)
                started[kind] = cluster(*place) if kind == "cluster" else [Redis(*place)]
                for node in started[kind]:  # No test here cuts the power.
                    node.client.config_set("appendfsync", "no")
            for node in started[kind]:
                node.client.client_kill_filter(_type="pubsub")
                node.client.flushall()
            return started[kind]

        yield nodes


@pytest.fixture
async def connect():
    """`await connect(url, **retention)` opens a ledger that serves `stores`."""
    async with AsyncExitStack() as stack:

        async def start(url, *, stores=("team",), hold=1, sentinels=(), replicas=0, **retention):
            given = {"url": url, "sentinels": list(sentinels), "retention": retention}
            given["min_replicas"] = replicas
            ledger = await open_ledger(settings.Ledger.model_validate(given))
            stack.push_async_callback(ledger.close)
            for store in stores:
                await ledger.status(store, hold)
            return ledger

        yield start


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def url(request, tmp_path, shared_servers):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return shared_servers(request.param)[0].url


@pytest.fixture
async def ledger(connect, url):
    # On a Cluster, these two live on different nodes.
    return await connect(url, stores=("team", "other"))
