"""/api/v1/: read-only, and the only source that the console has."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar

from aiohttp import web

from gateway.admin.summary import summarize
from gateway.coherence.runtime import Runtime
from gateway.coherence.store import Store
from gateway.config.document import nearest
from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.ledger.journal import OUTCOMES, Query, Reader, parse_time
from gateway.telemetry.logs import redacted
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

_T = TypeVar("_T")

RUNTIME = web.AppKey("runtime", Runtime)
SUMMARIZING = web.AppKey("summarizing", asyncio.Lock)

_MOST_ENTRIES = 1000
_MOST_SCANNED = 50_000  # for one page, so that a filter that matches little still ends soon
_FILTERS = ("store", "key", "principal", "outcome", "since", "until")

routes = web.RouteTableDef()


def problem(kind: Callable[..., web.HTTPException], message: str) -> web.HTTPException:
    return kind(text=jsontext.text({"error": message}), content_type="application/json")


def reply(value: Json) -> web.Response:
    return web.Response(body=jsontext.dumps(value), content_type="application/json")


def accept_only(request: web.Request, *names: str) -> None:
    """A misspelled filter would otherwise look like an answer."""
    for name in request.query:
        if name not in names:
            raise problem(web.HTTPBadRequest, f"Unknown parameter `{name}`; {nearest(name, names)}")


def parameter(request: web.Request, name: str, parse: Callable[[str], _T], default: _T) -> _T:
    try:
        return parse(request.query[name]) if name in request.query else default
    except ValueError as error:
        raise problem(web.HTTPBadRequest, f"`{name}` {error}.") from None


@contextmanager
def _reading_the_ledger() -> Iterator[None]:
    try:
        yield
    except (LedgerDown, LedgerUnusable) as error:
        raise problem(web.HTTPServiceUnavailable, redacted(f"The ledger {error}.")) from None


def _one_of(*choices: str) -> Callable[[str], Any]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"must be one of: {', '.join(choices)}")
        return text

    return parse


def _limit(text: str) -> int:
    if not (
        text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= _MOST_ENTRIES
    ):
        raise ValueError(f"must be a number from 1 to {_MOST_ENTRIES}")
    return int(text)


@routes.get("/api/v1/stores")
async def _stores(request: web.Request) -> web.Response:
    accept_only(request)
    return reply({"stores": [_describe(store) for store in request.app[RUNTIME].stores.values()]})


def _describe(store: Store) -> Json:
    settings, upstream = store.settings, store.upstream
    return {
        "name": store.name,
        "healthy": upstream.problem is None,
        "problem": upstream.problem and redacted(upstream.problem),
        "ledgerProblem": store.ledger_problem and redacted(store.ledger_problem),
        "protocolVersion": upstream.version,
        "policy": settings.policy,
        "mode": settings.mode,
        "isolation": store.pack.isolation if store.pack else None,
        "readOnly": settings.read_only,
        "prefix": settings.prefix,
        "writesInDoubt": store.in_doubt,
        "tools": list(store.toolbox.offered),
        "withheld": store.toolbox.withheld,
        "access": [grant.model_dump(exclude_none=True) for grant in settings.access],
    }


@routes.get("/api/v1/journal")
async def _journal(request: web.Request) -> web.Response:
    accept_only(request, *_FILTERS, "order", "limit", "cursor")
    query = Query(
        store=request.query.get("store"),
        key=request.query.get("key"),
        principal=request.query.get("principal"),
        outcome=parameter(request, "outcome", _one_of(*OUTCOMES), None),
        since=parameter(request, "since", parse_time, Query.since),
        until=parameter(request, "until", parse_time, Query.until),
        newest_first=parameter(request, "order", _one_of("oldest", "newest"), "") == "newest",
    )
    ledger, limit = request.app[RUNTIME].ledger, parameter(request, "limit", _limit, 100)
    reader = parameter(request, "cursor", lambda c: Reader(ledger, query, c), Reader(ledger, query))
    entries = []
    with _reading_the_ledger():
        async with aclosing(reader.entries(_MOST_SCANNED)) as found:
            async for entry in found:
                entries.append(entry)
                if len(entries) == limit:
                    break
    return reply({"entries": entries, "next": None if reader.exhausted else reader.cursor})


@routes.get("/api/v1/summary")
async def _summary(request: web.Request) -> web.Response:
    accept_only(request, "store", "since")
    # One at a time, so that many open consoles slow each other and not the agents.
    async with request.app[SUMMARIZING]:
        since = parameter(request, "since", parse_time, parse_time("1h"))
        if since > (now := math.ceil(time.time() * 1000)):
            raise problem(web.HTTPBadRequest, "`since` must be in the past.")
        with _reading_the_ledger():
            store = request.query.get("store")
            return reply(await summarize(request.app[RUNTIME], store, since, now))
