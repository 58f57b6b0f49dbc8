"""The ledger that replicas share. The steps themselves are in lua/."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from gateway.config import settings
from gateway.ledger.base import (
    Closing,
    Fence,
    Ledger,
    LedgerDown,
    Lock,
    Mark,
    Opening,
    Row,
    Status,
    Turn,
    View,
)
from gateway.ledger.erasure import Change, Table
from gateway.ledger.keys import Filed
from gateway.ledger.redis import erasing, upkeep, writes
from gateway.ledger.redis.journal import STORES
from gateway.ledger.redis.locks import Locks
from gateway.ledger.redis.oversight import RedisOversight
from gateway.ledger.redis.renaming import Renaming, intents
from gateway.ledger.redis.steps import INTENT_KEYS, NOTE_KEYS, Steps
from gateway.ledger.retention import NOTE_REFRESH_SECONDS
from gateway.ledger.rows import NO_STORE, Entry, Intent, Notes, Record, slot
from gateway.tasks import Tasks
from gateway.wire.jsontext import Json, dumps, loads, text


@dataclass(slots=True)
class _Store:
    steps: Steps
    locks: Locks
    served: bool = False
    listed: str | None = None  # the origin at which this replica last put its name in STORES


class RedisLedger(RedisOversight, Ledger):
    def __init__(self, ledger: settings.Ledger) -> None:
        super().__init__(ledger)
        self._renaming = Renaming(self._steps)
        self._known: dict[str, _Store] = {}
        self._begun: dict[str, Json] = {}  # when each of our intents was recorded
        self._tasks, self._last_words = Tasks(), Tasks()
        self._listening: asyncio.Task[object] | None = None

    def _store(self, store: str) -> _Store:
        if store not in self._known:
            steps = Steps(self._link, store)
            self._known[store] = _Store(steps, Locks(steps, self._last_words))
        return self._known[store]

    def _steps(self, store: str) -> Steps:
        return self._store(store).steps

    async def _list(self, state: _Store) -> None:
        if state.listed != (origin := state.steps.origin):
            await self._link.run(lambda r: r.sadd(STORES, state.steps.store))
            state.listed = origin

    async def status(self, store: str, hold: float) -> Status:
        state = self._store(store)
        state.steps.hold_ms = math.ceil(hold * 1000)
        try:
            await self._link.check_server()
            # Listed first: a suspension then either finds the store, or is found here.
            await self._list(state)
            found = await self._store(NO_STORE).steps.run("suspensions", {}, ["suspended"])
        except LedgerDown as error:
            state.steps.problem = str(error)
            raise
        call = {"secret": os.urandom(32).hex(), "beat": bool(self._replicas), **_copy(*found)}
        (secret, in_doubt, orphans, paused), replicated = await state.steps.replicated(
            self._replicas, "status", call, [*INTENT_KEYS, "suspended"], ()
        )
        if not state.served:
            state.served = True
            self._tasks.detach(state.locks.keep_alive())
            if self._listening:
                self._listening.cancel()
            else:
                self._tasks.detach(self._link.follow_sentinels())
            self._listening = self._tasks.detach(self._listen())
        await self._list(state)
        if not replicated:
            raise self._too_few_replicas()
        return Status(secret, in_doubt, orphans, paused / 1000)

    async def _listen(self) -> None:
        locks = {each.steps.channel: each.locks for each in self._known.values() if each.served}
        while True:
            async for channel, message in self._link.messages(locks):
                for word in message.split():
                    locks[channel].hear(*word.partition(":")[::2])
            await asyncio.sleep(0.25)

    async def claim(self, memory: str, store: str, seconds: float) -> str | None:
        return await self._renaming.claim(memory, store, seconds)

    async def acquire(self, lock: Lock, seconds: float) -> Turn:
        return await self._store(lock.store).locks.acquire(lock, seconds)

    def mark(self, lock: Lock, state: Mark) -> None:
        self._store(lock.store).locks.mark(lock, state)

    def release(self, lock: Lock) -> None:
        self._store(lock.store).locks.release(lock)

    async def view(
        self,
        store: str,
        slots: Sequence[str],
        binding: str | None = None,
        in_flight: bool = False,
        reader: str | None = None,
    ) -> View:
        steps = self._steps(store)
        steps.check()
        call = {"slots": list(slots), "in_flight": in_flight}
        call |= {} if reader is None else {"reader": slot(reader)}
        keys = [*INTENT_KEYS, "records", "notes", *([f"bound:{binding}"] if binding else [])]
        generation, tick, stored, noted, begun, bound = await steps.run("view", call, keys)
        records = {name: _record(each) for name, each in zip(slots, stored, strict=True) if each}
        notes = {name: loads(each) for name, each in zip(slots, noted, strict=True) if each}
        orphans, flying = map(intents, begun)
        return View(
            generation.decode(), int(tick), records, orphans, flying, bound and loads(bound), notes
        )

    async def begin(self, lock: Lock, openings: Sequence[Opening], hold: float) -> list[Fence]:
        steps = self._store(lock.store).steps
        sent = await writes.of_openings(self._retention, lock, openings)
        sent.call |= {"id": lock.id, "write_ms": math.ceil(hold * 1000)}
        (found, epoch, now), replicated = await steps.replicated(
            self._replicas, "begin", sent.call, sent.keys, sent.bodies
        )
        begun = [*compress(sent.call["writes"], (each == b"BEGUN" for each in found))]
        if begun and not replicated:
            await steps.run("retract", {"id": lock.id, "writes": begun}, sent.keys)
            raise self._too_few_replicas()
        when = {"lock": lock.id, "epoch": epoch.decode(), "since": now - 60_000}
        self._begun.update((each["id"], when) for each in begun)
        return [Fence[each.decode()] for each in found]

    async def _record(self, store: str, step: str, sent: writes.Writes, more: Json) -> Any:
        replicas = 0 if step == "append" else self._replicas
        found, replicated = await self._steps(store).replicated(
            replicas, step, sent.call | more, sent.keys, sent.bodies
        )
        if step == "finish" and not replicated:  # A failover would leave it as `unknown`.
            raise self._too_few_replicas()
        return found

    async def finish(self, lock: Lock, closings: Sequence[Closing]) -> bool:
        sent = await writes.of_closings(self._retention, closings)
        done, ended = await self._record(lock.store, "finish", sent, {"id": lock.id})
        for each in closings if done else ():
            self._begun.pop(each.entry.id, None)
        if ended:
            self._store(lock.store).locks.ended(lock.id)
        return bool(done)

    async def conclude(self, store: str, closing: Closing) -> bool:
        sent = await writes.of_closings(self._retention, [closing])
        sent.call["writes"][0] |= (when := self._begun.get(closing.entry.id, {}))
        done, ended = await self._record(store, "conclude", sent, {})
        self._begun.pop(closing.entry.id, None)
        if ended and when:
            self._store(store).locks.ended(when["lock"])
        return bool(done)

    async def append(self, store: str, closing: Closing, under: Lock | None = None) -> bool:
        state = self._store(store)
        if state.served:
            state.steps.check()
        else:
            await self._link.run(lambda r: r.sadd(STORES, store))
        sent = await writes.of_closings(self._retention, [closing])
        more = {"under": state.locks.place(under)} if under else {}
        return bool(await self._record(store, "append", sent, more))

    async def set_last_scan(self, store: str, state: Json) -> None:
        await self._steps(store).chore("set_last_scan", {}, (), [dumps(state)])

    async def prune(self, histories: Mapping[str, settings.History | None]) -> dict[str, float]:
        listed, ages = await self._stores(), {}
        served = {store for store, state in self._known.items() if state.served}
        if lost := served.difference(listed):  # A Cluster may lose that key alone.
            await self._link.run(lambda r: r.sadd(STORES, *lost))
        for store in sorted(served.union(listed)):
            ages[store] = await upkeep.prune(self._steps(store), self._retention, histories)
        return ages

    async def strays(self, served: Collection[str]) -> list[Intent]:
        return await self._renaming.strays(sorted(set(await self._stores()).difference(served)))

    async def take(
        self, store: str, bucket: str, calls: int, seconds: float, count: int = 1
    ) -> float:
        steps = self._steps(store)
        steps.check()
        call = {"cost_ms": count * seconds * 1000 / calls, "period_ms": seconds * 1000}
        return int(await steps.run("take", call, [f"rate:{bucket}"])) / 1000

    async def remember(self, store: str, notes: Notes) -> None:
        steps = self._steps(store)
        steps.check()
        call = {"notes": writes.noted(notes), "refresh_ms": NOTE_REFRESH_SECONDS * 1000}
        await steps.run("remember", call, NOTE_KEYS)

    async def suspend(self, principal: str, suspended: bool, entry: Entry) -> None:
        await self._link.run(lambda r: r.sadd(STORES, NO_STORE))
        more = {"principal": text(principal), "suspended": suspended}
        sent = await writes.of_closings(self._retention, [Closing(entry, "actions")])
        sent.keys.append("suspended")
        found = await self._record(NO_STORE, "suspend", sent, more)
        served = (store for store, state in self._known.items() if state.served)
        for store in {*await self._stores(), *served} - {NO_STORE}:
            await self._steps(store).replicated(
                self._replicas, "copy_suspended", _copy(*found), ["suspended"], ()
            )

    def scan(self, store: str, table: Table) -> AsyncIterator[list[tuple[str, bytes]]]:
        return erasing.scan(self._steps(store), table)

    async def rewrite(self, store: str, table: Table, changes: Sequence[Change]) -> None:
        await erasing.rewrite(self._steps(store), table, changes)

    async def refile(self, store: str, lane: str, changes: Sequence[tuple[Row, Filed]]) -> bool:
        return await erasing.refile(self._steps(store), lane, changes)

    async def scrub(self, store: str) -> str | None:
        return await erasing.scrub(self._steps(store))

    async def close(self) -> None:
        for state in self._known.values():
            state.locks.close()
        await self._last_words.finish(1)
        await self._tasks.finish(0)
        await super().close()


def _copy(edition: int, suspended: list[bytes]) -> Json:
    return {"edition": edition, "suspended": [name.decode() for name in suspended]}


def _record(stored: bytes) -> Record:
    entry_id, tick, facts = stored.split(b" ", 2)
    return Record(**loads(facts), keep=entry_id == b"-", tick=int(tick))
