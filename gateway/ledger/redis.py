"""The ledger that replicas share. The steps themselves are in steps.lua."""

import asyncio
import hashlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from operator import methodcaller
from typing import Any, Literal
from urllib.parse import urlsplit

from redis.exceptions import NoScriptError

from gateway.config import settings
from gateway.ledger.base import (
    FORMAT,
    LANES,
    Binding,
    Closing,
    Journal,
    Ledger,
    LedgerDown,
    LedgerUnusable,
    Lock,
    Position,
    Record,
    Row,
    Status,
    View,
    new_id,
    newer_format,
)
from gateway.ledger.redis_link import Link
from gateway.ledger.retention import BATCH, most_entries, record_keys
from gateway.tasks import Tasks
from gateway.wire import jsontext
from gateway.wire.jsontext import Json, dumps, loads

_SCRIPT = resources.files(__package__).joinpath("steps.lua").read_text()
_SHA = hashlib.sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()
_STORES = "coherence:stores"
_RENEW_SECONDS = 0.75  # a quarter of the lease


def _key(store: str, name: str) -> str:
    return f"coherence:{{{store}}}:{name}"


def _row(row_id: bytes, entry: bytes) -> Row:
    ms, _, order = row_id.partition(b"-")
    return Row((int(ms), int(order)), entry)


class RedisJournal(Journal):
    def __init__(self, ledger: settings.Ledger) -> None:
        self._link = Link(ledger)

    async def _stores(self) -> list[str]:
        return sorted(name.decode() for name in await self._link.run(lambda r: r.smembers(_STORES)))

    async def streams(self, store: str | None) -> list[str]:
        stores = [store] if store else await self._stores()
        for name in stores:
            found = int(
                await self._link.run(methodcaller("hget", _key(name, "meta"), "format")) or 0
            )
            if found > FORMAT:
                raise newer_format(found)
        return [f"{name}:{lane}" for name in stores for lane in LANES]

    async def rows(
        self, stream: str, low: Position, high: Position, count: int, newest_first: bool
    ) -> list[Row]:
        store, _, lane = stream.rpartition(":")
        key, first, last = _key(store, lane), "{}-{}".format(*low), "{}-{}".format(*high)
        found = await self._link.run(
            lambda r: (
                r.xrevrange(key, last, first, count)
                if newest_first
                else r.xrange(key, first, last, count)
            )
        )
        return [_row(row_id, fields[b"entry"]) for row_id, fields in found]

    async def close(self) -> None:
        await self._link.close()


@dataclass(slots=True)
class _Store:
    keys: list[str]
    hold_ms: int = 0
    served: bool = False
    origin: str = ""  # names the state that this replica last saw, so that it notices a flush
    listed: str = ""  # the origin at which this replica last put the store's name in _STORES
    problem: str | None = None  # While it is set, steps that can wait fail at once.
    locks: set[str] = field(default_factory=set)  # ours, to be renewed


class RedisLedger(RedisJournal, Ledger):
    def __init__(self, ledger: settings.Ledger) -> None:
        super().__init__(ledger)
        self._retention = ledger.retention
        self._db = urlsplit(ledger.url).path.strip("/") or "0"
        self._known: dict[str, _Store] = {}
        self._turns: dict[str, asyncio.Future[bool]] = {}
        self._begun: dict[str, Json] = {}  # when each of our intents was recorded
        self._tasks = Tasks()
        self._releases = Tasks()
        self._listening: asyncio.Task[object] | None = None
        self._checked = False

    def _store(self, store: str) -> _Store:
        if store not in self._known:
            names = ("meta", "queue", "locks", "intents", "records")
            self._known[store] = _Store([_key(store, name) for name in names])
        return self._known[store]

    async def _step(
        self, store: str, step: str, call: Json, keys: Sequence[str] = (), body: bytes = b""
    ) -> Any:
        state = self._store(store)
        if state.problem and step in ("acquire", "view", "append", "take", "remember", "recall"):
            raise LedgerDown(state.problem)
        call |= {"origin": state.origin, "hold": state.hold_ms, "seed": new_id(), "db": self._db}
        names = [*state.keys, *(_key(store, name) for name in keys)]
        arguments = (len(names), *names, step, dumps(call), body)

        async def run(client: Any) -> Any:
            try:
                return await client.evalsha(_SHA, *arguments)
            except NoScriptError:
                return await client.eval(_SCRIPT, *arguments)

        try:
            origin, result = await self._link.run(run)
        except (LedgerDown, LedgerUnusable) as error:
            state.problem = str(error)
            if step == "status":
                raise
            raise LedgerDown(state.problem) from None
        state.origin, state.problem = origin.decode(), None
        return result

    async def status(self, store: str, hold: float) -> Status:
        state = self._store(store)
        state.hold_ms = math.ceil(hold * 1000)
        found = await self._step(store, "status", {"secret": os.urandom(32).hex()})
        if not state.served:
            state.served = True
            self._tasks.detach(self._renew(store, state))
            if self._listening:
                self._listening.cancel()
            else:
                self._tasks.detach(self._link.follow_sentinels())
            self._listening = self._tasks.detach(self._listen())
        if state.listed != (origin := state.origin):
            await self._link.run(lambda r: r.sadd(_STORES, store))
            state.listed = origin
        if not self._checked:
            self._checked = True
            try:
                await self._link.check_promises()
            except LedgerDown:
                self._checked = False
                raise
        return Status(found[0], found[1], found[2], found[3] / 1000)

    async def _listen(self) -> None:
        channels = [
            f"{state.keys[0]}:wake:{self._db}" for state in self._known.values() if state.served
        ]
        while True:
            async for message in self._link.messages(channels):
                for word in message.decode().split():
                    self._wake(word[1:], word[0] == "+")
            await asyncio.sleep(0.25)

    def _wake(self, lock_id: str, granted: bool) -> None:
        if (turn := self._turns.get(lock_id)) and not turn.done():
            turn.set_result(granted)

    async def _renew(self, store: str, state: _Store) -> None:
        """Keeps our locks alive. It also finds a dead holder, and a wake-up that went astray."""
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            if ids := list(state.locks):
                try:
                    states = await self._step(store, "renew", {"ids": ids})
                except LedgerDown:
                    states = [b"lost"] * len(ids)
                for lock_id, found in zip(ids, states, strict=True):
                    if found != b"waiting":
                        self._wake(lock_id, found == b"granted")

    async def acquire(self, lock: Lock, seconds: float) -> bool:
        state, granted = self._store(lock.store), False
        if state.problem:
            raise LedgerDown(state.problem)
        turn = self._turns[lock.id] = asyncio.get_running_loop().create_future()
        try:
            call = {"id": lock.id, "mode": lock.mode, "keys": list(lock.keys)}
            found, paused = await self._step(lock.store, "acquire", call)
            if found == b"paused":
                raise LedgerDown(
                    f"may have lost state, so writes wait {math.ceil(paused / 1000)} s more "
                    "for earlier ones to settle"
                )
            state.locks.add(lock.id)
            if found != b"waiting":
                granted = bool(found == b"granted")
                return granted
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    granted = await turn
            if not granted and state.problem:
                raise LedgerDown(state.problem)
            return granted
        finally:
            del self._turns[lock.id]
            if not granted:
                state.locks.add(lock.id)
                self.release(lock)

    def release(self, lock: Lock) -> None:
        locks = self._store(lock.store).locks
        if lock.id in locks:
            locks.remove(lock.id)
            self._releases.detach(self._release(lock))

    async def _release(self, lock: Lock) -> None:
        with suppress(LedgerDown):  # Its lease then runs out.
            await self._step(lock.store, "release", {"id": lock.id})

    async def view(
        self, store: str, keys: Sequence[str], binding: str | None = None, in_flight: bool = False
    ) -> View:
        call = {"keys": list(keys), "in_flight": in_flight}
        found = await self._step(store, "view", call, [f"bound:{binding}"] if binding else [])
        generation, tick, stored, orphans, flying, bound = found
        records = {}
        for key, value in zip(keys, stored, strict=True):
            if value:
                entry_id, written, facts = value.split(b" ", 2)
                records[key] = Record(loads(facts), entry_id == b"-", int(written))
        intents = [loads(each) for each in orphans], [loads(each) for each in flying]
        return View(generation.decode(), int(tick), records, *intents, bound and loads(bound))

    def _binding(self, binding: Binding | None) -> tuple[Json, list[str]]:
        if not binding:
            return {}, []
        value = "" if binding.value is None else jsontext.text(binding.value)
        kept = math.ceil(self._retention.idempotency * 1000)
        return {"binding": value, "binding_ms": kept}, [f"bound:{binding.name}"]

    async def begin(
        self, lock: Lock, intent: Json, hold: float, binding: Binding | None
    ) -> Literal["begun", "lost", "bound"]:
        call, keys = self._binding(binding)
        call |= {"id": lock.id, "write_ms": math.ceil(hold * 1000)}
        found, epoch, now = await self._step(lock.store, "begin", call, keys, dumps(intent))
        if found != b"begun":
            return "lost" if found == b"lost" else "bound"
        self._begun[lock.id] = {"epoch": epoch.decode(), "since": now - 60_000}
        return "begun"

    async def _close(
        self, store: str, step: str, closing: Closing, more: Json | None = None
    ) -> bool:
        entry_id = closing.entry["id"]
        call, keys = self._binding(closing.binding)
        records = {k: [r.keep, jsontext.text(r.facts)] for k, r in closing.records.items()}
        call |= {"id": entry_id, "records": records, **(more or self._begun.get(entry_id, {}))}
        if closing.generation:
            call["generation"] = closing.generation
        if closing.lane != "writes":
            call["most"] = self._retention.refusals
        done = await self._step(store, step, call, [closing.lane, *keys], dumps(closing.entry))
        if step == "settle" or (done and step == "finish"):
            self._begun.pop(entry_id, None)
            self._store(store).locks.discard(entry_id)
        return bool(done)

    async def finish(self, lock: Lock, closing: Closing) -> bool:
        return await self._close(lock.store, "finish", closing)

    async def settle(self, store: str, closing: Closing) -> bool:
        return await self._close(store, "settle", closing)

    async def append(self, store: str, closing: Closing, under: Lock | None = None) -> bool:
        return await self._close(store, "append", closing, {"under": under.id} if under else None)

    async def prune(self) -> dict[str, float]:
        if served := [store for store, state in self._known.items() if state.served]:
            await self._link.run(lambda r: r.sadd(_STORES, *served))  # A Cluster may lose it alone.
        ages = {}
        for store in await self._stores():
            found = [await self._prune_lane(store, lane) for lane in LANES]
            ages[store] = max(found)
        return ages

    async def _prune_lane(self, store: str, lane: str) -> float:
        call: Json = {"records": [], "count": 1}
        while True:
            # The size and the rows are of one instant, as another replica may be pruning too.
            now, size, oldest = await self._step(store, "prune", call, [lane])
            rows = [_row(row_id, entry) for row_id, (_, entry) in oldest]
            excess = size - most_entries(self._retention, lane)
            oldest_kept = now - self._retention.age * 1000
            going = [r for i, r in enumerate(rows) if i < excess or r.position[0] < oldest_kept]
            if not going:
                return max(now - rows[0].position[0], 0) / 1000 if rows else 0
            last = going[-1].position
            records = [each for row in going for each in record_keys(lane, row.entry)]
            call = {"records": records, "before": f"{last[0]}-{last[1] + 1}", "count": BATCH}

    async def take(self, store: str, bucket: str, calls: int, seconds: float) -> float:
        call = {"each_ms": seconds * 1000 / calls, "period_ms": seconds * 1000}
        return int(await self._step(store, "take", call, [f"rate:{bucket}"])) / 1000

    async def remember(self, store: str, notes: dict[str, str], seconds: float) -> None:
        call = {"values": list(notes.values()), "ms": math.ceil(seconds * 1000)}
        await self._step(store, "remember", call, [f"note:{name}" for name in notes])

    async def recall(self, store: str, names: Sequence[str]) -> list[str | None]:
        found = await self._step(store, "recall", {}, [f"note:{name}" for name in names])
        return [None if value is None else value.decode() for value in found]

    async def close(self) -> None:
        await self._releases.finish(1)
        await self._tasks.finish(0)
        await super().close()
