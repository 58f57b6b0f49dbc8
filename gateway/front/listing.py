"""`server/discover` and the lists: the stores' own, merged, as far as this caller may use them."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from gateway.front.router import Router
from gateway.policy.access import Principal
from gateway.policy.tools.tool import INSTRUCTIONS
from gateway.stores.store import Store
from gateway.upstream.channel import UpstreamError
from gateway.upstream.connection import IDENTITY
from gateway.wire import messages as mcp
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json, member, without
from gateway.wire.messages import RpcError
from gateway.wire.tools import well_formed

_PAGE = 1000
_LONGEST_TTL = 60_000  # ms; a reload can change what a caller may see


def store_error(store: Store, error: Exception, code: int = mcp.UNAVAILABLE) -> RpcError:
    if isinstance(error, RpcError):
        return error
    advice = "" if isinstance(error, UpstreamError) and error.lasting else " Try again later."
    if code == mcp.UNANSWERED:
        advice = " It may have acted on the request."
    return RpcError(code, f"The store {store.name} {error}.{advice}")


async def discover(router: Router, private: bool) -> Json:
    stores = router.usable
    found = await asyncio.gather(*(_discovery(router, store) for store in stores))
    merged: Json = {"capabilities": {}}
    notes = []
    for store, discovery in zip(stores, found, strict=True):
        if store.pack:  # Its writes never become tasks.
            capabilities = without(member(discovery, "capabilities"), "tasks")
            if extensions := member(capabilities, "extensions"):
                capabilities["extensions"] = without(extensions, mcp.TASKS)
            discovery = {**discovery, "capabilities": capabilities}
        merged = _merge(merged, without(discovery, "instructions"))
        if isinstance(note := discovery.get("instructions"), str) and note:
            notes.append(note if len(stores) == 1 else f"Store {store.name}: {note}")
    if any(store.explicit for store in stores):
        notes.append(INSTRUCTIONS)
    # A store that is down may be back before the client asks again.
    if not found or not all(found):
        merged["capabilities"].setdefault("tools", {})
    meta = member(merged, "_meta")
    if len(stores) != 1 or not {"name", "version"} <= member(meta, mcp.SERVER_INFO).keys():
        meta = {**meta, mcp.SERVER_INFO: IDENTITY}
    merged |= {"resultType": "complete", "supportedVersions": list(mcp.VERSIONS), "_meta": meta}
    merged |= {"instructions": "\n\n".join(notes)} if notes else {}
    ttl = min((each.get("ttlMs", 0) for each in found), default=0, key=_milliseconds)
    public = not private and all(each.get("cacheScope") != "private" for each in found)
    return merged | _hints(ttl, public)


async def _discovery(router: Router, store: Store) -> Json:
    if not (store.asleep and store.upstream.discovery):
        with suppress(UpstreamError):
            async with store.in_use():
                await store.upstream.connection(router.patience(store))
    return store.upstream.discovery


def _merge(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merge(first.get(key), value) for key, value in second.items()}
    return first if first or isinstance(first, dict) else second


def _milliseconds(ttl: Any) -> int:
    return int(max(0, min(ttl, _LONGEST_TTL))) if isinstance(ttl, (int, float)) else 0


def _hints(ttl: Any, public: bool) -> Json:
    return {"ttlMs": _milliseconds(ttl), "cacheScope": "public" if public else "private"}


async def merged_list(
    router: Router, principal: Principal, method: str, cursor: Any, private: bool
) -> Json:
    kind, field, identity = mcp.LISTS[method]
    stores = router.usable
    if kind != "tools":
        stores = [store for store in stores if store.admits(principal, "read")]
    failures = await router.refresh([method], router.usable)
    listings = {s: known for s in stores if (known := s.upstream.catalogue.known.get(method))}
    if stores and not listings:
        raise store_error(stores[0], failures.get(stores[0], UpstreamError("gave no list")))

    entries = []
    rest: Json = {}
    ttl = 0.0 if failures else float(_LONGEST_TTL)
    for store, listing in listings.items():
        own = _tools(store, principal) if kind == "tools" else listing.entries
        for name, entry in own.items():
            name = router.prefix(store, method) + name
            if router.owner(method, name) is store:
                entry = well_formed(entry) if kind == "tools" else entry
                entries.append({**entry, identity: name})
        rest = listing.rest | rest
        private |= listing.rest.get("cacheScope") == "private"
        volatile = kind == "resources" and store.pack
        ttl = 0 if volatile else min(ttl, (listing.expires - time.monotonic()) * 1000)
    everything = sum(len(each.entries) for each in listings.values())
    filtered = len(stores) != len(router.stores) or len(entries) != everything
    page = _page(entries, identity, cursor)
    hints = _hints(ttl, not (private or filtered))
    return rest | {"resultType": "complete", field: page.pop("entries"), **page, **hints}


def _tools(store: Store, principal: Principal) -> dict[str, Json]:
    policy, offered = store.policy, store.toolbox.offered.items()
    if policy:
        # A client signs in with the least scope, and asks for more only if it tries such a tool.
        wider = store.access.step_ups(principal).values() if principal.delegated else ()
        callers = (principal, *wider)
        return {
            name: tool.offered if policy.may_read(principal) else tool.offered_without_result
            for name, tool in offered
            if any(policy.may_call(caller, tool) for caller in callers)
        }
    admin = store.access.holds(principal, "admin")
    return {name: tool.offered for name, tool in offered} if admin else {}


def _page(entries: list[Json], identity: str, cursor: Any) -> Json:
    """A cursor names the entry that it follows, so it means the same on every replica."""
    start = 0
    if cursor is not None:
        places = (i + 1 for i, entry in enumerate(entries) if digest(entry[identity]) == cursor)
        if not (start := next(places, 0)):
            raise RpcError(mcp.INVALID_PARAMS, "The cursor is not valid; list again without one.")
    page: Json = {"entries": entries[start : start + _PAGE]}
    if start + _PAGE < len(entries):
        page["nextCursor"] = digest(page["entries"][-1][identity])
    return page
