"""Each line, element and value of an item's last version on record, with who wrote it."""

import asyncio
from collections.abc import Sequence

from gateway.config.load import Config
from gateway.failure import Failure
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, Reader
from gateway.merge.attribution.items import Attribution, writers
from gateway.merge.outline import TooComplex
from gateway.operations.history.past import ABSENT, Past, may_have_changed
from gateway.operations.history.writes import Write, joined, steps, writes_in
from gateway.policy.outcome import Event
from gateway.wire.jsontext import Json

BEFORE, OUTSIDE, UNKNOWN = "before the gateway", "outside", "not known"


async def blame(config: Config, journal: Journal, store: str, key: str) -> Json:
    """Return the item's state, as `Past.state` does, with `lines` in the stead of `content`."""
    state = await Past(config, journal, store, key).state()
    if state["state"] != "present":
        return state
    pack, revision, content = config.packs.get(store), state["revision"], state.pop("content")
    writes = [
        write
        async for entry in Reader(journal, Query(store, key, lane="writes")).entries()
        if may_have_changed(entry)
        for each, write in writes_in(entry, pack)
        if each == key
    ]
    while writes and state["entry"] and writes[-1].id != state["entry"]["id"]:
        writes.pop()  # It was made after the state was read.
    row = [write for write in joined(writes, revision) if not write.idle]
    whole = not await journal.complete_since(store)
    first = row[0].before if row else revision
    [version] = await journal.versions(store, [(key, revision)])
    lookup = pack.lookups_by_name().get(version.lookup) if pack and version else None
    attribution, authors = Attribution(lookup.sets if lookup else ()), list[Json]()
    row = [Write(None, first), *row] if first else row
    try:
        async for run, step in steps(journal, store, key, row, {revision: content}):
            await asyncio.to_thread(attribution.follow, step)
            authors.append(_author(run, not authors, whole))
    except TooComplex as why:
        raise Failure(
            f"its lines cannot be followed: {why}; `history --diff` shows each write"
        ) from None
    lines = []
    for path, fact in attribution.facts():
        added, *again = writers(fact)
        line = {"field": ".".join(path) or None, "value": fact.value} | authors[added]
        lines.append(line | ({"again": [authors[each] for each in again]} if again else {}))
    return state | {"lines": lines}


def _author(run: Sequence[Write], is_first: bool, whole: bool) -> Json:
    """Who made a version. `run` has more than one write where the versions between are not kept."""
    write, named = run[-1], {(each.principal, each.chat) for each in run}
    found = {"principal": None, "chat": None, "time": write.time, "entry": write.id or None}
    if len(run) > 1:
        found |= {"time": None, "entry": None}
    if len(named) > 1 or (is_first and len(run) > 1 and write.principal):
        return found | {"author": UNKNOWN}
    if write.principal:
        return found | {"author": write.principal, "principal": write.principal, "chat": write.chat}
    taken_in = write.outcome == Event.BASELINE and write.before in (None, ABSENT)
    if taken_in or (is_first and not write.id):
        return found | {"author": BEFORE if whole or taken_in else UNKNOWN}
    return found | {"author": OUTSIDE}
