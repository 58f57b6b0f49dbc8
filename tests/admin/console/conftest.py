import re
from itertools import cycle
from types import SimpleNamespace

import pytest
from playwright.async_api import async_playwright

from gateway.admin.rights import sign_in_link
from tests.admin.console.browser import ADMIN, ALONE, REPLICATED, start_chromium
from tests.front.provider import Provider
from tests.support.certificates import issue
from tests.support.gateways import token
from tests.support.processes import Processes


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address of the one browser that all tests of this process share."""
    with Processes() as started:
        yield start_chromium(started, tmp_path_factory.mktemp("chromium"))


@pytest.fixture
async def page(chromium):
    """Fails the test on a script error, a breach of the content policy, or a foreign request."""
    faults = []

    def logged(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def requested(request):
        if not re.match(r"https?://(.*@)?127\.0\.0\.1:\d+/($|console/|api/v1/)", request.url):
            faults.append(request.url)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp(chromium)
        context = await browser.new_context(
            viewport={"width": 1280, "height": 900}, ignore_https_errors=True
        )
        context.on("weberror", lambda raised: faults.append(raised.error))
        context.on("console", logged)
        context.on("request", requested)
        yield await context.new_page()
        await context.close()
    assert not faults


@pytest.fixture(params=[ALONE, pytest.param(REPLICATED, marks=pytest.mark.heavy)])
async def deploy(request, serve, tmp_path):
    """`await deploy(page, store)` gives the `replicas`, `agent(name)`, and ops's sign-in `link`."""

    async def alone(page, store):
        gateway = await serve(store, admin=ADMIN)
        return [gateway], gateway.agent

    async def replicated(page, store):
        settings = {
            "ledger": {"url": request.getfixturevalue("shared_redis").url},
            "admin": ADMIN | {"tls": issue(tmp_path, "admin")},
            "auth": {"jwt": provider.auth()["jwt"]},
        }
        replicas = [await serve(dict(store), **settings) for _ in range(2)]
        for_agents, for_page = cycle(replicas), cycle(replicas)

        async def balance(route):
            url = route.request.url.replace(replicas[0].admin_url, next(for_page).admin_url)
            await route.continue_(url=url)

        if page:  # Firefox stays with the first replica.
            await page.route("**/api/v1/**", balance)
        return replicas, lambda name: provider.agent(next(for_agents), sub=name)

    async def start(page, store):
        replicas, agent = await (alone if request.param == ALONE else replicated)(page, store)
        link = sign_in_link(replicas[0].admin_url, token("ops"))
        return SimpleNamespace(replicas=replicas, agent=agent, link=link)

    async with Provider() as provider:
        yield start
