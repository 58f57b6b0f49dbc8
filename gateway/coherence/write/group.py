"""Writes that wait for one lock, and which of them go together once it is granted."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from itertools import takewhile
from typing import TypeVar

from gateway.cel.expression import ExpressionError
from gateway.coherence.write.member import Member
from gateway.ledger.base import LedgerDown
from gateway.policy.report import Refusal
from gateway.stores.idempotency import Replay
from gateway.telemetry import logs
from gateway.telemetry.trace import Trace

T = TypeVar("T")

MOST_BYTES = 2**20  # of arguments, in a group and in a combined call
# A group that is sent in turn should take about this long: reads wait a second for it at most.
GROUP_SECONDS = 0.5
_BETWEEN_PAUSES = 64  # members, after which other requests get a turn


class Queue:
    """The writes that wait for a lock. While there are any, one group asks for it."""

    def __init__(self, start: Callable[["Group"], asyncio.Task[None]]) -> None:
        self._start = start
        self.waiting: dict[Member, None] = {}  # in order
        self.asking: Group | None = None
        self.running: Group | None = None
        self.most_in_turn = 8  # how many writes that need calls of their own fit in a group
        self.unsplittable: set[str] = set()  # tools whose reply was not as the pack says

    def add(self, member: Member) -> None:
        self.waiting[member] = None
        self._ask(member)

    def put_back(self, members: list[Member]) -> None:
        """Let them go first in the next group. Call this before the lock is released."""
        if members := [each for each in members if not each.answer.done()]:
            self.waiting = dict.fromkeys(members) | self.waiting
            self._ask(members[0])

    def leave(self, member: Member) -> None:
        """Its caller has gone before Begin. A group that nobody waits for is stopped."""
        self._drop([member])
        group = self.running
        if group and all(each.answer.done() and not each.begun for each in group.members):
            group.task.cancel()

    def remove(self, arrived_by: float = float("inf")) -> list[Member]:
        """The group that asks takes out those that have waited since this time, and stops asking.

        A new group asks for the others, so that nothing they do can cancel or wait for this one.
        """
        removed = [*takewhile(lambda each: each.arrived <= arrived_by, self.waiting)]
        self.asking = None
        self._drop(removed)
        return removed

    def take(self, present: list[Member]) -> list[Member]:
        """Those that join these members of the group that holds the lock."""
        taken = self._choose(present) if present or len(self.waiting) > 1 else [*self.waiting]
        self._drop(taken)
        return taken

    def _drop(self, members: list[Member]) -> None:
        for member in members:
            self.waiting.pop(member, None)
        if self.waiting:
            self._ask(next(iter(self.waiting)))
        elif self.asking:
            self.asking.task.cancel()
            self.asking = None

    def _choose(self, present: list[Member]) -> list[Member]:
        """Nothing waits for company, and no write is overtaken on its items."""
        first, *others = *present, *self.waiting
        if first.write.goes_alone():
            return [first][len(present) :]
        taken, claimed = [first], set(first.write.names())
        items, size, in_turn = len(claimed), first.write.plan.size, int(self.in_turn(first))
        for member in others:
            write, names = member.write, member.write.names()
            if write.goes_alone():
                break
            if claimed.isdisjoint(names) and write.goes_with(first.write):
                items, size = items + len(names), size + write.plan.size
                in_turn += self.in_turn(member)
                full = items > write.policy.terms.most_keys or size > MOST_BYTES
                if full or in_turn > self.most_in_turn:
                    break
                taken.append(member)
            claimed.update(names)
        return taken[len(present) :]

    def in_turn(self, member: Member) -> bool:
        return bool(self.unsplittable) or not member.write.shares_calls()

    def _ask(self, member: Member) -> None:
        if not self.asking:
            self.asking = group = Group(self, member)
            group.task = self._start(group)


class Group:
    """The writes that share one lock. It has no members until the lock is granted."""

    task: asyncio.Task[None]

    def __init__(self, queue: Queue, first: Member) -> None:
        self.queue, self.store, self.lock = queue, first.write.store, first.write.lock()
        self.members: list[Member] = []
        # For the calls that are made for all. They carry no member's trace, unless it is alone.
        self.trace = Trace()
        self._granted = 0.0

    def start(self) -> None:
        """Take the first members, now that the lock is granted."""
        self.queue.running, self.queue.asking = self, None
        self.members, self._granted = [], time.monotonic()
        self.gather()

    def gather(self) -> list[Member]:
        """Take those that wait and can join, and return them."""
        if not self.queue.waiting or not (taken := self.queue.take(self.members)):
            return []
        spent, now = self.trace.backend_seconds, time.monotonic()
        self.members += taken
        self.trace = taken[0].write.call.trace if len(self.members) == 1 else Trace()
        self.trace.backend_seconds += spent
        logs.trace_id.set(self.trace.id)  # The task began with that of whoever asked first.
        for member in taken:
            member.write.call.trace.waited(now - member.arrived)
            member.backend_before = spent
        return taken

    def describe(self) -> None:
        """Give its size and wait to the metrics and to each member's span, once it is complete."""
        size, wait = len(self.members), self._granted - self.members[0].arrived
        self.store.meters.group_size.observe(size)
        self.store.meters.group_wait.observe(wait)
        facts = {"coherence.group.size": size, "coherence.group.wait": wait}
        for member in self.members:
            member.write.call.trace.describe(facts)

    def disband(self) -> None:
        """Size the next group by the time that this one took."""
        queue, store = self.queue, self.store
        if queue.running is self:
            queue.running = None
        busy = queue.waiting or len(self.members) > 1
        if busy and (in_turn := sum(map(queue.in_turn, self.members))):
            each = max(time.monotonic() - self._granted, 1e-6) / in_turn
            queue.most_in_turn = max(int(min(GROUP_SECONDS, store.timeouts.write / 4) / each), 1)
        for member in self.members:
            if member.begun:
                store.gate.leave(member.id)


async def for_each(
    given: Iterable[tuple[Member, T]], step: Callable[[Member, T], Awaitable[None]]
) -> None:
    """Take a step for each member whose caller still waits. A refusal ends that member alone."""
    for count, (member, value) in enumerate(given, 1):
        if not member.answer.done():
            try:
                await step(member, value)
            except (Refusal, Replay, ExpressionError, LedgerDown) as cause:
                member.refuse(cause)
        if not count % _BETWEEN_PAUSES:
            await asyncio.sleep(0)
