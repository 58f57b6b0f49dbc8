"""What the manual shows, works."""

import asyncio
import re

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from gateway.config import settings
from gateway.policy.model import Model
from tests.support.gateways import server_filesystem, token
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


async def test_the_harness_example_counts_exactly_and_gives_up_in_time(serve, tmp_path):
    example = {}
    exec(blocks(ROOT / "docs/clients.md", "python")[0], example)
    gateway = await serve(server_filesystem(tmp_path / "files"))
    (counter := tmp_path / "files/count").write_text("0")

    async def update(principal, change, times, tries):
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {token(principal)}"}) as http,
            Client(streamable_http_client(gateway.url + "/mcp", http_client=http)) as client,
        ):
            try:
                for _ in range(times):
                    await example["update"](client, "count", change, tries)
            except TimeoutError:
                return "gave up"

    await asyncio.gather(*(update(f"agent{n}", lambda t: str(int(t) + 1), 5, 20) for n in range(4)))
    assert counter.read_text() == "20"
    assert await gateway.metric("coherence_conflicts_total") > 0
    assert await gateway.metric("coherence_blind_retries_total") == 0

    def always_late(text):
        counter.write_text(text + "!")
        return "never"

    assert await update("alice", always_late, 1, 3) == "gave up"
    assert counter.read_text() == "20!!!"


def test_every_config_key_is_in_the_reference():
    text = (ROOT / "docs/configuration.md").read_text()
    models = [
        each
        for each in vars(settings).values()
        if isinstance(each, type) and issubclass(each, Model)
    ]
    keys = {key for model in models for key in model.model_fields}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`.]", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
