"""What one item should hold once some of its writes are undone, and every other is kept."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.ledger.journal import Query, Reader
from gateway.merge.three_way import Collision, facts, merge_content
from gateway.operations.history.past import ABSENT, NOT_KEPT, may_have_changed, revision_in
from gateway.operations.revert.selection import Left, Target
from gateway.policy.outcome import Event, Outcome
from gateway.policy.revision import revision
from gateway.policy.snapshot import Item
from gateway.stores.store import Store

_LOST: Any = object()  # the content of a version that is not kept


class Write(NamedTuple):
    """What an entry says of one key. A revision is None if it is not known."""

    id: str
    outcome: str
    before: str | None
    after: str | None
    reverts: list[str]
    forgotten: bool


@dataclass
class Undo:
    wanted: Any
    entries: list[str] = field(default_factory=list)  # those that `wanted` undoes
    left: list[Left] = field(default_factory=list)


async def writes_to(store: Store, target: Target) -> list[Write]:
    """From the first that is to be undone, oldest first."""
    key, query = target.key, Query(store.name, target.key, since=target.since)
    return [
        Write(
            entry["id"],
            entry["outcome"],
            revision_in(entry, "before", key),
            revision_in(entry, "after", key),
            [] if key in entry.get("taken", ()) else entry.get("reverts", []),
            entry.get("forgotten", False),
        )
        async for entry in Reader(store.ledger, query).entries()
        if may_have_changed(entry)
    ]


async def plan(store: Store, target: Target, item: Item, settled: bool) -> Undo:
    """`settled` says that no write to the item was under way when it was read."""
    assert item.address
    if target.revision:
        return await _go_back(store, target, item)
    writes = await writes_to(store, target)
    walk = _Walk(store, item, item.address.lookup.sets)
    next_met = (item.revision or ABSENT) if settled else None
    resumed: set[str] = set()
    drifted = False
    for write, chosen in _newest_first(writes, target.entries):
        if write.after is None and not write.forgotten:
            write = write._replace(after=next_met)  # What it left is what was found next.
        if chosen is None:
            pass
        elif not chosen:
            await walk.keep(write)
        elif write.outcome == Outcome.UNKNOWN and write.before == write.after and drifted:
            walk.leave(write.id, "it got no answer, and may be the drift that was found after it")
        else:
            await walk.undo(write)
            if write.id not in target.entries:
                resumed.update(write.reverts)
        next_met, drifted = write.before, write.outcome == Event.DRIFT
    for missing in set(target.entries).difference(write.id for write in writes):
        walk.leave(missing, "its entry has expired or was forgotten")
    undo = walk.finish()
    # To take back half a revert, and then not make it again, would bring the damage back.
    if stuck := next((left for left in undo.left if resumed.intersection(left.entries)), None):
        return Undo(item.content, left=[stuck._replace(entries=target.entries)])
    return undo


async def _go_back(store: Store, target: Target, item: Item) -> Undo:
    assert target.revision
    now = item.revision or ABSENT
    if target.current not in (None, now) and target.revision != now:
        return Undo(item.content, left=[Left(item.key, [], "it has changed since the preview")])
    if (wanted := await _content(store, item, target.revision)) is _LOST:
        return Undo(item.content, left=[Left(item.key, [], NOT_KEPT)])
    return Undo(wanted)


def _newest_first(
    writes: Sequence[Write], entries: Collection[str]
) -> Iterator[tuple[Write, bool | None]]:
    """Each write, and whether to undo it. None for a revert and what it undid, which cancel out."""
    chosen, undone = set(entries), set[str]()
    reverts = {write.id for write in writes if write.reverts}
    for write in reversed(writes):
        if write.id in undone:
            yield write, None
        elif not write.reverts:
            yield write, write.id in chosen
        elif write.id in chosen and chosen.isdisjoint(write.reverts):
            yield write, True
        elif write.outcome in (Outcome.APPLIED, Outcome.UNCHANGED):
            undone.update(write.reverts)
            yield write, None
        else:  # It was interrupted. If it was this very revert, start again from before it.
            yield write, set(write.reverts) - reverts <= chosen


async def _content(store: Store, item: Item, name: str) -> Any:
    if name == ABSENT:
        return None
    if name == item.revision:
        return item.content
    [version] = await store.ledger.versions(store.name, [(item.key, name)])
    return version.content if version else _LOST


class _Walk:
    """Goes back through an item's writes, with the content that undoing them so far gives."""

    def __init__(self, store: Store, item: Item, sets: Collection[str]) -> None:
        self._store, self._item, self._sets = store, item, sets
        self._content, self._revision = item.content, item.revision or ABSENT
        self._undone: list[str] = []
        self._left: dict[str, list[str]] = {}  # by reason
        self._theirs: set[int] = set()  # the facts that later writes added or removed
        # Writes that lead back to a version that is not kept. An earlier one may lead further.
        self._stranded: list[Write] = []

    async def keep(self, write: Write) -> None:
        if write.before and write.after and write.before != write.after:
            before, after = await self._version(write.before), await self._version(write.after)
            if before is not _LOST and after is not _LOST:
                self._theirs |= await asyncio.to_thread(_differing, before, after)

    async def undo(self, write: Write) -> None:
        if not write.before or not write.after:
            unknown = "it could not be read back; run this again when no write is under way"
            return self.leave(write.id, NOT_KEPT if write.forgotten else unknown)
        if write.before == write.after:
            return None
        if self._stranded and self._stranded[-1].before != write.after:
            self._give_up_stranded()
        untouched = bool(self._stranded) or self._revision == write.after
        if not untouched and self._revision == write.before:
            return self._undone.append(write.id)
        before = await self._version(write.before)
        if untouched and before is _LOST:
            return self._stranded.append(write)
        after = self._content if untouched else await self._version(write.after)
        if before is _LOST or after is _LOST:
            return self.leave(write.id, NOT_KEPT)
        entries, self._stranded = [*(each.id for each in self._stranded), write.id], []
        try:
            await asyncio.to_thread(self._merge, before, after)
            self._undone += entries
        except Collision as why:
            for each in entries:
                self.leave(each, f"it collides with a later change: {why}")
        return None

    def _merge(self, before: Any, after: Any) -> None:
        merged = merge_content(after, self._content, before, self._sets, agree=True)
        # What another removed and then put back is theirs, though it looks untouched.
        if self._theirs and not self._theirs.isdisjoint(_differing(self._content, merged)):
            raise Collision("another has since written the same itself")
        self._content = merged
        key = self._item.key
        self._revision = ABSENT if merged is None else revision(self._store.name, key, merged)

    def leave(self, entry: str, reason: str) -> None:
        self._left.setdefault(reason, []).append(entry)

    def finish(self) -> Undo:
        self._give_up_stranded()
        left = [Left(self._item.key, ids[::-1], reason) for reason, ids in self._left.items()]
        return Undo(self._content, self._undone[::-1], left)

    def _give_up_stranded(self) -> None:
        for write in self._stranded:
            self.leave(write.id, NOT_KEPT)
        self._stranded = []

    async def _version(self, name: str) -> Any:
        return await _content(self._store, self._item, name)


def _differing(one: Any, other: Any) -> set[int]:
    return set(map(hash, facts(one))).symmetric_difference(map(hash, facts(other)))
