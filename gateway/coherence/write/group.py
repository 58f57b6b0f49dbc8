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
        self.waiting.pop(member, None)
        if self.asking and not self.waiting:
            self.asking.task.cancel()
            self.asking = None
        group = self.running
        if group and all(each.answer.done() and not each.begun for each in group.members):
            group.task.cancel()

    def remove(self, arrived_by: float = float("inf")) -> list[Member]:
        """Take out those that have waited since this time, which the caller must then refuse."""
        removed = [*takewhile(lambda each: each.arrived <= arrived_by, self.waiting)]
        for member in removed:
            del self.waiting[member]
        if not self.waiting:
            self.asking = None
        return removed

    def take(self) -> list[Member]:
        """The members of the group that has been granted the lock."""
        taken = self._choose() if len(self.waiting) > 1 else [*self.waiting]
        for member in taken:
            del self.waiting[member]
        self.running, self.asking = self.asking, None
        if self.waiting:
            self._ask(next(iter(self.waiting)))
        return taken

    def _choose(self) -> list[Member]:
        """Nothing waits for company, and no write is overtaken on its items."""
        first, *others = self.waiting
        if first.write.goes_alone():
            return [first]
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
        return taken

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

    def gather(self) -> None:
        """Take the members, now that the lock is granted."""
        self.members = members = self.queue.take()
        self._granted = now = time.monotonic()
        for member in members:
            member.write.call.trace.waited(now - member.arrived, len(members))
        if len(members) == 1:
            self.trace = members[0].write.call.trace
        self.store.meters.group_size.observe(len(members))
        self.store.meters.group_wait.observe(now - members[0].arrived)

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
