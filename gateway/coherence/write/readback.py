"""Finds out what each write of a group has left in the store."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from gateway.cel.expression import ExpressionError
from gateway.coherence.write.group import Group
from gateway.coherence.write.member import Accepted
from gateway.coherence.write.progress import ReadBack
from gateway.packs.lookup import Address, targets_of
from gateway.policy import verdict
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal
from gateway.policy.snapshot import Snapshot
from gateway.stores.lookup import look_up_each
from gateway.tasks import off_loop
from gateway.upstream.delivery import Fate
from gateway.wire.jsontext import Json

_RESTART_SECONDS = 3  # for a child that has exited to be started again
_UNANSWERED = (Fate.ENDED, Fate.IN_DOUBT)
_IN_COMPANY = (
    "The store refused a call that carried this write and others. Its words are not shown, as they "
    "may be about theirs. Read the items, then send what is still missing."
)


async def read_back(group: Group, begun: list[Accepted]) -> dict[Accepted, ReadBack]:
    """Only once no write can land any more.

    The lock is kept until each write shows or must have, even if no lookup is answered.
    """
    store, write = group.store, begun[0].member.write
    reads = {each: _by_the_answer(each) for each in begun}
    pending = [each for each, read in reads.items() if _may_have_changed(read)]
    started, pause = time.monotonic(), 0.01
    visible = started + write.policy.patience(write.plan.rule)  # With any, a write goes alone.
    restarted = visible
    if store.settings.command and any(each.sent.delivery.fate in _UNANSWERED for each in begun):
        restarted += _RESTART_SECONDS
    if visible > started and pending and _shows_no_sign(reads[pending[0]]):
        await asyncio.sleep(visible - started)
    with group.trace.step("read-back"):
        while pending:
            now, waiting = time.monotonic(), []
            unread = [each for each in pending if each.left is None]
            found = iter(await look_again(group, unread, [reads[each].created for each in unread]))
            for each in pending:
                after = next(found) if each.left is None else each.left
                read, whole = await _by_the_items(each, replace(reads[each], found=after))
                if not whole and now < (restarted if after is None else visible):
                    waiting.append(each)
                    continue
                reads[each] = read
                if read.outcome is Outcome.APPLIED:
                    store.meters.visible.observe(time.monotonic() - started)
            if pending := waiting:
                await asyncio.sleep(min(pause, restarted - time.monotonic()))
                pause = min(pause * 2, 0.25)
    return reads


def _may_have_changed(read: ReadBack) -> bool:
    return read.outcome.may_have_written or read.outcome is Outcome.CONFLICT


def _shows_no_sign(read: ReadBack) -> bool:
    """Whether nothing says what the write should have left, so that only time can tell."""
    return bool(read.message)


def _by_the_answer(accepted: Accepted) -> ReadBack:
    """The outcome as far as the server's answer tells it."""
    write, sent, plan = accepted.member.write, accepted.sent, accepted.send.plan
    store, steps = write.store, len(accepted.send.calls)
    problem = f"The store {store.name} {sent.delivery.problem}."
    if sent.delivery.fate in _UNANSWERED:
        return ReadBack(Outcome.UNKNOWN, message=problem)
    if not (sent.acknowledged or sent.unreadable):
        if sent.earlier:
            message = f"Only the first {sent.earlier} of its {steps} steps were made."
            return ReadBack(Outcome.PARTIAL, message=message)
        if sent.refusal:  # It may have changed some items first.
            return ReadBack(sent.refusal, message=_IN_COMPANY if sent.combined else "")
        if sent.result is None:
            return ReadBack(Outcome.UNAVAILABLE, message=problem)
        return ReadBack(Outcome.INPUT_REQUIRED)
    if sent.unreadable and sent.earlier + 1 < steps:
        store.log_failure(sent.unreadable)
        message = f"Only the first {sent.earlier + 1} of its {steps} steps were sent."
        return ReadBack(Outcome.PARTIAL, message=message)
    read = ReadBack(Outcome.UNVERIFIED, acknowledged=not sent.unreadable)
    try:
        if sent.unreadable:
            raise sent.unreadable
        if assigned := plan.rule.created:
            targets = targets_of(assigned, plan.scope(sent.result), write.policy.terms.most_keys)
            read = replace(read, created={target["key"]: target for target in targets})
    except ExpressionError as error:
        return _unchecked(accepted, read, error)
    return read


async def _by_the_items(accepted: Accepted, read: ReadBack) -> tuple[ReadBack, bool]:
    """The outcome, given what was found; and whether waiting for more to show is needless."""
    send, sent, after = accepted.send, accepted.sent, read.found
    plan, result = send.plan, sent.result or {}
    readable = bool(plan.lookup and (send.before.named or read.created))
    if sent.combined and sent.refusal:
        return await _of_a_refused_call(accepted, read), True
    if not read.acknowledged or read.message:
        return read, after is not None or not readable or bool(sent.refusal)
    try:
        if after is not None:
            size = plan.size + 2 * after.size()
            outcome, whole = await off_loop(size, verdict.read_back, send, result, after)
            return replace(read, outcome=outcome), whole
        if not readable and verdict.was_needless(plan, result):
            return replace(read, outcome=Outcome.UNCHANGED), True
    except ExpressionError as error:
        return _unchecked(accepted, read, error), False
    return read, not readable


async def _of_a_refused_call(accepted: Accepted, read: ReadBack) -> ReadBack:
    """A combined call may have been refused half-way, after this write's part of it was made."""
    send = accepted.send
    if (after := read.found) is None:
        return ReadBack(Outcome.UNKNOWN, message=_IN_COMPANY)
    if accepted.sent.earlier + 1 == len(send.calls) and (send.wanted or send.plan.rule.expect):
        with suppress(ExpressionError):
            outcome, _ = await off_loop(2 * after.size(), verdict.read_back, send, {}, after)
            if outcome is Outcome.APPLIED:
                return ReadBack(outcome, after, acknowledged=True)
    return read


def _unchecked(accepted: Accepted, read: ReadBack, error: ExpressionError) -> ReadBack:
    accepted.member.write.store.log_failure(error)
    return replace(read, message=f"In checking it, {error}; tell the gateway's operator.")


async def look_again(
    group: Group, writes: Sequence[Accepted], created: Sequence[Mapping[str, Json]] = ()
) -> list[Snapshot | None]:
    """What each write's items hold now; None where that cannot be read."""
    wanted = []
    for each, assigned in zip(writes, created or [{}] * len(writes), strict=True):
        before, lookup = each.send.before, each.send.plan.lookup
        addresses = {
            key: i.address for key, i in {**before.named, **before.taken}.items() if i.address
        }
        for key, target in assigned.items() if lookup else ():
            assert lookup
            addresses.setdefault(key, Address(lookup, target))
        wanted.append(addresses)
    found = await look_up_each(group.store, wanted, group.trace)
    return [
        None if isinstance(now, Refusal) or not now.named else _like(each.send.before, now)
        for each, now in zip(writes, found, strict=True)
    ]


def _like(before: Snapshot, found: Snapshot) -> Snapshot:
    """With the same items named, and the same taken."""
    if not before.taken:
        return found
    named = {key: item for key, item in found.named.items() if key not in before.taken}
    return Snapshot(named, {key: found.named[key] for key in before.taken})
