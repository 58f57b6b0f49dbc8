"""Remembered preconditions: what each caller last read, presented on its behalf."""

from collections.abc import Iterable
from contextlib import suppress

from gateway.cel.expression import ExpressionError
from gateway.ledger.base import LedgerDown, View
from gateway.ledger.rows import Notes, slot
from gateway.policy.outcome import Reason
from gateway.policy.plan import Plan
from gateway.policy.presented import Note, Presented, Since
from gateway.policy.report import Report
from gateway.policy.rules import Policy
from gateway.policy.snapshot import Snapshot
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json

# A read need not name the items that it found absent. So a caller who was told that an item is
# gone may make it anew after any read, and this note stands from that conflict to that read.
UNREAD = "0" * 24

# Observe mode lets writes land that enforcement would refuse. This reader's notes give, for such
# a write's revision, those that it hides, so that it makes nobody else's write stale.
_WAIVED = "waived"
_MOST_HIDDEN = 8

_SINCE_REFUSAL: dict[Reason | None, Since] = {
    Reason.DELETED: Since.TOLD_GONE,
    Reason.STALE: Since.MOVED_ON,
}


def reader(call: Call) -> str:
    return digest([call.principal.name, call.agent], 12)


async def after_read(
    store: Store, call: Call, items: Iterable[Json], sought: Iterable[str]
) -> None:
    """Note the revisions that a read gave. Drop the note of an item that it did not find."""
    seen: dict[str, str | None] = dict.fromkeys(map(slot, sought))
    seen |= {slot(item["key"]): item.get("revision") for item in items}
    with suppress(LedgerDown):  # An older note is a stale one, and is refused or merged as such.
        await store.ledger.remember(store.name, Notes(reader(call), seen | {UNREAD: None}))


async def after_part(store: Store, policy: Policy, call: Call, plan: Plan, result: Json) -> None:
    """After a read of no whole item, its caller may know more of an item than its note says.

    The item is the one that these arguments would name in a whole read, or that one of them spells.
    """
    if not policy.terms.merge:
        return
    store.glimpses.add(reader(call), result)
    keys, scope = (
        [each for each in plan.arguments.values() if isinstance(each, str)],
        plan.scope(result),
    )
    for rule in policy.pack.rules():
        with suppress(ExpressionError):
            keys += [item["key"] for item in rule.items_in(scope, policy.terms.most_keys)]
    if keys:
        with suppress(LedgerDown):
            view = await store.ledger.view(store.name, [*map(slot, keys)], reader=reader(call))
            seen: dict[str, str | None] = {
                name: str(note._replace(since=Since.MOVED_ON))
                for name, text in view.notes.items()
                if (note := Note.parse(text)).since is Since.NOTHING
            }
            await store.ledger.remember(store.name, Notes(reader(call), seen))


def held(view: View, found: Snapshot) -> dict[str, Note]:
    """The caller's notes of these items, by key."""
    notes = {
        item.key: Note.parse(text)
        for item in found.named.values()
        if (text := view.notes.get(slot(item.key)))
    }
    if UNREAD not in view.notes:
        for item in found.named.values():
            if item.absent and item.key in notes and notes[item.key].since is Since.TOLD_GONE:
                del notes[item.key]
    return notes


async def after_refusal(store: Store, call: Call, presented: Presented, report: Report) -> None:
    since = _SINCE_REFUSAL.get(report.reason) if presented.by_notes else None
    if since:
        keys = [item["key"] for item in report.items if item["key"] in presented.notes]
        told = {slot(key): str(presented.notes[key]._replace(since=since)) for key in keys}
        unread = {UNREAD: UNREAD} if since is Since.TOLD_GONE else {}
        await store.ledger.remember(store.name, Notes(reader(call), {**told, **unread}))


def after_write(
    call: Call, presented: Presented, before: Snapshot, after: Snapshot, report: Report
) -> Notes:
    """The caller's new notes. Only one who knows all that an item holds gets its revision."""
    earned = {item["key"]: item["revision"] for item in report.items if "revision" in item}
    seen: dict[str, str | None] = {}
    for spelled, item in after.named.items():
        old, note = before.named.get(spelled), presented.notes.get(item.key)
        informed = report.outcome.succeeded and not report.merged
        if informed and item.key in earned:
            seen[slot(item.key)] = earned[item.key]
        elif item.absent and old and not old.absent:
            seen[slot(item.key)] = None
        elif note and old and informed and item.revision and note.revision == old.revision:
            seen[slot(item.key)] = item.revision
        elif note and old and (not item.revision or item.revision != old.revision):
            seen[slot(item.key)] = str(note._replace(since=Since.MOVED_ON))
    # What it took with it, it has seen go.
    seen |= {slot(item.key): None for item in after.taken.values() if item.absent}
    return Notes(reader(call), seen)


async def hidden(store: Store, found: Snapshot) -> dict[str, list[str]]:
    """In observe mode: each item's revisions before the writes that `enforce` would refuse."""
    slots = [slot(item.key) for item in found.named.values()]
    noted = (await store.ledger.view(store.name, slots, reader=_WAIVED)).notes
    revisions = found.revisions()
    chains = {key: noted.get(slot(key), "").split() for key in revisions}
    return {key: chain[1:] for key, chain in chains.items() if chain and chain[0] == revisions[key]}


def as_if_enforced(
    notes: dict[str, Note], found: Snapshot, hides: dict[str, list[str]]
) -> dict[str, Note]:
    current = found.revisions()
    return notes | {
        key: note._replace(revision=revision)
        for key, note in notes.items()
        if note.revision in hides.get(key, ()) and (revision := current[key])
    }


def after_waiver(before: Snapshot, after: Snapshot, hides: dict[str, list[str]]) -> Notes:
    old, new = before.revisions(), after.revisions()
    seen: dict[str, str | None] = {
        slot(key): " ".join([now, then, *hides.get(key, [])[:_MOST_HIDDEN]])
        for key, now in new.items()
        if now and (then := old.get(key)) and now != then
    }
    return Notes(_WAIVED, seen)
