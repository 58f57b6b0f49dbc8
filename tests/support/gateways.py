"""Gateways under test, in this process or as real ones, and the stores to put behind them."""

import hashlib
import json

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.agent import MODERN, Agent
from tests.support.processes import NPM_BIN

EVERYTHING = [{"who": ["*"], "may": ["read", "add", "correct", "admin"]}]
PRINCIPALS = ("alice", "bob", "carol", *(f"agent{n}" for n in range(8)))


def token(principal):
    return f"token-of-{principal}"


def token_entry(principal, **more):
    digest = hashlib.sha256(token(principal).encode()).hexdigest()
    return {"principal": principal, "sha256": digest, **more}


def write_config(path, stores, **settings):
    """Each of PRINCIPALS has a token and every right, unless told otherwise. None omits a key."""
    config = {
        "listen": "127.0.0.1:0",
        "admin": {"listen": "127.0.0.1:0"},
        "auth": {"tokens": [token_entry(name) for name in PRINCIPALS]},
        "stores": {name: {"access": EVERYTHING} | store for name, store in stores.items()},
    } | settings
    for name, store in config["stores"].items():
        if isinstance(store["policy"], dict):
            pack = path.with_name(f"{name}.pack.yaml")
            pack.write_text(yaml.safe_dump(store["policy"]))
            store["policy"] = pack.name
    given = {key: value for key, value in config.items() if value is not None}
    path.write_text(yaml.safe_dump(json.loads(json.dumps(given, default=str)), sort_keys=False))
    return path


def server_memory(directory, **more):
    env = {"MEMORY_FILE_PATH": str(directory / "memory.jsonl")}
    return {
        "command": [NPM_BIN / "mcp-server-memory"],
        "env": env,
        "policy": "server-memory",
    } | more


def server_filesystem(root, **more):
    root.mkdir(exist_ok=True)
    command = [NPM_BIN / "mcp-server-filesystem", root]
    return {"command": command, "policy": "server-filesystem", "vars": {"root": root}} | more


class Gateway:
    """`service` is set for one in this process; `process` and `log` for a real one."""

    service = process = log = admin_headers = None

    def __init__(self, http, config, url, admin_url):
        self.http, self.config, self.url, self.admin_url = http, config, url, admin_url
        self.alice, self.bob, self.carol = map(self.agent, PRINCIPALS[:3])

    def agent(self, principal="alice", path="/mcp", version=MODERN):
        return Agent(self.http, self.url + path, principal and token(principal), version)

    async def status(self, path):
        async with self.http.get(self.admin_url + path) as response:
            return response.status

    async def api(self, path, **query):
        url = f"{self.admin_url}/api/v1/{path}"
        async with self.http.get(url, params=query, headers=self.admin_headers) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def journal(self, **query):
        entries, cursor = [], {}
        while True:
            page = await self.api("journal", limit=1000, **query, **cursor)
            entries += page["entries"]
            if not page["next"]:
                return entries
            cursor = {"cursor": page["next"]}

    async def outcomes(self, **query):
        return [entry["outcome"] for entry in await self.journal(**query)]

    async def metrics_text(self):
        async with self.http.get(self.admin_url + "/metrics") as response:
            return await response.text()

    async def metric(self, name, **labels):
        """The sum of the series that have these labels. There must be one."""
        families = text_string_to_metric_families(await self.metrics_text())
        samples = (s for family in families for s in family.samples if s.name == name)
        values = [s.value for s in samples if labels.items() <= s.labels.items()]
        assert values, f"no series {name} {labels}"
        return sum(values)
