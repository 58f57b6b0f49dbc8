"""Asks a server what its items hold, by the calls that its pack names."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from gateway.cel.expression import ExpressionError, Scope
from gateway.packs.lookup import Address, Listing, Lookup, Takes
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report, quoted
from gateway.policy.revision import measured
from gateway.policy.snapshot import Item, Presence, Snapshot
from gateway.stores import item_file
from gateway.stores.store import Store
from gateway.tasks import off_loop
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import NotSent, UpstreamError
from gateway.upstream.connection import Outgoing
from gateway.wire import headers
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError, error_result, is_complete

_AT_ONCE = 8
_QUOTED = 1000  # characters of the backend's message

T = TypeVar("T")


async def look_up(
    store: Store, addresses: Mapping[str, Address], trace: Trace, takes: Takes | None = None
) -> Snapshot:
    """What each address holds, and what goes with them. Raises Refusal unless all is known."""
    return (await _together(store, [addresses], trace, takes))[0]


async def look_up_each(
    store: Store, writes: Sequence[Mapping[str, Address]], trace: Trace, takes: Takes | None = None
) -> list[Snapshot | Refusal]:
    """As `look_up`, for several writes that have no key in common, in as few calls as may be.

    One write's item can make a shared call fail, and the error may quote it. So the writes are
    halved until each that fails is alone, and no refusal speaks of another write's items.
    """
    deadline = time.monotonic() + store.timeouts.read
    by_lookup: dict[int, list[int]] = {}  # Together, two lookups might list the whole store.
    for at, addresses in enumerate(writes):
        first = next(iter(addresses.values()), None)
        by_lookup.setdefault(id(first and first.lookup), []).append(at)
    answers: dict[int, Snapshot | Refusal] = {}
    asking = [*by_lookup.values()]
    while asking:
        some = asking.pop()
        try:
            found = await _together(store, [writes[at] for at in some], trace, takes)
            answers.update(zip(some, found, strict=True))
        except Refusal as refusal:
            report = refusal.report
            if len(some) == 1:
                answers[some[0]] = refusal
            elif report.outcome is Outcome.UNAVAILABLE and not report.advice:  # It is down for all.
                answers |= {at: Refusal(replace(report)) for at in some}
            elif time.monotonic() > deadline:
                answers |= {at: store.unavailable("took too long over its lookups") for at in some}
            else:
                asking += some[len(some) // 2 :], some[: len(some) // 2]
    return [answers[at] for at in range(len(writes))]


async def _together(
    store: Store, writes: Sequence[Mapping[str, Address]], trace: Trace, takes: Takes | None
) -> list[Snapshot]:
    if not (addresses := {key: address for each in writes for key, address in each.items()}):
        return [Snapshot()] * len(writes)
    search = _Search(store, trace, [*addresses])
    try:
        whole = [await search.listing(takes.lookup)] if takes and takes.lookup.whole else []
        found = await search.items(addresses)
        named = [{key: found[key] for key in each} for each in writes]
        if not takes:
            return [*map(Snapshot, named)]
        targets = [{key: address.target for key, address in each.items()} for each in writes]
        others: list[dict[str, Address]] = [{} for _ in writes]
        for scope in whole or search.results:
            for own, more in zip(
                others, await _searched(takes.taken_by, scope, targets), strict=True
            ):
                own |= {key: Address(takes.lookup, target) for key, target in more.items()}
        taken = await search.items({key: each[key] for each in others for key in each})
        return [
            Snapshot(items, {key: taken[key] for key in own if taken[key].present})
            for items, own in zip(named, others, strict=True)
        ]
    except UpstreamError as error:
        raise store.unavailable(error) from None
    except ExpressionError as error:
        store.log_failure(error)
        raise search.failure(f"{error}; tell the gateway's operator.") from None


def present(store: Store, key: str, address: Address, content: Any) -> Item:
    """The item that holds this content, with its revision."""
    revision, size = measured(store.name, key, content)
    return Item(key, Presence.PRESENT, revision, address, content, size)


class _Search:
    """The calls of one `look_up`. The whole store is listed at most once."""

    def __init__(self, store: Store, trace: Trace, keys: list[str]) -> None:
        self._store, self._trace, self._keys = store, trace, keys
        self._listings: dict[tuple[Listing, ...], Scope] = {}
        self._damaged = False  # a way of listing the store has failed
        self.results: list[Scope] = []  # those in which an item was found

    async def items(self, addresses: Mapping[str, Address]) -> dict[str, Item]:
        batches: dict[tuple[int, str], tuple[Lookup, dict[str, Json]]] = {}
        singles = {}
        for key, address in addresses.items():
            if (lookup := address.lookup).records:
                batch = id(lookup), str(address.target.get(lookup.per)) if lookup.per else ""
                batches.setdefault(batch, (lookup, {}))[1][key] = address.target
            elif len(addresses) == 1:
                return {key: await self._one(address)}
            else:
                singles[key] = address
        found = await self._each(singles)
        if not batches:
            return found
        wholes = [lookup.whole for lookup, _ in batches.values()]
        for lookup, targets in batches.values():
            if lookup.whole and wholes.count(lookup.whole) > 1:  # One call does for them all.
                await self.listing(lookup)
            contents, shown = await self._many(lookup, targets)
            for key, target in targets.items():
                if key in contents:
                    item = present(self._store, target["key"], addresses[key], contents[key])
                    found[key] = item if key in shown else replace(item, hidden=True)
                else:
                    found[key] = Item(target["key"], Presence.ABSENT, address=addresses[key])
        return {key: found[key] for key in addresses}

    async def _each(self, addresses: Mapping[str, Address]) -> dict[str, Item]:
        keys, items = list(addresses), {}
        for start in range(0, len(keys), _AT_ONCE):
            some = keys[start : start + _AT_ONCE]
            reads = (self._one(addresses[key]) for key in some)
            for key, found in zip(
                some, await asyncio.gather(*reads, return_exceptions=True), strict=True
            ):
                if isinstance(found, BaseException):
                    raise found
                items[key] = found
        return items

    async def _one(self, address: Address) -> Item:
        lookup, target = address.lookup, address.target
        assert lookup.absent and lookup.content
        key = target["key"]
        given = {"vars": self._store.settings.vars, "key": key, "target": target}
        scope = await self._ask(lookup, given)
        # The paths of a server at a URL are those of another machine.
        if lookup.file and self._store.settings.command:
            ask = partial(self._ask, lookup, given)
            try:
                scope = await item_file.caught_up(self._store, lookup, scope, ask, self._call)
            except item_file.Lagging as why:
                raise self.failure(str(why), key) from None
        try:
            if lookup.absent(scope):
                return Item(key, Presence.ABSENT, address=address)
        except ExpressionError:
            if not scope.value("error"):  # An error often lacks the fields that `absent` reads.
                raise
        if scope.value("error"):
            raise self.failure(_cause(lookup, scope), key)
        self.results.append(scope)
        canonical = lookup.key(scope) if lookup.key else key
        if lookup.keeps:
            address = Address(lookup, target | lookup.keeps(scope))
        return present(self._store, canonical, address, lookup.content(scope))

    async def _ask(self, lookup: Lookup, given: Json) -> Scope:
        return Scope(await self._call(lookup.tool, lookup.arguments(Scope(**given))), **given)

    async def _many(self, lookup: Lookup, targets: Mapping[str, Json]) -> tuple[Json, Json]:
        """The content of each target that is present; and of those that a caller could read."""
        named, found = lookup.named(targets), {}
        if not (listed := tuple(lookup.whole) in self._listings):
            scope = await self._ask(lookup, {"vars": self._store.settings.vars, "named": named})
            if lookup.absent and lookup.absent(scope):
                return {}, {}
            if not scope.value("error"):
                self.results.append(scope)
                found = await _searched(lookup.pick, scope, targets)
                if len(found) == len(targets) or not lookup.complete or lookup.complete(scope):
                    return found, found
            elif not lookup.whole:
                raise self.failure(_cause(lookup, scope))
        scope = await self.listing(lookup)
        contents = await _searched(lookup.pick, scope.plus(named=named), targets)
        return contents, contents if listed and not self._damaged else found

    async def listing(self, lookup: Lookup) -> Scope:
        ways, errors = tuple(lookup.whole), []
        if ways in self._listings:
            return self._listings[ways]
        for way in ways:
            if way.tool:
                result = await self._call(way.tool, {})
            else:
                result = await self._request("resources/read", {"uri": way.resource}, {})
                result = {"content": result.get("contents")} | result
            scope = Scope(result, vars=self._store.settings.vars)
            if not scope.value("error"):
                self._listings[ways] = scope
                return scope
            errors.append(scope)
            self._damaged = True
        raise self.failure(_cause(lookup, errors[0]))

    def _call(self, name: str, arguments: Json) -> Awaitable[Json]:
        if not (tool := self._store.toolbox.sound.get(name)):
            raise NotSent(
                f"has no usable tool {name}, with which its pack reads an item before a write; "
                "the gateway's operator can see why with `coherence-gateway check --connect`",
                lasting=True,
            )
        params = {"name": name, "arguments": arguments}
        mirrored = headers.mirrored(tool.mirrors, arguments)
        return self._request("tools/call", params, mirrored)

    async def _request(self, method: str, params: Json, mirrored: Mapping[str, str]) -> Json:
        request = Outgoing(method, params, self._trace, headers=mirrored)
        try:
            result = await self._store.upstream.call(request, self._store.timeouts.read)
        except RpcError as error:
            return error_result(str(error))
        if not is_complete(result):
            raise self.failure("it asked for input instead.")
        return result

    def failure(self, cause: str, key: str | None = None) -> Refusal:
        keys = self._keys if key is None else [key]
        what = quoted(keys[0]) if len(keys) == 1 else f"its {len(keys)} items"
        message = f"Nothing was written, as {what} could not be read from the store: {cause}"
        return Refusal(Report(Outcome.FAILED, message))


def _cause(lookup: Lookup, error: Scope) -> str:
    known = (each.because for each in lookup.errors if each.when(error))
    return next(known, None) or quoted(error.value("text")[:_QUOTED])


async def _searched(work: Callable[..., T], scope: Scope, targets: object) -> T:
    return await off_loop(len(scope.value("text")), work, scope, targets)
