"""Puts a question about one call to a configuration: who calls, and which store is meant."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gateway.authoring.explain.explanation import Explanation
from gateway.authoring.explain.findings import Findings
from gateway.config import private
from gateway.config.load import Config
from gateway.failure import Failure
from gateway.front.router import Router
from gateway.ledger.sqlite.ledger import SqliteLedger
from gateway.policy.access import ANONYMOUS, Principal, is_reserved
from gateway.stores.gate import Gate
from gateway.stores.store import Commons, Store
from gateway.upstream.server import Upstream
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError


class Question(NamedTuple):
    principal: str
    groups: list[str]
    scopes: list[str]
    store: str | None
    tool: str
    arguments: Json | None


async def explain(config: Config, question: Question) -> tuple[bool, list[str]]:
    """Whether the call would be allowed, and the findings. No write is sent."""
    principal, source = _caller(config, question)
    async with _stores(config, principal) as stores:
        if question.store is None:
            usable = [store for store in stores.values() if store.serves(principal)]
            router = Router(
                [*stores.values()], config.settings.routes, prefixed=True, usable=usable
            )
        else:
            router = Router([stores[question.store]], (), prefixed=False)
        store, name = await _route(router, question.tool)
        findings = Findings(config, store, principal)
        findings.add("caller", ", ".join(sorted(principal.identities - {"*"})), source)
        return await Explanation(findings, name).decide(question.arguments), findings.lines


def _caller(config: Config, question: Question) -> tuple[Principal, str]:
    """The principal, and the line that admits it."""
    auth, place, name = config.settings.auth, config.document.place, question.principal
    tokens = [(n, t) for n, t in enumerate(auth.tokens if auth else []) if t.principal == name]
    if (question.groups or question.scopes) and (tokens or not auth or not auth.jwt):
        raise Failure(f"--group and --scope describe a JWT, and no JWT can stand for `{name}` here")
    if not auth:
        return ANONYMOUS, f"{config.document.path}: without `auth`, everyone is anonymous"
    if tokens:
        index, token = tokens[0]
        others = ", the first of its tokens" if len(tokens) > 1 else ""
        return Principal.of(name, token.groups), place(("auth", "tokens", index)) + others
    if not auth.jwt or is_reserved(name):
        raise Failure(f"{place(('auth',))}: no credential stands for `{name}`, so it would get 401")
    return Principal.of(name, question.groups, question.scopes), place(("auth", "jwt"))


@asynccontextmanager
async def _stores(config: Config, principal: Principal) -> AsyncIterator[dict[str, Store]]:
    """As they are served, but on an empty ledger. A server is reached only once it is asked."""
    settings = config.settings
    async with AsyncExitStack() as stack:
        file = Path(stack.enter_context(TemporaryDirectory()), "ledger.db")
        ledger = await SqliteLedger.open(file, settings.ledger.retention)
        stack.push_async_callback(ledger.close)
        stores, commons = {}, Commons(ledger)
        for label, configured in settings.stores.items():
            name = private.name_of(label, principal.name) if configured.per_principal else label
            own = config.including(name) if configured.per_principal else config
            backend = own.settings.stores[name]
            upstream = Upstream(name, backend, config.base, settings.limits.reply)
            stack.push_async_callback(upstream.close)
            stores[label] = Store(name, own, upstream, Gate(ledger, name, "", ()), commons)
        yield stores


async def _route(router: Router, tool: str) -> tuple[Store, str]:
    # Packs name their tools, so there is no need to start every server to find the owner.
    store = router.owner("tools/list", tool) if all(s.pack for s in router.stores) else None
    if store:
        return store, tool.removeprefix(router.prefix(store, "tools/call"))
    try:
        return await router.find("tools/call", tool)
    except RpcError as error:
        raise Failure(str(error)) from None
