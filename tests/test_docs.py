"""What the manual shows, works."""

import asyncio
import re

import httpx2
import pytest
import yaml
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from gateway.admin.app import admin_app
from gateway.config import settings
from gateway.config.load import load
from gateway.model import Model
from gateway.packs.pack import Pack
from tests.support.certificates import issue
from tests.support.gateways import server_filesystem, token, token_entry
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


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, "yaml"))
        if "scrape_configs" not in text  # Prometheus's own
    ],
)
def test_every_example_loads(text, tmp_path, monkeypatch):
    """An example may be part of a config, of a store or of a pack. Secrets are made up for it."""
    files = issue(tmp_path, "example")
    files["ca"] = files["cert"]
    text = re.sub(
        r"\b(ca|cert|key): [\w/-]+\.(crt|key|pem)", lambda m: f"{m[1]}: {files[m[1]]}", text
    )
    text = re.sub(r'sha256: "<[^>]*>"', f'sha256: "{"1" * 64}"', text)
    text = re.sub(r"\$\{file:[^}]*\}", "${SECRET}", text)
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "secret")

    example, url = yaml.safe_load(text), "https://example.com/mcp"
    store = {"url": url, "policy": "demo"}
    auth = {
        "tokens": [token_entry("alice")],
        "jwt": dict.fromkeys(("issuer", "audience", "jwks_url"), url),
    }
    config = {"auth": auth, "stores": {"team": store}}
    if example.keys() <= settings.Settings.model_fields.keys():
        config |= example
    elif example.keys() <= Pack.model_fields.keys():
        store["policy"] = "pack.yaml"
        (tmp_path / "pack.yaml").write_text(yaml.safe_dump({"extends": "demo"} | example))
    else:
        store |= example
    (tmp_path / "gateway.yaml").write_text(yaml.safe_dump(config))
    assert load(tmp_path / "gateway.yaml").settings.stores


def test_every_config_key_is_in_the_reference():
    text = (ROOT / "docs/configuration.md").read_text()
    models = [
        each
        for each in vars(settings).values()
        if isinstance(each, type) and issubclass(each, Model)
    ]
    keys = {key for model in models for key in model.model_fields}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`.]", text)} == set()


async def test_the_api_page_lists_exactly_the_routes_there_are(serve, backend):
    app = admin_app((await serve(backend.store())).service.runtime)
    routes = {(each.method, each.resource.canonical) for each in app.router.routes()}
    listed = re.findall(r"`(GET|POST) ([\w/-]+)`", (ROOT / "docs/api.md").read_text())
    assert {(method, f"/api/v1/{name}") for method, name in listed} == {
        (method, path) for method, path in routes if method != "HEAD" and "/api/" in path
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
