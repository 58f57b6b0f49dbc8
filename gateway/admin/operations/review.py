"""Lists, shows, approves and rejects held writes."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from pydantic import Field

from gateway.admin.operations.operation import Lines, Operation, Operator
from gateway.failure import Failure
from gateway.model import Model
from gateway.operations.review import queue
from gateway.operations.review.approval import approve
from gateway.operations.review.preview import preview
from gateway.stores import notices
from gateway.stores.runtime import Runtime
from gateway.telemetry.logs import redacted
from gateway.wire.jsontext import Json


class _One(Model):
    id: str


class _Several(Model):
    ids: Annotated[list[str], Field(min_length=1, max_length=1000)]


class _Rejection(_Several):
    reason: Annotated[str, Field(max_length=1000)] | None = None


async def _list(runtime: Runtime, operator: Operator, nothing: Model) -> Lines:
    yield {"holds": [*map(queue.described, await queue.waiting(runtime))]}


async def _show(runtime: Runtime, operator: Operator, asked: _One) -> Lines:
    yield await preview(runtime, asked.id)


async def _approve(runtime: Runtime, operator: Operator, asked: _Several) -> Lines:
    yield await _each(asked.ids, lambda hold_id: approve(runtime, operator.name, hold_id))


async def _reject(runtime: Runtime, operator: Operator, asked: _Rejection) -> Lines:
    async def reject(hold_id: str) -> Json:
        await queue.reject(runtime, operator.name, hold_id, asked.reason)
        return {"id": hold_id, "outcome": "rejected"}

    yield await _each(asked.ids, reject)


async def _each(ids: list[str], act: Callable[[str], Awaitable[Json]]) -> Json:
    """One that cannot be acted on has a null `outcome`, and does not stop the others."""
    results = []
    for hold_id in dict.fromkeys(ids):
        try:
            results.append(await act(hold_id))
        except Failure as error:
            results.append({"id": hold_id, "outcome": None, "message": redacted(str(error))})
    await notices.until_seen()
    return {"results": results}


OPERATIONS = [
    Operation("review/list", Model, _list, ()),
    Operation("review/show", _One, _show, ("content",)),
    Operation("review/approve", _Several, _approve, ("operate", "content")),
    Operation("review/reject", _Rejection, _reject, ("operate",)),
]
