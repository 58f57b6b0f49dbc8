"""The checks that need no lock: suspension, rights, content rules and rate limits."""

import asyncio
import math
from contextlib import suppress
from typing import Any

from gateway.config.values import Allowance
from gateway.ledger.base import LedgerDown
from gateway.ledger.rows import slot
from gateway.policy import additions, rules
from gateway.policy.access import Principal, Right
from gateway.policy.decision import Send, corrected, touched
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import Plan
from gateway.policy.report import Refusal, Report, quoted
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.wire.digest import digest


async def admit(store: Store, policy: rules.Policy, call: Call, plan: Plan) -> None:
    writes = plan.rule.kind != "read"
    if writes and policy.terms.content_rules:  # first, since other refusals record the keys
        await screen(store, policy, plan)
        if "inputResponses" in call.params:
            await check_content(store, call, None)
    policy.authorize(plan)
    await check_rate(store, call, writes=writes)


async def screen(store: Store, policy: rules.Policy, plan: Plan) -> None:
    """Test the content rules. A key that breaks one may be named, if it is on record already."""
    try:
        await asyncio.to_thread(additions.screen, policy, plan)
    except Refusal as refusal:
        if not plan.targets:
            raise
        try:
            view = await store.ledger.view(store.name, [*map(slot, plan.targets)])
        except LedgerDown:
            raise refusal from None
        on_record = {key for key in plan.targets if slot(key) in view.records}
        await asyncio.to_thread(additions.screen, policy, plan, on_record)


def require(store: Store, call: Call, right: Right) -> None:
    check_suspension(store, call.principal)
    if not store.admits(call.principal, right):
        raise rules.denial(store.name, store.access, call.principal, [right])


def check_suspension(store: Store, principal: Principal) -> None:
    if principal.name in store.suspended:
        raise suspended(principal)


def suspended(principal: Principal) -> Refusal:
    message = f"The gateway's operator has suspended {quoted(principal.name)}."
    advice = "Nothing was sent. Stop, and tell whoever you work for."
    return Refusal(Report(Outcome.FORBIDDEN, message, reason=Reason.SUSPENDED, advice=advice))


async def check_content(store: Store, call: Call, arguments: Any) -> None:
    if not (content_rules := store.settings.refuse_content):
        return
    sent = [arguments]
    if answers := call.params.get("inputResponses"):  # The server may store these as well.
        sent.append(answers)
    # Always aside: a small request can hold thousands of strings, each matched by every rule.
    await asyncio.to_thread(rules.check_content, content_rules, sent)


async def check_rate(store: Store, call: Call, *, writes: bool) -> None:
    limits, kind = store.settings.rate_limits, "writes" if writes else "reads"
    if rate := limits.write if writes else limits.read:
        with suppress(LedgerDown):  # Reads go on without it, and a guarded write is refused anyway.
            await _spend(store, call.principal, rate, kind, f"make {rate.calls} {kind}", 1)


async def check_counts(store: Store, principal: Principal, send: Send) -> None:
    """Spend the allowances that count items. Raises LedgerDown too."""
    limits = store.settings.rate_limits
    counts = [
        (rate, kind, f"{verb} {rate.calls} items", count(send))
        for rate, kind, verb, count in (
            (limits.items, "items", "correct or delete", corrected),
            (limits.touched, "touched", "write to", touched),
        )
        if rate
    ]
    for rate, _, allowed, count in counts:
        if count > rate.calls:
            message = (
                f"{_limit(store, principal, rate, allowed)} This call alone comes to {count}, with "
                "whatever goes with the items that it names. Split it."
            )
            raise Refusal(Report(Outcome.RATE_LIMITED, message))
    for rate, kind, allowed, count in counts:
        if count:
            await _spend(store, principal, rate, kind, allowed, count)


async def _spend(
    store: Store, principal: Principal, rate: Allowance, kind: str, allowed: str, count: int
) -> None:
    # With the rate in its name, what was spent under an earlier limit does not outlast it.
    bucket = digest([principal.name, kind, *rate], 12)
    if wait := await store.ledger.take(store.name, bucket, rate.calls, rate.seconds, count):
        wait = math.ceil(wait * 1000) / 1000
        message = f"{_limit(store, principal, rate, allowed)} Try again in {wait:g} s."
        raise Refusal(Report(Outcome.RATE_LIMITED, message, retry_after=wait))


def _limit(store: Store, principal: Principal, rate: Allowance, allowed: str) -> str:
    return (
        f"{quoted(principal.name)} may {allowed} in {rate.seconds:g} s on the store {store.name}."
    )
