"""The gateway's own reads of items."""

import asyncio
from collections.abc import Mapping

from gateway.coherence.store import Store
from gateway.policy.decision import Item, Items
from gateway.policy.expression import ExpressionError, Scope
from gateway.policy.pack import Lookup
from gateway.policy.report import Refusal, Report, quoted
from gateway.policy.revision import revision
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import UpstreamError
from gateway.upstream.connection import Outgoing
from gateway.wire import headers
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError, error_result, is_complete, result_text

_AT_ONCE = 8
_QUOTED = 1000  # characters of the backend's message


def unavailable(store: Store, error: object) -> Refusal:
    return Refusal(Report("unavailable", f"The store {store.name} {error}."))


async def look_up(store: Store, lookup: Lookup, targets: Mapping[str, Json], trace: Trace) -> Items:
    """Raises Refusal unless every item is found, or found absent."""
    keys, items = list(targets), {}
    if len(keys) == 1:
        return {keys[0]: await _one(store, lookup, targets[keys[0]], trace)}
    for start in range(0, len(keys), _AT_ONCE):
        some = keys[start : start + _AT_ONCE]
        reads = (_one(store, lookup, targets[key], trace) for key in some)
        for key, found in zip(
            some, await asyncio.gather(*reads, return_exceptions=True), strict=True
        ):
            if isinstance(found, BaseException):
                raise found
            items[key] = found
    return items


async def _one(store: Store, lookup: Lookup, target: Json, trace: Trace) -> Item:
    key, tool = target["key"], store.toolbox.sound.get(lookup.tool)
    if not tool:
        raise unavailable(store, f"has no usable tool {lookup.tool}, which its pack looks up with")
    variables = {"key": key, "target": target, "vars": store.settings.vars}
    result: Json = {}
    try:
        arguments = lookup.arguments(Scope(**variables))
        params = {"name": lookup.tool, "arguments": arguments}
        mirrored = headers.mirrored(tool.mirrors, arguments)
        try:
            request = Outgoing("tools/call", params, trace, headers=mirrored)
            result = await store.upstream.call(request, store.timeouts.read)
        except RpcError as error:
            result = error_result(str(error))
        if not is_complete(result):
            raise _failed(key, "it asked for input instead.")
        scope = Scope(result, **variables)
        if lookup.absent(scope):
            return Item(key, exists=False, gone=True, revision=None)
        if not result.get("isError"):
            key, content = lookup.key(scope) if lookup.key else key, lookup.content(scope)
            return Item(key, True, False, revision(store.name, key, content), content)
    except UpstreamError as error:
        raise unavailable(store, error) from None
    except ExpressionError as error:
        if not result.get("isError"):  # An error often lacks the fields that `absent` reads.
            store.log_failure(error)
            raise _failed(key, f"{error}; tell the gateway's operator.") from None
    raise _failed(key, quoted(result_text(result)[:_QUOTED]))


def _failed(key: str, cause: str) -> Refusal:
    message = f"Nothing was written, as {quoted(key)} could not be read from the store: {cause}"
    return Refusal(Report("failed", message))
