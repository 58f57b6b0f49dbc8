"""Puts items back, each by one guarded write, and tells of each as it goes."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from typing import Any

from gateway.cel.expression import ExpressionError
from gateway.failure import Failure
from gateway.merge.diff import changes
from gateway.merge.three_way import merge_content
from gateway.operations import actions
from gateway.operations.history.past import ABSENT, NOT_KEPT, Unavailable
from gateway.operations.history.present import address_of, read_now, served
from gateway.operations.operator_write import write
from gateway.operations.revert.links import Links
from gateway.operations.revert.plan import Undo, plan, writes_to
from gateway.operations.revert.selection import Chosen, Left, Selection, Target, choose
from gateway.packs.lookup import Address
from gateway.policy import restore_calls
from gateway.policy.origin import Restore
from gateway.policy.outcome import Event, Outcome
from gateway.policy.report import quoted
from gateway.policy.snapshot import Item
from gateway.stores.runtime import Runtime
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

STATES = ("pending", "restored", "unchanged", "left")

_BATCH = 50  # items read at once
_ROUNDS = 5
# Another write came between, or the item would take with it one that is yet to be removed.
_WORTH_ANOTHER_ROUND = (Outcome.CONFLICT, Outcome.BUSY, Outcome.INVALID)


async def revert(
    runtime: Runtime, operator: str, selection: Selection, *, dry_run: bool, diffs: bool
) -> AsyncGenerator[Json, None]:
    """The lines of the admin API's answer. Raises Failure if it cannot go on."""
    async with served(runtime, selection.store) as store:
        if not store.settings.history:
            raise Failure(
                f"the store {store.name} keeps no content, so nothing can be put back; "
                "set `history` on it to keep what is written from now on"
            )
        chosen = await choose(runtime.config, store, selection)
        counts = Counter(dict.fromkeys(STATES, 0))
        try:
            yield {"total": len(chosen.left) + len(chosen.targets)}
            done = 0
            async for rows in _Revert(store, operator, chosen, dry_run, diffs).items():
                done += 1
                for row in rows:
                    counts[row["state"]] += 1
                for row in rows:
                    yield {"done": done, "item": row}
        finally:
            if not dry_run:
                for state in ("restored", "left"):
                    runtime.metrics.reverted.labels(store.label, state).inc(counts[state])
                about: Json = {"subject": selection.principal, "count": counts["restored"]}
                await actions.record(runtime, Event.REVERTED, operator, store=store.name, **about)
        note = {"note": chosen.note} if chosen.note else {}
        yield {"result": {**counts, "selection": chosen.selection, **note}}


class _Revert:
    def __init__(
        self, store: Store, operator: str, chosen: Chosen, dry_run: bool, diffs: bool
    ) -> None:
        self._store, self._operator, self._chosen = store, operator, chosen
        self._dry_run, self._diffs = dry_run, diffs
        self._links = Links(store, chosen)

    async def items(self) -> AsyncIterator[list[Json]]:
        """The rows of each item. The newest damage goes first, as it may rest on the older."""
        for left in self._chosen.left:
            yield [_left(left)]
        targets = list(reversed(self._chosen.targets.values()))
        for rounds_left in reversed(range(_ROUNDS)):
            again = []
            for start in range(0, len(targets), _BATCH):
                async for target, item, undo in self._plans(targets[start : start + _BATCH]):
                    rows, final = await self._put_back(target, item, undo)
                    if final or not rounds_left:
                        yield rows
                    else:
                        again.append(target)
            targets = again

    async def _plans(
        self, targets: Sequence[Target]
    ) -> AsyncIterator[tuple[Target, Item | None, Undo]]:
        store = self._store
        addresses = {each.key: found for each in targets if (found := await self._address(each))}
        items = await read_now(store, addresses)
        # Asked after the items were read: a write that they show is here, or in the journal.
        view = await store.ledger.view(store.name, [], in_flight=True)
        busy = {key for intent in (*view.in_flight, *view.orphans) for key in intent.entry.keys}
        for target in targets:
            item = items.get(target.key, NOT_KEPT)
            if isinstance(item, Item):
                yield target, item, await plan(store, target, item, target.key not in busy)
            elif target.key not in addresses and await self._changed_nothing(target):
                yield target, None, Undo(None)
            else:
                yield target, None, Undo(None, left=[Left(target.key, target.entries, item)])

    async def _address(self, target: Target) -> Address | None:
        if target.revision not in (None, ABSENT):
            return await address_of(self._store, target.key, [target.revision])
        writes = reversed(await writes_to(self._store, target))
        revisions = (each for write in writes for each in (write.after, write.before))
        return await address_of(self._store, target.key, revisions)

    async def _changed_nothing(self, target: Target) -> bool:
        """As when an item that was absent is deleted: there is no version, and no need of one."""
        writes = await writes_to(self._store, target)
        idle = {write.id for write in writes if write.before and write.before == write.after}
        return bool(target.entries) and idle.issuperset(target.entries)

    async def _put_back(
        self, target: Target, item: Item | None, undo: Undo
    ) -> tuple[list[Json], bool]:
        """The item's rows, and whether they are final."""
        left = [_left(each) for each in undo.left]
        row: Json = {"key": target.key, "state": "unchanged", "entries": undo.entries}
        address = item.address if item else None
        if not item or not address or restore_calls.same(address.lookup, item.content, undo.wanted):
            return left or [row | {"entries": target.entries}], True
        sets = address.lookup.sets
        if target.revision:
            self._chosen.selection["current"] = target.current = item.revision or ABSENT
        if self._diffs:
            row["changes"] = await asyncio.to_thread(changes, item.content, undo.wanted, sets)
        if reason := await self._obstacle(target, address, item.content, undo.wanted):
            return [row | {"state": "left", "reason": reason}, *left], True
        if self._dry_run:
            return [row | {"state": "pending"}, *left], True

        def goal(now: Item) -> Any:
            return merge_content(item.content, now.content, undo.wanted, sets, agree=True)

        report = await write(self._store, self._operator, address, Restore(goal, undo.entries))
        if report.outcome == Outcome.UNAVAILABLE:
            raise Unavailable(f"{report.message} Run this again to go on.")
        if report.outcome == Outcome.APPLIED:
            row["state"] = "restored"
        elif report.outcome != Outcome.UNCHANGED:
            row |= {"state": "left", "reason": f"{report.outcome}: {report.message}".strip(": ")}
        return [row, *left], report.outcome not in _WORTH_ANOTHER_ROUND

    async def _obstacle(
        self, target: Target, address: Address, now: Any, wanted: Any
    ) -> str | None:
        if self._store.settings.read_only:
            return "the store is read-only"
        undoes_removal = target.entries and now is None
        if undoes_removal and (end := await self._links.broken(address.lookup, wanted)):
            return f"it refers to {quoted(end)}, which another write has since deleted"
        try:
            if restore_calls.restore_calls(address, self._store.settings.vars, now, wanted):
                return None
        except ExpressionError as error:
            return str(error)
        return f"the store's tools cannot {'delete it' if wanted is None else 'write it back'}"


def _left(left: Left) -> Json:
    return {"key": left.key, "state": "left", "entries": left.entries, "reason": left.reason}
