"""What a writer is told of others' writes. Its reader has never heard of the gateway."""

from typing import NamedTuple

from msgspec.structs import replace

from gateway.merge import diff
from gateway.policy.change import Change
from gateway.policy.outcome import Outcome, Reason
from gateway.policy.plan import Plan
from gateway.policy.presented import Presented
from gateway.policy.report import Report, quoted
from gateway.policy.revision import marked
from gateway.policy.rules import Policy
from gateway.policy.snapshot import OUTSIDER, Item, Snapshot
from gateway.wire.jsontext import Json

# For all items together: bytes of content, and characters of changes.
_MOST_CONTENT, _MOST_CHANGES, _MOST_MERGED = 8192, 8192, 32768

_HAPPENED = {
    Reason.STALE: "was changed after you read it, last by {who}",
    Reason.EXISTS: "already exists, written by {who}",
    Reason.DELETED: "was deleted by {who}",
    Reason.SUPERSEDED: "was already corrected by {who}",
    Reason.BACKEND: "was changed by {who} first, and the store itself refused your write",
    Reason.BLIND_RETRY: "was changed by {who}, and you repeated your refused call unchanged",
}
_SHARED = (
    "Two different texts of it have had one revision, which does not happen by chance, so tell "
    "whoever you work for. A read's revision will not do for it. If your change is right for what "
    "is below, send it with the whole revision below as `{argument}`."
)


class Objection(NamedTuple):
    reason: Reason
    items: list[Item]


def report(
    policy: Policy, plan: Plan, found: Snapshot, presented: Presented, objection: Objection
) -> Report:
    reason, items = objection
    others = len(found.named) - len(items)
    batch = (
        f"The call's other items ({others}) were not written either." if items and others else ""
    )
    if reason is Reason.PRECONDITION_REQUIRED and any(item.hidden for item in items):
        shown = _shown(policy, plan, replace(presented, by_notes=False), items, set())
        message = (
            "The store's own tools may not show the items below, so here is what they hold. If "
            f"your call is still right, repeat it with their revisions as `{plan.tool.if_match}`."
        )
        if all("revision" in each for each in shown):
            return Report(Outcome.PRECONDITION_REQUIRED, _join(message, batch), shown)
    if reason is Reason.PRECONDITION_REQUIRED:
        # No revision is given here: a caller could send it back without ever seeing the content.
        message = _join(_missing_precondition(plan, presented, items), batch)
        return Report(Outcome.PRECONDITION_REQUIRED, message, [{"key": i.key} for i in items])

    change = Change(plan, found)
    undone = [item for item in items if not change.undoes_nothing(item, item.content)]
    repeatable = reason in (Reason.STALE, Reason.BLIND_RETRY)
    shown = _shown(policy, plan, presented, items, {i.key for i in undone if repeatable})
    convergent, reads = change.is_convergent(presented), policy.may_read(plan.principal)
    if reads and reason is Reason.STALE and any(item.proof for item in items):
        step = _SHARED.format(argument=plan.tool.if_match)
    elif repeatable and all("revision" in each for each in shown):
        step = _with_the_revision(policy, plan, change, undone, convergent)
    else:
        step = _next_step(plan, presented, objection, bool(others))
    done = (
        "The store already holds what you meant to write, so you are done, unless your change "
        "was to come on top of theirs, as in counting. If it was:"
    )
    happened = f"Your write was not made: {_what_happened(objection, reads)}"
    message = _join(happened, done if convergent and reads else batch, step)
    return Report(Outcome.CONFLICT, message, shown, reason, convergent)


def merged_items(items: list[Item], presented: Presented) -> list[Json]:
    room, shown = _MOST_MERGED, []
    for item in items:
        changes = _changes(item, presented)
        if len(changes) > room:
            changes = changes[:room].rpartition("\n")[0] + "\n\\ Read it to see the rest"
        room = max(room - len(changes), 0)
        shown.append({"key": item.key, **_author(item), "changes": changes})
    return shown


def merged(plan: Plan, outcome: Outcome, message: str, shown: list[Json]) -> Report:
    if plan.rule.kind == "create":
        kept = "Some items already existed, just as you would have made them, and were left out."
        return Report(outcome, _join(kept, message), shown, merged=True)
    kept = "What you read had changed meanwhile, and those changes were kept beside yours."
    advice = "Your copy lacks them, so read again before your next change."
    certain = outcome is not Outcome.UNVERIFIED
    return Report(
        outcome, _join(kept, message), shown, merged=True, advice=advice if certain else None
    )


def _join(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _missing_precondition(plan: Plan, presented: Presented, items: list[Item]) -> str:
    argument = f"`{plan.tool.if_match}`"
    if not items and plan.rule.require:
        needed = " ".join(plan.rule.require.source.split())
        return f"This call needs the store's own precondition: `{needed}` must hold."
    absent = [item for item in items if item.absent]
    if absent and plan.rule.kind not in ("upsert", "append"):
        return (
            f"{quoted(absent[0].key)} does not exist, so it cannot be changed or deleted. "
            "Check its spelling."
        )
    if presented.by_notes:
        return (
            "Other agents share this memory, and you have not read the items below. "
            "Read each one whole, then call again."
        )
    problem = f"Other agents share this memory, and {argument} has no revision of the items below."
    if plan.if_match.is_garbled:
        problem = f"{argument} holds no revision: one is 16 hex digits, copied from a read's reply."
    if len(absent) == len(items):
        return f"{problem} They do not exist, so they have none: call again without {argument}."
    return f"{problem} Read each one whole, then pass their revisions, separated by commas."


def _what_happened(objection: Objection, names_writer: bool) -> str:
    reason, items = objection
    if not items:
        return "the store itself refused it as a conflict."
    who, author = "another writer", items[0].author
    if author and names_writer:
        known = f"{quoted(author.name)} at {author.at}"
        who = "someone outside the gateway" if author == OUTSIDER else known
    more = f"Likewise {len(items) - 1} more, listed below." if len(items) > 1 else ""
    return _join(f"{quoted(items[0].key)} {_HAPPENED[reason].format(who=who)}.", more)


def _with_the_revision(
    policy: Policy, plan: Plan, change: Change, undone: list[Item], convergent: bool
) -> str:
    argument = f"`{plan.tool.if_match}`"
    if not undone:
        return (
            "Your call can still go on top of that. If it is right, given what is below, "
            f"send it again with the revision below as {argument}."
        )
    why = "it does not build on their change"
    if change.is_patch(undone[0]):
        why = "what it names is no longer there, or is there more than once"
    elif convergent:
        why = "it would add nothing to their change"
    fate = "refused" if policy.terms.refuses_blind_retries else "counted as a blind retry"
    return (
        "Work out your change again from what is below, and call with new arguments and the "
        f"whole revision below as {argument}. Its suffix marks this call, a repeat of which "
        f"would be {fate}: {why}."
    )


def _next_step(plan: Plan, presented: Presented, objection: Objection, batch: bool) -> str:
    reason, items = objection
    if reason is Reason.SUPERSEDED:
        successor = quoted(items[0].successor)
        return f"Read its successor {successor}, and correct that if it still needs it."
    if reason is Reason.EXISTS:
        if batch:
            return "Call again without the items below."
        return "Look at what it holds, then add to it or correct it instead of creating it."
    if reason is Reason.DELETED and not presented.by_notes:
        rest = "Call again without it. " if batch else ""
        return (
            f"{rest}If it should exist after all, create it anew, without `{plan.tool.if_match}`."
        )
    return "Read it again, and work out your change from what it holds now."


def _shown(
    policy: Policy, plan: Plan, presented: Presented, items: list[Item], to_mark: set[str]
) -> list[Json]:
    """Who wrote each item. A reader gets its revision, but only with what that names."""
    reads = policy.may_read(plan.principal)
    content_room, changes_room, shown = _MOST_CONTENT, _MOST_CHANGES, []
    for item in items:
        facts: Json = {}
        if reads and item.has_content and item.revision:
            if item.size <= content_room:
                content_room, facts["content"] = content_room - item.size, item.content
            changes = _changes(item, presented) if item.key in presented.bases else ""
            if 0 < len(changes) <= changes_room:
                changes_room, facts["changes"] = changes_room - len(changes), changes
            known = "content" in facts or ("changes" in facts and not diff.abridged(changes))
            if known and item.proof:
                facts = {"revision": marked(item.revision, item.proof), **facts}
            elif known and not presented.by_notes:
                mark = marked(item.revision, plan.signature()) if item.key in to_mark else None
                facts = {"revision": mark or item.revision, **facts}
        if item.successor is not None:
            facts["successor"] = item.successor
        shown.append({"key": item.key, **facts, **_author(item)})
    return shown


def _changes(item: Item, presented: Presented) -> str:
    sets = item.address.lookup.sets if item.address else ()
    return diff.changes(presented.bases.get(item.key), item.content, sets)


def _author(item: Item) -> Json:
    if not item.author or item.author == OUTSIDER:
        return {}
    return {"lastWriter": item.author.name, "lastWriteAt": item.author.at}
