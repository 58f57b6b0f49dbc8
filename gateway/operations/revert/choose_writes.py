"""Finds the writes that a selection means: a principal's, a chat's, or one entry."""

from gateway.failure import Failure
from gateway.ledger import journal
from gateway.ledger.journal import Query, Reader, parse_time, timestamp
from gateway.operations.history.past import NotFound, may_have_changed, revision_in
from gateway.operations.revert.selection import Chosen, Left, Selection, Target
from gateway.policy.outcome import Event, Outcome
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

_LONGEST_PAUSE_MS = 86_400_000  # within one chat, as far as a revert warns of what it cannot see


async def choose_entry(store: Store, selection: Selection) -> Chosen:
    assert selection.entry
    if not (entry := await journal.find(store.ledger, selection.entry, store.name)):
        raise NotFound(
            f"the store {store.name} has no entry `{selection.entry}`; "
            "`journal` gives each entry's id"
        )
    if not may_have_changed(entry) or entry["outcome"] == Event.BASELINE:
        raise Failure(f"that entry ({entry['outcome']}) wrote nothing, so it cannot be undone")
    await _add(store, chosen := Chosen(selection.to_json()), entry)
    return chosen


async def choose_writes(store: Store, selection: Selection) -> Chosen:
    chosen, principal = Chosen(selection.to_json()), selection.principal
    since = parse_time(selection.since) if selection.since else 0
    until = parse_time(selection.until) if selection.until else Query.until
    if chat := selection.chat:
        chosen.selection["chat"] = chat = await _whole_chat(store, chat, since)
    # Asked first, so that a write that ends meanwhile is found in one place or the other.
    view = await store.ledger.view(store.name, [], in_flight=True)
    unfinished = {
        entry.id
        for entry in (intent.entry for intent in (*view.in_flight, *view.orphans))
        if principal in (None, entry.principal)
        and chat in (None, entry.chat)
        and parse_time(entry.sent or timestamp(since)) <= until
    }
    chosen.selection["until"] = timestamp(since)
    query = Query(store.name, None, principal, since=since, until=until, chat=chat, lane="writes")
    async for entry in Reader(store.ledger, query).entries():
        unfinished.discard(entry["id"])
        if may_have_changed(entry):
            chosen.selection["until"] = entry["time"]
            await _add(store, chosen, entry)
    reason = "it has no outcome yet; run this again when it has"
    chosen.left += [Left(None, [each], reason) for each in sorted(unfinished)]

    # Asked last, as entries may have been dropped while they were read.
    if since < (complete := await store.ledger.complete_since(store.name)):
        unseen = (
            f"the journal reaches back only to {timestamp(complete)}, "
            "so earlier writes could not be seen, and are not undone"
        )
        if not selection.since and (chosen.since or 0) > complete + _LONGEST_PAUSE_MS:
            chosen.note = unseen
        else:
            chosen.left.append(Left(None, [], unseen))
    return chosen


async def _whole_chat(store: Store, start: str, since: int) -> str:
    """A chat's id is long, so any start of it that no other has will do."""
    found = set()
    query = Query(store.name, since=since, having="chat", lane="writes")
    async for entry in Reader(store.ledger, query).entries():
        if entry["chat"] == start:
            return start
        if entry["chat"].startswith(start):
            found.add(entry["chat"])
    if len(found) > 1:
        raise Failure(f"the ids of {len(found)} chats start like that; give more of it")
    return found.pop() if found else start


async def _add(store: Store, chosen: Chosen, entry: Json) -> None:
    entry = await journal.with_whole_keys(store.ledger, entry)
    chosen.since = chosen.since or parse_time(entry["time"])
    if reason := _unnamed_changes(store, entry):
        chosen.left.append(Left(None, [entry["id"]], reason))
    for key in dict.fromkeys(entry["keys"]):
        chosen.targets.setdefault(key, Target(key)).entries.append(entry["id"])


def _unnamed_changes(store: Store, entry: Json) -> str | None:
    rules = store.pack.tools.get(entry["tool"], []) if store.pack else []
    revisions = (
        revision_in(entry, side, key) for key in entry["keys"] for side in ("before", "after")
    )
    if entry.get("forgotten") and all(revisions):
        return "it wrote to a key that was forgotten"
    if not entry["keys"] and (not rules or any(rule.kind == "bulk" for rule in rules)):
        return f"{entry['tool']} is a bulk write, so what it changed is not on record"
    if entry["outcome"] != Outcome.UNCHANGED and any(r.cascades and not r.takes for r in rules):
        return f"{entry['tool']} may also have removed items that the pack cannot name"
    return None
