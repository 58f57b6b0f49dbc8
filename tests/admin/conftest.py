import re
import shutil

import pytest
from playwright.async_api import async_playwright

from gateway.admin.app import admin_app
from gateway.config.load import load
from gateway.stores.runtime import Runtime
from tests.support.gateways import write_config

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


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


@pytest.fixture
async def page():
    """Fails the test on a script error, a breach of the content policy, or a foreign request."""
    faults = []

    def logged(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def requested(request):
        if not re.match(r"https?://(.*@)?127\.0\.0\.1:\d+/($|console/|api/v1/)", request.url):
            faults.append(request.url)

    async with async_playwright() as playwright:
        chromium = shutil.which("chromium")
        assert chromium, "these tests need chromium on PATH"
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        context = await browser.new_context(
            viewport={"width": 1440, "height": 900}, ignore_https_errors=True
        )
        context.on("weberror", lambda raised: faults.append(raised.error))
        context.on("console", logged)
        context.on("request", requested)
        yield await context.new_page()
        await browser.close()
    assert not faults
