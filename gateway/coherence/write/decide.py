"""Decides on each member of a group by itself."""

from gateway.coherence import admission
from gateway.coherence.oversight import review
from gateway.coherence.write.account import Account
from gateway.coherence.write.group import Group, for_each
from gateway.coherence.write.member import Accepted, Member
from gateway.coherence.write.progress import Survey
from gateway.coherence.write.request import Write
from gateway.policy.decision import Decision, Send, decide
from gateway.policy.origin import Agent, Restore
from gateway.policy.outcome import Reason
from gateway.policy.report import Refusal
from gateway.stores import notes
from gateway.tasks import off_loop


async def decide_each(group: Group, surveys: dict[Member, Survey]) -> list[Accepted]:
    """Those that are to be sent. One that turns out to share an item waits for the next group."""
    accepted: list[Accepted] = []
    later: list[Member] = []
    claimed: set[str] = set()

    async def step(member: Member, seen: Survey) -> None:
        write, plan = member.write, member.write.plan
        if isinstance(plan.origin, Restore) and plan.origin.prepare:
            (item,) = seen.found.named.values()
            await plan.origin.prepare(item, seen.view.tick)
        size = plan.size + seen.found.size() + seen.presented.size
        decided = await off_loop(size, decide, write.policy, plan, seen.found, seen.presented)
        keys = [each.key for each in seen.found.named.values()]
        if isinstance(decided, Send):
            keys += decided.before.taken
        if claimed.isdisjoint(keys):
            send = await _confirm(write, seen, decided)
            accepted.append(Accepted(member, send, Account(write, member.id, seen, send)))
        else:
            later.append(member)
        claimed.update(keys)

    await for_each(surveys.items(), step)
    if later:
        group.members = [each for each in group.members if each not in later]
        group.queue.put_back(later)
    return accepted


async def _confirm(write: Write, seen: Survey, decided: Decision) -> Send:
    """All that follows from a decision. This runs once at most for a write. Raises Refusal."""
    store, plan = write.store, write.plan
    await _take_note(write, seen, decided)
    if isinstance(decided, Refusal):
        raise decided
    if store.settings.rate_limits.count_items and isinstance(plan.origin, Agent):
        await admission.check_counts(store, plan.principal, decided)
    await review.check(write, seen.presented, decided)
    return decided


async def _take_note(write: Write, seen: Survey, decided: Decision) -> None:
    """Of a precondition that failed, whether or not the write is refused for it."""
    meters = write.store.meters
    objection = decided.waived if isinstance(decided, Send) else decided.report
    blind = isinstance(decided, Send) and decided.blind
    if blind or (objection and objection.reason is Reason.BLIND_RETRY):
        meters.blind_retries.inc()
    if objection:
        if isinstance(decided, Send):
            meters.objection(write.plan.tool.name, objection)
        if write.reader:
            await notes.after_refusal(write.store, write.call, seen.presented, objection)
