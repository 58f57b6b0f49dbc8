"""The probe's gateway. It has its own ports, tokens and ledger, so that a live one can stay up."""

import dataclasses
import tempfile
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from gateway.authoring.client import Client, connect
from gateway.authoring.probe.questions import WRITERS, Operator
from gateway.authoring.probe.scratch import PREFIX, Scratch
from gateway.config.load import Config
from gateway.config.settings import Backend, History, RateLimits, Settings
from gateway.operations.revert.revert import revert
from gateway.operations.revert.selection import Selection
from gateway.packs.pack import Pack
from gateway.policy.access import Grant, random_token, token_digest
from gateway.service.running import running, until_ready
from gateway.stores.runtime import Runtime
from gateway.stores.scan.scan import scan
from gateway.stores.scan.state import newest_revisions

_START_SECONDS = 120
_VANDAL = "probe-vandal"
# The questions are about the pack, so nothing else of the store's may refuse or excuse a write.
_PLAIN = {
    "access": [Grant(who=["*"], may=["read", "add", "correct", "admin"])],
    "mode": "enforce",
    "rate_limits": RateLimits(),
    "preconditions": "explicit",
    "merge": False,
    "review": [],
}


@dataclass
class _Operator:
    vandal: Client
    around: Client
    other: Scratch
    runtime: Runtime
    store: str

    async def revert(self, *, dry_run: bool) -> list[str]:
        everything = Selection(store=self.store, principal=_VANDAL, since="1d")
        lines = revert(self.runtime, "probe", everything, dry_run=dry_run, diffs=False)
        items = [line["item"] async for line in lines if "item" in line]
        return [item["reason"] for item in items if item["state"] == "left"]

    async def scan(self) -> tuple[int, Collection[str]]:
        store = self.runtime.stores[self.store]
        changed = (await scan(store)).changed
        return changed, (await newest_revisions(store.ledger, self.store)).values()


@asynccontextmanager
async def own_gateway(
    config: Config, store: str, pack: Pack, other: Scratch
) -> AsyncIterator[tuple[list[Client], Operator]]:
    # Its scans take in nothing but scratch items, unless the server chooses the keys.
    history = History(include=["*" if other.has_assigned_key else f"*{PREFIX}*"])
    plain = config.settings.stores[store].model_copy(update=_PLAIN | {"history": history})
    names = [*(f"probe-{index}" for index in range(WRITERS)), _VANDAL]
    tokens = {name: random_token() for name in names}
    admitted = [{"principal": name, "sha256": token_digest(tokens[name])} for name in names]
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        settings = Settings.model_validate(
            {
                "listen": "127.0.0.1:0",
                "admin": {"listen": "127.0.0.1:0"},
                "ledger": {"url": f"sqlite:///{directory}/ledger.db"},
                "auth": {"tokens": admitted},
                "stores": {store: plain},
            }
        )
        own = dataclasses.replace(config, settings=settings, packs={store: pack})
        service = await stack.enter_async_context(running(own))
        # It has the config file of the real one, which `revert` and `suspend` must go on finding.
        service.notice.withdraw()
        await until_ready(service, _START_SECONDS)
        url = f"{service.front.url}/mcp/{store}"
        backends = [
            Backend(url=url, headers={"Authorization": f"Bearer {tokens[n]}"}) for n in names
        ]
        *agents, vandal = [await stack.enter_async_context(connect(store, b)) for b in backends]
        around = Client(service.runtime.stores[store].upstream)
        yield agents, _Operator(vandal, around, other, service.runtime, store)
