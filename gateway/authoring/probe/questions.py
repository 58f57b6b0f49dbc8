"""The questions that the probe asks of a shared memory."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from gateway.authoring.client import Client
from gateway.authoring.probe.scratch import Reply, Scratch, Stuck
from gateway.cel.expression import ExpressionError
from gateway.failure import Failure
from gateway.wire.jsontext import Json

WRITERS = 8
WRITES, MOST_WRITES = 200, 1000  # A word has three digits.
_SAMPLES = 5
_MOST_REFUSALS = 200  # in a row, of all writers together
_RETRIED = ("", "conflict", "busy", "unavailable")


@dataclass
class Verdict:
    ok: bool | None  # None where the pack promises nothing, or the replies do not settle it
    text: str
    facts: Json = field(default_factory=dict)


class Operator(Protocol):
    """What only the operator of the probe's gateway can do."""

    vandal: Client  # an agent, all of whose writes can be reverted
    around: Client  # straight to the gateway's own copy of the server
    other: Scratch  # an item that the gateway has never written

    async def revert(self, *, dry_run: bool) -> list[str]:
        """Why each item that is left, is."""

    async def scan(self) -> tuple[int, Collection[str]]:
        """How many items had changed, and the revision of each item. Raises Failure."""


class Trial:
    """One item and its agents. Every value written is a new word, or several."""

    def __init__(
        self,
        item: Scratch,
        agents: list[Client],
        progress: Callable[[str], None],
        writes: int,
        operator: Operator | None,
    ) -> None:
        self._item, self._agents, self._progress = item, agents, progress
        self._writes, self._operator = writes, operator
        self._alice, self._bob = agents[:2]

    async def begin(self) -> None:
        (await self._item.create(self._alice, "w-start")).accepted()
        await self._item.showing(self._alice, "w-start")

    async def _set(self, word: str) -> Reply:
        read = (await self._item.read(self._alice)).accepted()
        return (await self._item.correct(self._alice, word, read)).accepted()

    async def _race(self, first: str, second: str) -> tuple[Reply, list[str]]:
        """Bob's reply, and what the item holds in the end."""
        item = self._item
        stale = (await item.read(self._bob)).accepted()
        await self._set(first)
        await item.showing(self._alice, first)
        reply = await item.correct(self._bob, second, stale)
        if reply.outcome not in ("", "conflict"):
            reply.accepted()
        read, _ = await item.wait_for(self._bob, second, 0 if reply.refused else item.patience)
        return reply, item.words(read)

    async def different_values(self) -> Verdict:
        reply, words = await self._race("w-first", "w-second")
        winner, text = {
            (True, False): ("first", "the first wins"),
            (False, True): ("second", "the second wins"),
            (True, True): ("both", "both are stored"),
            (False, False): ("neither", "both are lost"),
        }["w-first" in words, "w-second" in words]
        facts = {"winner": winner, "told": reply.refused}
        return Verdict(reply.refused and winner == "first", f"{text}; {_told(reply)}", facts)

    async def same_value(self) -> Verdict:
        reply, _ = await self._race("w-same", "w-same")
        return Verdict(reply.refused, _told(reply), {"told": reply.refused})

    async def visibility(self) -> Verdict:
        longest = 0.0
        for word in (f"w-seen{number}" for number in range(_SAMPLES)):
            await self._set(word)
            acknowledged = time.monotonic()
            _, reads = await self._item.showing(self._bob, word)
            longest = max(longest, time.monotonic() - acknowledged if reads > 1 else 0)
        text = f"up to {longest * 1000:.0f} ms" if longest else "on the first read"
        return Verdict(True, text, {"seconds": round(longest, 3)})

    async def dropped_write(self) -> Verdict:
        item = self._item
        needed = await self._set("w-twice")
        read, _ = await item.showing(self._alice, "w-twice")
        needless = await item.correct(self._alice, "w-twice", read)
        # Creating what exists is the write that servers drop in silence.
        if not item.has_assigned_key and not (await item.create(self._bob, "w-again")).refused:
            read, _ = await item.wait_for(self._bob, "w-again", item.pack.visible_within + 1)
            if "w-again" not in item.words(read):
                return Verdict(False, "no: it acknowledged a dropped write")
        if not needless.outcome:
            if needless.refused:
                return Verdict(True, "yes: a needless write is refused")
            if needless.texts == needed.texts:
                return Verdict(False, "no: one reply, change or none")
            return Verdict(None, "perhaps: the replies differ")
        if not item.pack.lookups():
            return Verdict(None, "no lookup, so writes are `unverified`")
        if needless.outcome == "unverified":
            return Verdict(False, "no: `unverified`; the rule needs `expect`")
        if needless.outcome != "failed":
            needless.accepted()
        return Verdict(True, f"yes: `{needless.outcome}`")

    async def concurrent_writes(self) -> Verdict:
        acknowledged: list[str] = []
        refusals, stopped = 0, False
        # Those who were refused retry in turn, or a slow server would spend minutes refusing them.
        turn = asyncio.Lock()

        async def settled(agent: Client, word: str) -> bool:
            nonlocal refusals
            if stopped or refusals >= _MOST_REFUSALS:
                return True
            if not await self._add(agent, word):
                refusals += 1
                return False
            acknowledged.append(word)
            refusals = 0
            self._progress(f"{len(acknowledged)} of {self._writes} acknowledged")
            return True

        async def add_words(index: int) -> None:
            agent = self._agents[index]
            for word in (f"w-{number:03}" for number in range(index, self._writes, WRITERS)):
                if not await settled(agent, word):
                    async with turn:
                        while not await settled(agent, word):
                            pass

        writers = [asyncio.ensure_future(add_words(index)) for index in range(WRITERS)]
        try:
            await asyncio.gather(*writers)
        finally:
            stopped = True  # If one writer fails, the others end before the item is removed.
            await asyncio.wait(writers)
        if not acknowledged:
            raise Stuck(f"none of {_MOST_REFUSALS} concurrent writes was acknowledged")
        wait = self._item.pack.visible_within
        read, _ = await self._item.wait_for(self._alice, acknowledged[-1], wait)
        kept = len(set(acknowledged) & set(self._item.words(read)))
        facts = {"acknowledged": len(acknowledged), "kept": kept}
        return Verdict(kept == self._writes, f"{kept} of {len(acknowledged)}", facts)

    async def _add(self, agent: Client, word: str) -> bool:
        item = self._item
        if item.steps.append:
            reply = await item.write(agent, item.steps.append, word)
        elif not (reply := await item.read(agent)).refused:
            try:
                reply = await item.correct(agent, " ".join([*item.words(reply), word]), reply)
            except (ExpressionError, Stuck):
                if reply.outcome:
                    raise
                return False  # Unguarded, a read can meet a write half done.
        if reply.outcome not in _RETRIED:
            reply.accepted()
        return not reply.refused

    async def damage_undone(self) -> Verdict:
        item, operator = self._item, self._operator
        if not operator:
            return Verdict(None, "not asked")
        if not any(lookup.restore for lookup in item.pack.lookups()):
            lacks = "`restore`" if item.pack.lookups() else "lookup"
            return Verdict(None, f"no: the pack has no {lacks}", {"restores": []})
        read = (await item.read(operator.vandal)).accepted()
        words = sorted(item.words(read))
        (await item.correct(operator.vandal, "w-damage", read)).accepted()
        if cannot := await operator.revert(dry_run=True):
            return Verdict(None, f"no: {cannot[0]}", {"restores": []})
        if wrong := await self._put_back(operator, words):
            return Verdict(False, f"no: {wrong}", {"restores": []})
        restores = ["overwrite"]
        if not item.steps.remove:
            return Verdict(True, "yes: an overwrite", {"restores": restores})
        await item.remove(operator.vandal)
        if cannot := await operator.revert(dry_run=True):
            facts = {"restores": restores, "why": cannot[0]}
            return Verdict(True, "yes: an overwrite, but not all of a delete", facts)
        item.may_exist = True
        if wrong := await self._put_back(operator, words):
            return Verdict(False, f"not a delete: {wrong}", {"restores": restores})
        return Verdict(True, "yes: an overwrite, and a delete", {"restores": [*restores, "delete"]})

    async def change_found(self) -> Verdict:
        if not (operator := self._operator):
            return Verdict(None, "not asked")
        if not self._item.pack.scan:
            return Verdict(None, "no: the pack has no `scan`")
        if not (item := operator.other).may_exist:
            return Verdict(None, "not measured")
        try:
            await operator.scan()
            read = (await item.read(operator.around)).accepted()
            (await item.correct(operator.around, "w-around", read)).accepted()
            await item.showing(operator.around, "w-around")
            changed, revisions = await operator.scan()
        except Failure as failure:
            return Verdict(False, f"no: {failure}")
        given = (await item.read(self._alice)).accepted().revisions.split(",")
        if not changed:
            return Verdict(False, "no: the scan missed it")
        if not any(each in revisions for each in given):
            return Verdict(False, "no: the scan and a read give it different revisions")
        return Verdict(True, "yes")

    async def _put_back(self, operator: Operator, words: list[str]) -> str | None:
        """What went wrong, if anything."""
        if left := await operator.revert(dry_run=False):
            return left[0]
        read = (await self._item.read(self._alice)).accepted()
        return None if sorted(self._item.words(read)) == words else "it holds something else"


def _told(reply: Reply) -> str:
    if not reply.refused:
        return "nobody is told"
    return "the loser is told" + ("" if reply.result.get("isError") else ", in text only")


def titles(writes: int) -> dict[str, str]:
    """By each question's letter."""
    return {letter: title.format(writes=writes) for letter, (title, _) in QUESTIONS.items()}


QUESTIONS: dict[str, tuple[str, Callable[[Trial], Awaitable[Verdict]]]] = {
    "a": ("Two corrections from one read", Trial.different_values),
    "b": ("Both write the same value", Trial.same_value),
    "c": ("Another reader sees a write", Trial.visibility),
    "d": ("Can tell a no-op from a drop", Trial.dropped_write),
    "e": ("Kept of {writes} concurrent writes", Trial.concurrent_writes),
    "f": ("A revert undoes damage", Trial.damage_undone),
    "g": ("A change around it is found", Trial.change_found),
}
