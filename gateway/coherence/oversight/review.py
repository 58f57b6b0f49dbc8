"""Review's step on the write path: it holds a write, or lets an approved one go at most once."""

import logging

from gateway.coherence.write.request import Write
from gateway.policy import conflict
from gateway.policy.conflict import Objection
from gateway.policy.decision import Send
from gateway.policy.origin import Agent, Approved
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.presented import Note, Presented
from gateway.policy.report import Refusal, Report
from gateway.policy.review import holding_rule
from gateway.policy.rules import Policy

log = logging.getLogger(__name__)


class Held(Refusal):
    """A write that would have been sent. It is put in the ledger once its lock is released."""

    def __init__(self, rule: int, write: Write, presented: Presented, send: Send) -> None:
        # The keys as the caller spelled them, since it may have no right to learn of any other.
        items = [{"key": key} for key in send.plan.targets]
        super().__init__(Report(Outcome.HELD, "A person must approve this write first.", items))
        self.rule, self.write, self.presented, self.send = rule, write, presented, send


async def check(write: Write, presented: Presented, send: Send) -> None:
    """The last step before Begin. Raises Refusal, or LedgerDown."""
    store, plan = write.store, write.plan
    if isinstance(plan.origin, Approved):
        require_unchanged(write.policy, plan.origin, presented, send)
        await plan.origin.claim()
    elif isinstance(plan.origin, Agent) and store.settings.review and not send.waived:
        rule = holding_rule(store.settings.review, send.plan, send.before)
        if rule is not None and write.policy.terms.enforced:
            raise Held(rule, write, presented, send)
        if rule is not None:
            store.meters.holds(rule).inc()
            who, tool = plan.principal.name, plan.tool.name
            log.info("store %s: review[%d] would hold %s by %s", store.name, rule, tool, who)


def notes_of(origin: Approved) -> dict[str, Note] | None:
    """What the author had read when its write was held. What it has read since does not count."""
    noted = origin.notes
    return None if noted is None else {key: Note.parse(text) for key, text in noted.items()}


def require_unchanged(policy: Policy, origin: Approved, presented: Presented, send: Send) -> None:
    """Refuse an approved write that would replace or delete what came while it waited.

    The decision has tested the items of which its author presents a revision. This tests the
    others, such as those that a delete takes along. An append goes on top of any change.
    """
    items, now = send.before, send.before.revisions()
    untested = [item for item in items.named.values() if item.key not in presented.tokens]
    if send.plan.rule.kind == "append":
        untested = [item for item in untested if item.absent]
    changed = [
        item
        for item in (*untested, *items.taken.values())
        if now.get(item.key) != origin.seen.get(item.key)
    ]
    if changed:
        objection = Objection(Reason.DELETED if changed[0].absent else Reason.STALE, changed)
        raise Refusal(conflict.report(policy, send.plan, items, presented, objection))
