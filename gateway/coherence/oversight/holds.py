"""A held write as the ledger keeps it: its call, its author and its base, and no lock."""

import re
from typing import NamedTuple

from gateway.coherence import admission
from gateway.coherence.oversight import webhook
from gateway.coherence.oversight.review import Held
from gateway.ledger.base import Closing, LedgerDown, new_id, now_ms
from gateway.ledger.rows import Entry, Hold
from gateway.policy import review
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report, quoted
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json, member

_LISTED = 20  # keys
_REVISION = re.compile(r"\b[0-9a-f]{16}(-[0-9a-f]{6})?\b")


class Head(NamedTuple):
    """What a list of holds shows."""

    tool: str
    agent: str
    rule: Json  # as it was configured, with its `index`
    items: int  # how many it touches
    keys: list[str]  # the first few
    spelled: list[str]  # the first few as the author spelled them, for its notice


class Body(NamedTuple):
    """What it takes to make the call again."""

    arguments: Json  # with `if_match`
    identities: list[str]
    by_jwt: bool
    idempotency_key: str | None
    chat: str | None
    notes: dict[str, str] | None  # what its author had read, where that is remembered for it
    seen: dict[str, str | None]  # each item's revision when it was held
    keys: list[str]


async def keep(held: Held) -> Refusal:
    """Put the write in the ledger, unless it is there. Return what its author is to be told.

    Raises Refusal if a content rule matches what is no revision in `if_match`. No rule has been
    tried on that, since the server is never sent it; but the hold would keep it.
    """
    store, call, report = held.write.store, held.write.call, held.report
    if_match = member(call.params, "arguments").get(held.write.plan.tool.if_match)
    await admission.check_content(store, call, _REVISION.sub("", str(if_match or "")))
    hold, limits = _hold(held), store.settings.holds
    entry = Entry(
        *(hold.id, store.name, hold.principal, held.write.plan.tool.name, Outcome.HELD),
        held.send.before.canonical_keys(),
        trace_id=call.trace.id,
        chat=call.chat,
        hold=hold.id,
    )
    try:
        kept = await store.ledger.hold(hold, limits.most, Closing(entry, "conflicts"))
    except LedgerDown as error:
        return Refusal(Report(Outcome.UNAVAILABLE, f"The gateway's ledger {error}."))
    if kept is None:
        message = (
            f"This write needs a person's approval, and {quoted(hold.principal)} already has "
            f"{limits.most} waiting, which is the most. Make it again after you hear a verdict."
        )
        return Refusal(Report(Outcome.RATE_LIMITED, message))
    report.id = report.entry = kept
    if kept != hold.id:
        report.message = f"This same write is already waiting for a person's approval, as {kept}."
        return held
    report.message += f" It is waiting as {kept}."
    store.meters.holds(held.rule).inc()
    if limits.webhook:
        store.commons.chores.detach(webhook.announce(store, limits.webhook, hold))
    return held


def _hold(held: Held) -> Hold:
    write = held.write
    store, policy, call, plan = write.store, write.policy, write.call, write.plan
    items, presented, author = held.send.before, held.presented, call.principal
    keys = items.canonical_keys()
    rule = store.settings.review[held.rule].model_dump(exclude_none=True) | {"index": held.rule}
    count, spelled = review.count(held.send.plan, items), [*plan.targets][:_LISTED]
    head = Head(plan.tool.name, call.agent, rule, count, keys[:_LISTED], spelled)
    notes = {key: str(note) for key, note in presented.notes.items()}
    if presented.by_notes:  # The base may be an earlier copy than the one last read.
        for key, (token, *_) in presented.tokens.items():
            notes[key] = str(presented.notes[key]._replace(revision=token.revision))
    body = Body(
        call.params.get("arguments") or {},
        sorted(author.identities),
        author.scoped,
        call.idempotency_key,
        call.chat,
        notes if policy.terms.remembered else None,
        items.revisions(),
        keys,
    )
    # The same arguments on another base are another write.
    base = {key: sorted({t.revision for t in tokens}) for key, tokens in presented.tokens.items()}
    name, now = digest([author.name, call.agent, plan.signature(), base]), now_ms()
    expires = now + round(store.settings.holds.keep * 1000)
    return Hold(
        new_id(), store.name, author.name, name, now, expires, head._asdict(), body._asdict()
    )
