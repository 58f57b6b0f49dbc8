"""The checks that come before any lock: rights, content rules and rate limits."""

import asyncio
import math
from contextlib import suppress
from typing import Any

from gateway.coherence.call import Call
from gateway.coherence.store import Store
from gateway.ledger.base import LedgerDown
from gateway.policy.access import Right
from gateway.policy.content import broken_rule
from gateway.policy.plan import denial
from gateway.policy.report import Refusal, Report, quoted
from gateway.policy.revision import digest


def require(store: Store, call: Call, right: Right) -> None:
    if not store.admits(call.principal, right):
        raise denial(store.name, store.access, call.principal, right)


async def check_content(store: Store, call: Call, arguments: Any) -> None:
    if not (rules := store.settings.refuse_content):
        return
    sent = [arguments]
    if answers := call.params.get("inputResponses"):  # The server may store these as well.
        sent.append(answers)
    # Always aside: a small request can hold thousands of strings, each matched by every rule.
    if rule := await asyncio.to_thread(broken_rule, rules, sent):
        message = f"The arguments match the store's content rule `{rule.name}`; leave that out."
        raise Refusal(Report("forbidden", message, reason="content"))


async def check_rate(store: Store, call: Call, *, writes: bool) -> None:
    limits, kind = store.settings.rate_limits, "writes" if writes else "reads"
    if not (rate := limits.write if writes else limits.read):
        return
    wait = 0.0
    with suppress(LedgerDown):  # Reads go on without it, and a guarded write is refused anyway.
        # With the rate in its name, what was spent under an earlier limit does not outlast it.
        bucket = digest([call.principal.name, kind, *rate], 12)
        wait = await store.ledger.take(store.name, bucket, rate.calls, rate.seconds)
    if wait:
        wait = math.ceil(wait * 1000) / 1000
        message = (
            f"{quoted(call.principal.name)} may make {rate.calls} {kind} in {rate.seconds:g} s on "
            f"the store {store.name}. Try again in {wait:g} s."
        )
        raise Refusal(Report("rate_limited", message, retry_after=wait))
