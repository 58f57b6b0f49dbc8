"""Sends a group's calls: combined where the pack says how, and otherwise in turn.

Each member's calls go in order, for as long as each is acknowledged. No call is sent twice, except
that one which the server refused in company, and which changed nothing, is sent again alone.
"""

import asyncio
import logging
import time
from collections.abc import Sequence

from msgspec.structs import replace

from gateway.cel.expression import ExpressionError
from gateway.coherence.write.group import MOST_BYTES, Group
from gateway.coherence.write.lease import Lease, Phase
from gateway.coherence.write.member import Accepted, not_sent
from gateway.coherence.write.progress import Sent
from gateway.coherence.write.readback import look_again
from gateway.policy import verdict
from gateway.policy.outcome import Outcome
from gateway.policy.plan import ToolCall
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Snapshot
from gateway.upstream.connection import Outgoing
from gateway.upstream.delivery import STOPPED_WAITING, Delivery, Fate
from gateway.wire import headers
from gateway.wire import messages as mcp
from gateway.wire.jsontext import dumps

log = logging.getLogger(__name__)

_STALLED = "was not called, as the gateway stalled"
_CHANGED = "no longer holds what the gateway had checked, so it was not called"
_ANSWERED = Delivery(Fate.ANSWERED)


async def send(group: Group, lease: Lease) -> None:
    """Leaves what became of each write in its `sent`. Returns once none can land any more."""
    with group.trace.step("write"):
        in_doubt = await _Sender(group, lease).run()
    if in_doubt:
        await lease.outlast()


class _Sender:
    def __init__(self, group: Group, lease: Lease) -> None:
        self._group, self._store, self._lease = group, group.store, lease
        self._next = dict.fromkeys(lease.begun, 0)  # the index of each one's next call
        self._look_alikes = _look_alikes(lease.begun) if len(lease.begun) > 1 else set()
        self._alone = set(self._look_alikes)
        self._unread: list[Accepted] = []  # those that are over, and not yet read back
        self._in_doubt = False

    async def run(self) -> bool:
        """Returns whether a call may yet land."""
        lease, calls = self._lease, 0
        # A write that started later would have too little time, and put all the others in doubt.
        last_start = lease.send_by - self._store.timeouts.write / 2
        while self._next and lease.phase is Phase.BEGUN:
            first = next(iter(self._next))
            if calls and not self._next[first] and time.monotonic() > last_start:
                del self._next[first]
            elif len(company := self._company(first)) > 1:
                await self._together(company)
            else:
                await self._by_itself(first)
            calls += 1
        return self._in_doubt

    def _call(self, accepted: Accepted) -> ToolCall:
        return accepted.send.calls[self._next[accepted]]

    def _company(self, first: Accepted) -> list[Accepted]:
        """Those whose next call can be joined to that of the first."""
        ours = self._call(first)
        tool, rule, arguments = ours.tool, ours.rule, ours.arguments
        if len(self._next) == 1 or not rule.combine or not self._may_combine(first):
            return [first]
        company, size = [], 0
        for each in self._next:
            call = self._call(each)
            same = call.tool == tool and call.rule is rule
            if same and self._may_combine(each) and rule.combine.fits(arguments, call.arguments):
                if (size := size + len(dumps(call.arguments))) > MOST_BYTES:
                    break
                company.append(each)
        return company

    def _may_combine(self, accepted: Accepted) -> bool:
        write = accepted.member.write
        return (
            write.policy.terms.enforced  # Observe mode sends each call as it came.
            and accepted not in self._alone
            and self._call(accepted).tool not in self._group.queue.unsplittable
            and write.call.params.keys().isdisjoint(("requestState", "inputResponses"))
        )

    async def _by_itself(self, accepted: Accepted) -> None:
        if accepted in self._look_alikes and not self._next[accepted]:
            # An earlier write that changed nothing must not be judged by what this one leaves.
            earlier, self._unread = self._unread, []
            now, *found = await look_again(self._group, [accepted, *earlier])
            for each, left in zip(earlier, found, strict=True):
                each.left = left
            if now is None or verdict.changed(accepted.send.before, now):
                self._record(accepted, not_sent(_CHANGED))
                return
        self._record(accepted, await self._deliver([accepted], self._call(accepted)))

    async def _together(self, company: list[Accepted]) -> None:
        calls, store = [self._call(each) for each in company], self._store
        tool, rule = calls[0].tool, calls[0].rule
        assert rule.combine
        given = [call.arguments for call in calls]
        joined = ToolCall(tool, rule, rule.combine.join(given))
        known = store.toolbox.sound.get(tool)
        before: Sequence[Snapshot | None] = [each.send.before for each in company]
        if any(self._next[each] for each in company):  # Their earlier calls have changed things.
            before = await look_again(self._group, company)
        if not known or known.schema.problem(joined.arguments) or None in before:
            self._alone.update(company)
            return

        sent = await self._deliver(company, joined)
        if sent.acknowledged:
            if not (shares := rule.combine.split(given, sent.result or {})):
                self._group.queue.unsplittable.add(tool)
                log.warning(
                    "store %s: a reply of %s is not as its `combine` says, so its calls are sent "
                    "one by one; correct the pack",
                    *(store.name, tool),
                )
            for index, each in enumerate(company):
                self._record(
                    each, Sent(_ANSWERED, shares[index] if shares else None, combined=True)
                )
        elif await self._changed_nothing(company, sent, before):
            self._alone.update(company)
            for each in company:
                each.tried = self._next[each] > 0
        else:
            if sent.delivery.fate is Fate.ANSWERED:  # Its words may be about any of them.
                sent = Sent(_ANSWERED, refusal=Outcome.FAILED, combined=True)
            for each in company:
                self._record(each, sent)

    async def _changed_nothing(
        self, company: list[Accepted], sent: Sent, before: Sequence[Snapshot | None]
    ) -> bool:
        if self._lease.phase is not Phase.BEGUN or sent.delivery.fate is not Fate.ANSWERED:
            return self._lease.phase is Phase.BEGUN and sent.delivery.fate is Fate.NOT_SENT
        pairs = zip(before, await look_again(self._group, company), strict=True)
        return all(old and new and not verdict.changed(old, new) for old, new in pairs)

    def _record(self, accepted: Accepted, sent: Sent) -> None:
        earlier = self._next[accepted]
        if sent.acknowledged and earlier + 1 < len(accepted.send.calls):
            self._next[accepted] += 1
            accepted.sent = not_sent(_STALLED, earlier + 1)
        else:
            del self._next[accepted]
            accepted.tried = bool(earlier) or sent.delivery.fate is not Fate.NOT_SENT
            accepted.sent = replace(sent, earlier=earlier) if earlier else sent
            if accepted.tried:
                self._unread.append(accepted)

    async def _deliver(self, company: list[Accepted], call: ToolCall) -> Sent:
        """After `timeouts.write` the group is in doubt, but the answer is awaited for longer."""
        store, lease, write = self._store, self._lease, company[0].member.write
        if (left := lease.send_by - time.monotonic()) <= 0:
            return not_sent(_STALLED)
        own = call.tool == write.plan.tool.name
        if not (tool := write.plan.tool if own else store.toolbox.sound.get(call.tool)):
            problem = f"has no usable tool {call.tool}"
            return Sent(Delivery(Fate.NOT_SENT, problem=problem, lasting=True))
        mirrored = headers.mirrored(tool.mirrors, call.arguments)
        if len(company) == 1:
            request = write.call.guarded(call.arguments, mirrored)
        else:
            params = {"arguments": call.arguments}
            request = Outgoing("tools/call", params, self._group.trace, headers=mirrored)
        request.params["name"] = call.tool
        request.send_by, request.child = lease.send_by, lease.child  # checked as the bytes leave

        for each in company:
            each.tried = True
        late = f"did not answer within {store.timeouts.write:g} s"
        timer = asyncio.get_running_loop().call_later(left, lease.doubt, late)
        self._group.trace.begin_call()
        try:
            delivery = await store.upstream.deliver(request, left + store.timeouts.settle)
        finally:
            self._group.trace.end_call()
            timer.cancel()
        sent = _judge(write.policy, call, delivery)
        if sent.delivery.fate is Fate.IN_DOUBT:
            self._in_doubt = True
            lease.doubt(sent.delivery.problem)
        return sent


def _look_alikes(begun: list[Accepted]) -> set[Accepted]:
    """Those that may name an earlier member's item by another key, and are looked up again.

    A link, or a disk that ignores case, gives one item several keys that the gateway cannot always
    tell apart. Such keys find the same content, or are all absent. A lookup with `records` matches
    keys exactly. One with `key` takes names such as titles, which any write may lead elsewhere.
    """
    seen: set[bytes] = set()
    alike = set()
    for each in begun:
        contents = {
            dumps(None if item.address.lookup.key else item.content, sort=True)
            for item in each.send.before.items()
            if item.address and not item.address.lookup.records
        }
        if not seen.isdisjoint(contents):
            alike.add(each)
        seen |= contents
    return alike


def _judge(policy: Policy, call: ToolCall, delivery: Delivery) -> Sent:
    result = delivery.result
    if error := delivery.error:
        result = mcp.error_result(f"Error {error.code}: {error}")
    if result is None or not mcp.is_complete(result):
        return Sent(delivery, result)
    if verdict.stopped_waiting(policy, call, result):
        return Sent(Delivery(Fate.IN_DOUBT, problem=STOPPED_WAITING))
    try:
        return Sent(delivery, result, verdict.refusal(policy, call, result))
    except ExpressionError as unreadable:
        return Sent(delivery, result, unreadable=unreadable)
