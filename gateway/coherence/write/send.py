"""Sends a write's calls, once each and in order, for as long as each is acknowledged."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gateway.cel.expression import ExpressionError
from gateway.coherence.write.lease import Lease
from gateway.coherence.write.request import Write
from gateway.policy import verdict
from gateway.policy.outcome import Outcome
from gateway.policy.plan import ToolCall
from gateway.upstream.delivery import STOPPED_WAITING, Delivery, Fate
from gateway.wire import headers
from gateway.wire import messages as mcp
from gateway.wire.jsontext import Json


class Sent(NamedTuple):
    delivery: Delivery  # of the last call that was tried
    result: Json | None = None  # the server's answer to it, an error included
    refusal: Outcome | None = None  # how the server refused it
    earlier: int = 0  # the calls before it, all acknowledged
    unreadable: ExpressionError | None = None  # why the answer could not be judged

    @property
    def acknowledged(self) -> bool:
        answered = self.result is not None and mcp.is_complete(self.result)
        return answered and not (self.refusal or self.unreadable)


async def send(
    write: Write, lease: Lease, calls: Sequence[ToolCall], overdue: Callable[[str], None]
) -> Sent:
    """`overdue` is called after `timeouts.write`; the answer is awaited for longer."""
    late = f"did not answer within {write.store.timeouts.write:g} s"
    left = lease.send_by - time.monotonic()
    if left <= 0:
        return Sent(Delivery(Fate.NOT_SENT, problem="was not called, as the gateway stalled"))
    timer = asyncio.get_running_loop().call_later(left, overdue, late)
    try:
        with write.call.trace.step("write"):
            for earlier, call in enumerate(calls):
                sent = _judge(write, call, await _deliver(write, lease, call), earlier)
                if not sent.acknowledged:
                    break
    finally:
        timer.cancel()
    return sent


async def _deliver(write: Write, lease: Lease, call: ToolCall) -> Delivery:
    store, own = write.store, call.tool == write.plan.tool.name
    if not (tool := write.plan.tool if own else store.toolbox.sound.get(call.tool)):
        return Delivery(Fate.NOT_SENT, problem=f"has no usable tool {call.tool}", lasting=True)
    request = write.call.guarded(call.arguments, headers.mirrored(tool.mirrors, call.arguments))
    request.params["name"] = call.tool
    request.send_by, request.child = lease.send_by, lease.child  # checked as the bytes leave
    seconds = lease.send_by + store.timeouts.settle - time.monotonic()
    return await store.upstream.deliver(request, seconds)


def _judge(write: Write, call: ToolCall, delivery: Delivery, earlier: int) -> Sent:
    result = delivery.result
    if error := delivery.error:
        result = mcp.error_result(f"Error {error.code}: {error}")
    if result is None or not mcp.is_complete(result):
        return Sent(delivery, result, earlier=earlier)
    if verdict.stopped_waiting(write.policy, call, result):
        return Sent(Delivery(Fate.IN_DOUBT, problem=STOPPED_WAITING), earlier=earlier)
    try:
        refusal = verdict.refusal(write.policy, call, result)
    except ExpressionError as unreadable:
        return Sent(delivery, result, None, earlier, unreadable)
    return Sent(delivery, result, refusal, earlier)
