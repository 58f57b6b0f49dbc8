"""Scans a store, and shows the whole of it: its items, and what has changed."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from operator import attrgetter, itemgetter
from typing import Annotated, TypeVar

from aiohttp import web
from pydantic import Field, StrictBool

from gateway.admin.api import RUNTIME, accept_only, page_size, parameter, reply
from gateway.admin.operations.operation import Lines, Operation, Operator, as_problems
from gateway.admin.rights import require
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.ledger.journal import parse_time
from gateway.model import Model
from gateway.operations.history.past import ABSENT
from gateway.operations.revert.selection import StoreName
from gateway.operations.scan.diff import net_changes, with_diffs
from gateway.operations.scan.holdings import gaps, require_history, store_at
from gateway.operations.scan.scan_now import scan_now, scan_status
from gateway.operations.scan.search import Search, matching
from gateway.stores.runtime import Runtime
from gateway.stores.scan.state import LastScan
from gateway.wire.jsontext import Json

_T = TypeVar("_T")

_PAGE = 100

routes = web.RouteTableDef()


class _Scan(Model):
    store: StoreName
    accept_loss: Annotated[StrictBool, Field(alias="acceptLoss")] = False


async def _scan(runtime: Runtime, operator: Operator, asked: _Scan) -> Lines:
    quotes = operator.sees_content
    yield await scan_now(runtime, asked.store, accept_loss=asked.accept_loss, quotes=quotes)


@routes.get("/api/v1/scans")
async def _scans(request: web.Request) -> web.Response:
    """Of private stores, those that are awake or have had a loss."""
    accept_only(request)
    runtime = request.app[RUNTIME]
    stores = (*runtime.stores.values(), *runtime.private.awake())
    names = {s.name for s in stores if s.settings.history and not s.settings.per_principal}
    with as_problems():
        every = sorted(names.union(runtime.commons.losses))
        return reply({"stores": [await scan_status(runtime.ledger, name) for name in every]})


@routes.get("/api/v1/items")
async def _items(request: web.Request) -> web.Response:
    """Keys are in the journal too, so only a search of the contents needs `content`."""
    runtime, query = request.app[RUNTIME], request.query
    with as_problems():
        store = _store(request, "at", "key", "text")
        at, text = parameter(request, "at", parse_time, None), query.get("text")
        if text:
            require(request, "content")
            wanted = Search(text, ignore_case=True)
            held, rows = await matching(runtime.config, runtime.ledger, store, wanted, at)
        else:
            held = await store_at(runtime.config, runtime.ledger, store, at)
            pairs = sorted(held.revisions.items())
            rows = [{"key": key, "revision": each} for key, each in pairs if each != ABSENT]
        page, paging = _page(request, rows, itemgetter("key"))
        return reply({"items": page, **paging, "scannedAt": held.scan.at, "gaps": held.gaps})


@routes.get("/api/v1/changes")
async def _changes(request: web.Request) -> web.Response:
    runtime = request.app[RUNTIME]
    config, ledger = runtime.config, runtime.ledger
    with as_problems():
        store = _store(request, "since", "until", "key")
        if (since := parameter(request, "since", parse_time, None)) is None:
            raise Failure("The parameter `since` is missing.")
        await require_history(config, ledger, store)
        until, scan = (
            parameter(request, "until", parse_time, None),
            await LastScan.of(ledger, store),
        )
        found = await net_changes(ledger, store, since, until)
        page, paging = _page(request, found, attrgetter("key"))
        try:
            require(request, "content")
            rows = [row async for row in with_diffs(config, ledger, store, page)]
        except (web.HTTPForbidden, web.HTTPUnauthorized):
            rows = [each.to_json() for each in page]
        counts = Counter(each.kind for each in found)
        known = {"scannedAt": scan.at, "gaps": await gaps(ledger, store, scan, since)}
        return reply({"items": rows, **paging, "counts": dict(counts), **known})


def _store(request: web.Request, *optional: str) -> str:
    accept_only(request, "store", "after", "limit", *optional)
    if "store" not in request.query:
        raise Failure("The parameter `store` is missing.")
    return canonical(request.query["store"])


def _page(request: web.Request, rows: list[_T], key: Callable[[_T], str]) -> tuple[list[_T], Json]:
    """Of the rows, which are in the order of their keys, those that the query asks for."""
    if part := request.query.get("key", "").casefold():
        rows = [row for row in rows if part in key(row).casefold()]
    start = bisect_right(rows, request.query["after"], key=key) if "after" in request.query else 0
    end = start + parameter(request, "limit", page_size, _PAGE)
    following = key(rows[end - 1]) if end < len(rows) else None
    return rows[start:end], {"total": len(rows), "next": following}


OPERATIONS = [Operation("scan", _Scan, _scan, ("operate",))]
