"""The writes that wait for review: how they are listed and counted, and how one ends."""

import re
from collections.abc import Sequence

from gateway.coherence.oversight.holds import Head
from gateway.config.private import family
from gateway.ledger.base import Closing, new_id, now_ms
from gateway.ledger.journal import timestamp
from gateway.ledger.rows import Entry, Hold, Notice
from gateway.operations.history.past import NotFound
from gateway.policy.outcome import Event
from gateway.policy.report import quoted
from gateway.stores import notices
from gateway.stores.runtime import Runtime
from gateway.wire.jsontext import Json

_NAMED = 5  # keys in a notice


def gone(hold_id: str) -> NotFound:
    return NotFound(
        f"no write is held as {quoted(hold_id[:64])}; it may have been approved or rejected, or "
        "have expired. `review list` shows those that wait"
    )


async def waiting(runtime: Runtime) -> list[Hold]:
    """Return the holds of all stores, oldest first, without their calls."""
    return [hold for hold in await runtime.ledger.holds() if hold.expires > now_ms()]


async def find(runtime: Runtime, hold_id: str) -> Hold:
    """Return the hold with its call. Raises NotFound."""
    hold = await runtime.ledger.held(hold_id) if re.fullmatch(r"[0-9a-f]{24}", hold_id) else None
    if not hold or hold.expires <= now_ms():
        raise gone(hold_id)
    return hold


def described(hold: Hold) -> Json:
    """The hold as the admin API lists it. There is no content in that."""
    head = Head(**hold.head)
    return {
        "id": hold.id,
        "store": hold.store,
        "principal": hold.principal,
        "agent": head.agent or None,
        "tool": head.tool,
        "time": timestamp(hold.at),
        "expires": timestamp(hold.expires),
        "rule": head.rule,
        "count": head.items,
        "keys": head.keys,
    }


def verdict(hold: Hold, what: str, delay: float = 0) -> Notice:
    """The notice for the hold's author. `what` completes "Your held write ..."."""
    head = Head(**hold.head)
    keys = head.spelled[:_NAMED]
    named = ", ".join([*map(quoted, keys), *["and more"] * (len(head.spelled) > _NAMED)])
    text = f"Your held write {hold.id} ({head.tool}{named and ' on '}{named}) {what}"
    to = notices.address(hold.principal, head.agent)
    return notices.notice(to, hold.id, text, [*dict.fromkeys([*keys, *head.keys])], delay)


async def end(
    runtime: Runtime, hold: Hold, event: Event, operator: str | None, told: Sequence[Notice]
) -> bool:
    """Remove the hold, journal why, and post the notices, in one step. False if it was gone."""
    entry = Entry(
        *(new_id(), hold.store, operator, None, event, hold.head["keys"]),
        subject=hold.principal,
        hold=hold.id,
    )
    ended = await runtime.ledger.end_hold(hold.store, hold.id, Closing(entry, "actions"), told)
    if ended:
        runtime.metrics.actions.labels(event).inc()
    return ended


async def reject(runtime: Runtime, operator: str, hold_id: str, reason: str | None) -> None:
    """Raises NotFound."""
    hold = await find(runtime, hold_id)
    why = f" The reviewer said: {quoted(reason)}." if reason else ""
    told = verdict(hold, f"was rejected, and nothing was written.{why} Do not repeat it.")
    if not await end(runtime, hold, Event.REJECTED, operator, [told]):
        raise gone(hold_id)


async def tell_forgotten(runtime: Runtime, holds: Sequence[Hold]) -> None:
    """Tell the authors of holds that `forget` has removed. No key is named, as it may be why."""
    for hold in holds:
        unnamed = hold._replace(head=hold.head | {"spelled": [], "keys": []})
        told = verdict(unnamed, "was erased by an operator, and nothing was written.")
        await runtime.ledger.post(hold.store, [told])


async def tend(runtime: Runtime) -> None:
    """End the holds whose time is up, and set the metrics of the others."""
    now, holds, metrics = now_ms(), await runtime.ledger.holds(), runtime.metrics
    for name, store in runtime.stores.items():
        ages = [now - h.at for h in holds if family(h.store) == name and h.expires > now]
        metrics.held.labels(name).set(len(ages))
        metrics.oldest_hold.labels(name).set(max(ages, default=0) / 1000)
        for rule in range(len(store.settings.review)):
            store.meters.holds(rule)  # The series starts at zero.
    for hold in holds:
        if hold.expires <= now and family(hold.store) in runtime.stores:
            what = "expired before anyone reviewed it, and nothing was written."
            await end(runtime, hold, Event.EXPIRED, None, [verdict(hold, what)])
