"""The demo's memory server, a gateway before it, and agents of both."""

import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from aiohttp import web

from gateway.authoring.client import Client, connect
from gateway.config.load import load
from gateway.config.settings import Backend
from gateway.demo.server import Notes
from gateway.policy.access import random_token, token_digest
from gateway.service.running import Service, running

STORE, ARCHIVE = "team", "archive"
AGENTS = ("planner", "researcher", "coder", "reviewer", "tester", "writer", "support", "triage")
ROGUE, CONTRACTOR = "cleanup-bot", "contractor"

# What the stores hold before the gateway starts.
_NOTES = {
    "billing/refunds": "Refunds are given within 14 days.\nLarger ones need a second person.\n",
    "style/commits": "A subject has at most 72 characters.\n\nThe body says why.\n",
    "team/contacts": "Outages go to #ops.\nInvoices go to #billing.\n",
}
_ARCHIVED = {
    f"retro/week-{week:02}": f"Week {week} had {week % 4} deploys.\n" for week in range(1, 31)
}


@dataclass
class Stage:
    notes: Notes
    archive: Notes
    service: Service
    config: Path
    direct: list[Client]  # of the server itself
    guarded: dict[str, Client]  # by principal
    your_token: str


@asynccontextmanager
async def stage(port: int | None, admin_port: int | None) -> AsyncIterator[Stage]:
    """A port that is not given is the usual one, or any if that is taken."""
    ports = (
        _free(8080) if port is None else port,
        _free(9464) if admin_port is None else admin_port,
    )
    callers, notes, archive = (*AGENTS, ROGUE, CONTRACTOR), Notes(), Notes()
    notes.notes.update(_NOTES)
    archive.notes.update(_ARCHIVED)
    tokens = {name: random_token() for name in (*callers, "you")}
    async with AsyncExitStack() as stack:
        url = await _serve(stack, notes)
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "gateway.yaml")
        config.write_text(_config(url, await _serve(stack, archive), tokens, *ports))
        service = await stack.enter_async_context(running(load(config)))

        async def agent(name: str, url: str) -> Client:
            backend = Backend(url=url, headers={"Authorization": f"Bearer {tokens[name]}"})
            return await stack.enter_async_context(connect(name, backend))

        direct = [await agent(name, url) for name in AGENTS]
        guarded = {name: await agent(name, f"{service.front.url}/mcp") for name in callers}
        yield Stage(notes, archive, service, config, direct, guarded, tokens["you"])


def _config(url: str, archive_url: str, tokens: dict[str, str], port: int, admin_port: int) -> str:
    admitted = [{"principal": name, "sha256": token_digest(each)} for name, each in tokens.items()]
    access = [{"who": ["*"], "may": ["read", "add", "correct"]}]
    history = {"keep": "1d", "scan": "1m", "reads": "1d"}
    store = {"policy": "demo", "history": history, "merge": True, "access": access}
    review = [{"who": [CONTRACTOR], "rights": ["correct"]}]
    return yaml.safe_dump(
        {
            "listen": f"127.0.0.1:{port}",
            "admin": {"listen": f"127.0.0.1:{admin_port}"},
            "auth": {"tokens": admitted},
            "stores": {
                STORE: store | {"url": url, "review": review},
                ARCHIVE: store | {"url": archive_url, "prefix": f"{ARCHIVE}_"},
            },
        },
        sort_keys=False,
    )


async def _serve(stack: AsyncExitStack, notes: Notes) -> str:
    runner = web.ServerRunner(web.Server(notes.handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    return f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"


def _free(port: int) -> int:
    """The usual port, or any if that is taken."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return 0
    return port
