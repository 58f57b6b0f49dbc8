"""/api/v1/: read-only, and the only source that the console has."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar

from aiohttp import web

from gateway.admin.summary.child import Child, CountingFailed
from gateway.admin.summary.question import Question
from gateway.config.document import nearest
from gateway.ledger.base import LANES, LedgerDown, LedgerUnusable
from gateway.ledger.journal import OUTCOMES, Query, Reader, parse_time, timestamp
from gateway.stores.runtime import Runtime
from gateway.stores.store import Store
from gateway.telemetry.logs import redacted
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

_T = TypeVar("_T")

RUNTIME = web.AppKey("runtime", Runtime)
COUNTING = web.AppKey("counting", Child)

_MOST_ENTRIES = 1000
_MOST_SCANNED = 50_000  # for one page, so that a filter that matches little still ends soon
_TEXTS = ("store", "key", "key_prefix", "principal", "tool", "chat")  # filters that take any text
# A write that observe mode let through has rivals too, and a merged one is `applied`.
_MARKS = {"conflict": "rivals", "merged": "merged"}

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
def using_the_ledger() -> Iterator[None]:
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


def page_size(text: str) -> int:
    if not (
        text.isascii() and text.isdigit() and len(text) < 9 and 1 <= int(text) <= _MOST_ENTRIES
    ):
        raise ValueError(f"must be a number from 1 to {_MOST_ENTRIES}")
    return int(text)


@routes.get("/api/v1/stores")
async def _stores(request: web.Request) -> web.Response:
    accept_only(request)
    runtime = request.app[RUNTIME]
    stores = (*runtime.stores.values(), *runtime.private.awake())
    return reply({"stores": [_describe(store) for store in stores]})


def _describe(store: Store) -> Json:
    settings, upstream = store.settings, store.upstream
    # Only its private stores have a server.
    trouble = None if settings.per_principal else upstream.problem
    return {
        "name": store.name,
        "healthy": trouble is None,
        "problem": trouble and redacted(trouble),
        "ledgerProblem": store.ledger_problem and redacted(store.ledger_problem),
        "protocolVersion": upstream.version,
        "policy": settings.policy,
        "mode": settings.mode,
        "isolation": store.pack.isolation if store.pack else None,
        "history": settings.history is not None,
        "merge": settings.merge,
        "preconditions": settings.preconditions,
        "perPrincipal": settings.per_principal,
        "readOnly": settings.read_only,
        "prefix": settings.prefix,
        "writesInDoubt": store.in_doubt,
        "tools": list(store.toolbox.offered),
        "withheld": store.toolbox.withheld,
        "access": [grant.model_dump(exclude_none=True) for grant in settings.access],
    }


@routes.get("/api/v1/journal")
async def _journal(request: web.Request) -> web.Response:
    accept_only(
        request, *_TEXTS, "outcome", "marked", "since", "until", "lane", "order", "limit", "cursor"
    )
    texts: dict[str, Any] = {name: request.query.get(name) for name in _TEXTS}
    query = Query(
        **texts,
        lane=parameter(request, "lane", _one_of(*LANES), None),
        outcome=parameter(request, "outcome", _one_of(*OUTCOMES), None),
        having=_MARKS.get(parameter(request, "marked", _one_of(*_MARKS), "")),
        since=parameter(request, "since", parse_time, Query.since),
        until=parameter(request, "until", parse_time, Query.until),
        newest_first=parameter(request, "order", _one_of("oldest", "newest"), "") == "newest",
    )
    ledger, limit = request.app[RUNTIME].ledger, parameter(request, "limit", page_size, 100)
    reader = parameter(request, "cursor", lambda c: Reader(ledger, query, c), Reader(ledger, query))
    entries = []
    with using_the_ledger():
        async with aclosing(reader.entries(_MOST_SCANNED)) as found:
            async for entry in found:
                entries.append(entry)
                if len(entries) == limit:
                    break
    return reply({"entries": entries, "next": None if reader.exhausted else reader.cursor})


@routes.get("/api/v1/summary")
async def _summary(request: web.Request) -> web.Response:
    accept_only(request, "store", "since")
    runtime, since = request.app[RUNTIME], parameter(request, "since", parse_time, parse_time("1h"))
    if since > (now := math.ceil(time.time() * 1000)):
        raise problem(web.HTTPBadRequest, "`since` must be in the past.")
    auth = runtime.config.settings.auth
    principals = [token.principal for token in auth.tokens] if auth else []
    writing = {name: store.meters.writing_tools for name, store in runtime.stores.items()}
    question = Question(request.query.get("store") or None, since, now, principals, writing)
    try:
        with using_the_ledger():
            body = await request.app[COUNTING].summary(question)
    except CountingFailed:
        message = "The process that counts the journal ended; see the gateway's log, and ask again."
        raise problem(web.HTTPServiceUnavailable, message) from None
    return web.Response(body=body, content_type="application/json")


@routes.get("/api/v1/turned-away")
async def _turned_away(request: web.Request) -> web.Response:
    accept_only(request, "since")
    since = parameter(request, "since", parse_time, 0)
    callers = [
        caller._asdict()
        | {
            "requests": attempts.count,
            "first": timestamp(attempts.first * 1000),
            "last": timestamp(attempts.last * 1000),
        }
        for caller, attempts in request.app[RUNTIME].metrics.turned_away.latest_first()
        if attempts.last * 1000 >= since
    ]
    return reply({"callers": callers})
