"""Sends a held write down the write path, at most once, and tells its author what came of it.

The hold is removed from the ledger just before Begin, and only one approval can remove it. A
gateway that is killed after that has sent the write once, or not at all.
"""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from gateway.coherence import refusals, tools
from gateway.coherence.oversight.holds import Body
from gateway.ledger.base import LedgerDown
from gateway.ledger.rows import Hold
from gateway.operations.history.present import served
from gateway.operations.review import queue
from gateway.operations.review.held_call import planned
from gateway.policy.outcome import Event, Outcome
from gateway.policy.report import Refusal, Report, quoted
from gateway.stores import notices
from gateway.stores.runtime import Runtime
from gateway.stores.store import Store
from gateway.wire.jsontext import Json
from gateway.wire.messages import result_text

_QUOTED = 500  # characters of the server's refusal
_NO_LIMIT = 2**31
# With these, nothing was sent and a later approval may succeed, so the write stays held.
_FOR_NOW = (Outcome.BUSY, Outcome.UNAVAILABLE, Outcome.FORBIDDEN)
_INTERRUPTED = (
    "was approved, but the gateway was interrupted, so it may or may not have been written. "
    "Read the items before you go on."
)


async def approve(runtime: Runtime, operator: str, hold_id: str) -> Json:
    """Return the outcome, and whether the write is still held. Raises Failure."""
    # An operator who hangs up does not keep the author from hearing the verdict.
    approving = _Approval(runtime, operator, await queue.find(runtime, hold_id)).run()
    return await asyncio.shield(runtime.commons.writes.start(approving))


class _Approval:
    def __init__(self, runtime: Runtime, operator: str, hold: Hold) -> None:
        self._runtime, self._operator, self._hold = runtime, operator, hold
        self._claimed = False
        self._grace = 0  # seconds in which the write ends, once it is claimed

    async def run(self) -> Json:
        hold = self._hold
        if self._operator.casefold() == hold.principal.casefold():
            message = f"{quoted(hold.principal)} made this write, so another must approve it."
            return self._answer(Report(Outcome.FORBIDDEN, message), held=True)
        async with served(self._runtime, hold.store) as store:
            self._grace = self._runtime.grace(store)
            report, held = await self._attempt(store)
        if held and self._claimed:
            await self._put_back(store)
        elif held:
            await queue.find(self._runtime, hold.id)  # Another approval may have been first.
        else:
            await self._tell(store, report)
        return self._answer(report, held)

    async def _attempt(self, store: Store) -> tuple[Report, bool]:
        """Return the report, and whether the write is to stay held."""
        auth, call = self._runtime.config.settings.auth, None
        try:
            policy, call, plan = await planned(store, auth, self._hold, self._operator, self._claim)
            answer = await tools.attempt(store, policy, call, plan)
        except Refusal as refusal:
            # Before it is sent, a write fails only if its items cannot be read.
            if refusal.report.outcome in (*_FOR_NOW, Outcome.FAILED):
                return refusal.report, True
            await self._conclude()
            store.meters.count(self._hold.head["tool"], report := refusal.report)
            if call:  # This leaves in the refusal only what the author may hear.
                keys = Body(**self._hold.body or {}).keys
                await refusals.record_refusal(store, call, call.params["name"], refusal, keys)
            return replace(report, entry=refusal.report.entry), False
        report, result = answer.report, answer.result
        if report.outcome in _FOR_NOW:
            return report, True
        await self._conclude()
        if result and result.get("isError"):
            report.message = f"The store refused: {result_text(result)[:_QUOTED]}"
        return report, False

    async def _claim(self) -> None:
        """The notice that is posted here is replaced by the outcome's before it falls due."""
        told = queue.verdict(self._hold, _INTERRUPTED, self._grace)
        if not await queue.end(self._runtime, self._hold, Event.APPROVED, self._operator, [told]):
            raise Refusal(Report(Outcome.BUSY))
        self._claimed = True

    async def _conclude(self) -> None:
        """End the hold of a write that ended before it came to Begin. Raises NotFound."""
        if not self._claimed:
            try:
                await self._claim()
            except Refusal:
                raise queue.gone(self._hold.id) from None

    async def _put_back(self, store: Store) -> None:
        hold = self._hold
        await store.ledger.hold(hold, _NO_LIMIT, None)
        to = notices.address(hold.principal, hold.head["agent"])
        await store.ledger.post(store.name, [notices.withdrawal(to, hold.id)])

    async def _tell(self, store: Store, report: Report) -> None:
        with suppress(LedgerDown):  # The notice of the claim is true as well, and stands.
            await store.ledger.post(store.name, [queue.verdict(self._hold, _what_came_of(report))])

    def _answer(self, report: Report, held: bool) -> Json:
        return {
            "id": self._hold.id,
            "outcome": report.outcome,
            "reason": report.reason,
            "merged": bool(report.merged),
            "entry": report.entry,
            "message": for_reviewer(report),
            "tookEffect": report.outcome.succeeded,
            "held": held,
        }


def for_reviewer(report: Report) -> str:
    """A report's own message may tell its author what to do, which a reviewer cannot."""
    if report.merged:
        return "It is merged with what others have changed since it was held."
    if report.outcome not in (Outcome.CONFLICT, Outcome.PRECONDITION_REQUIRED) or not report.items:
        return report.message
    first, more = report.items[0], len(report.items) - 1
    who = f", last by {quoted(first['lastWriter'])}" if "lastWriter" in first else ""
    others = f", and so did {more} more" if more else ""
    return f"{quoted(first['key'])} changed after the write was held{who}{others}."


def _what_came_of(report: Report) -> str:
    """With no content, and no key but its own, since the author may have no right to read."""
    outcome = report.outcome
    if outcome in (Outcome.APPLIED, Outcome.UNCHANGED):
        beside = ", beside what others had changed meanwhile" if report.merged else ""
        return f"was approved and is written{beside}. Read the items before you change them again."
    if outcome in (Outcome.CONFLICT, Outcome.PRECONDITION_REQUIRED):
        return (
            "was approved, but the items had changed meanwhile, so nothing was written. "
            "Read them again, and make your change anew if it is still right."
        )
    if outcome.may_have_written:
        return f"was approved and sent, and ended as {outcome}. Read the items before you go on."
    return f"was approved, but ended as {outcome}, and nothing was written."
