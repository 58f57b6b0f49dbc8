"""Reads a Redis ledger of any format, and writes nothing."""

from collections.abc import AsyncIterator, Sequence
from itertools import zip_longest
from operator import methodcaller
from typing import Any

from gateway.config import settings
from gateway.ledger.base import FORMAT, LANES, Fact, Journal, Position, Row, newer_format
from gateway.ledger.keys import Filed
from gateway.ledger.redis.link import Link, Script
from gateway.ledger.retention import BATCH_BYTES, READ_BATCH
from gateway.ledger.rows import NO_STORE
from gateway.ledger.versions import Packed
from gateway.wire.jsontext import dumps, loads

STORES = "coherence:stores"

_ROWS, _KEPT = Script.of("rows"), Script.of("kept")
_PLACE = 24


def key(store: str, name: str) -> str:
    return f"coherence:{{{store}}}:{name}"


def lane_keys(lane: str) -> list[str]:
    return [f"journal:{lane}", f"index:{lane}"]


def place(position: Position) -> str:
    return "".join(f"{min(part, 2**48 - 1):012x}" for part in position)


def member(entry: Filed, position: Position | None = None) -> bytes:
    return "".join([place(position) if position else "", *entry.terms]).encode() + entry.body


def row(stored: bytes) -> Row:
    position = int(stored[: _PLACE // 2], 16), int(stored[_PLACE // 2 : _PLACE], 16)
    return Row(position, stored[stored.index(b"{") :])


def stream_row(row_id: bytes, entry: bytes) -> Row:
    ms, _, order = row_id.partition(b"-")
    return Row((int(ms), int(order)), entry)


class RedisJournal(Journal):
    def __init__(self, ledger: settings.Ledger) -> None:
        self._link = Link(ledger)

    async def _stores(self) -> list[str]:
        return sorted(name.decode() for name in await self._link.run(lambda r: r.smembers(STORES)))

    async def streams(self, store: str | None, indexed: bool = False) -> list[str]:
        stores = [store] if store else await self._stores()
        for name in stores:
            found = int(
                await self._link.run(methodcaller("hget", key(name, "meta"), "format")) or 0
            )
            if found > FORMAT:
                raise newer_format(found)
        return [f"{name}:{lane}" for name in stores for lane in LANES]

    async def rows(
        self,
        stream: str,
        low: Position,
        high: Position,
        count: int,
        newest_first: bool,
        term: str | None = None,
    ) -> list[Row]:
        store, _, lane = stream.rpartition(":")
        ask: dict[str, Any] = {"low": place(low), "high": place(high), "term": term or ""}
        ask |= {"first_id": "{}-{}".format(*low), "last_id": "{}-{}".format(*high)}
        ask |= {"count": count, "bytes": BATCH_BYTES, "newest_first": newest_first}
        keys = [key(store, name) for name in (*lane_keys(lane), lane)]
        members, older = await self._link.call(_ROWS, keys, [dumps(ask)])
        found = [*map(row, members), *(stream_row(row_id, entry) for row_id, (_, entry) in older)]
        return sorted(found, reverse=newest_first)[:count]

    async def packed(self, store: str, wanted: Sequence[tuple[str, str]]) -> list[bytes | None]:
        if not wanted:
            return []
        names = [f"{slot} {revision}" for slot, revision in wanted]
        return list(await self._link.run(lambda r: r.hmget(key(store, "versions"), names)))

    async def kept(
        self, store: str, *, newest: bool, bodies: bool = True
    ) -> AsyncIterator[list[Packed]]:
        keys = [key(store, name) for name in ("versions", "heads", "attempt")]
        ask = {"newest": newest, "bodies": bodies, "count": READ_BATCH, "bytes": BATCH_BYTES}
        cursor, seen = b"", set()  # Redis may give a row twice.
        while cursor != b"0":
            asked = dumps(ask | {"cursor": cursor.decode() or "0"})
            cursor, names, found = await self._link.call(_KEPT, keys, [asked])
            batch = []
            for name, body in zip_longest(names.decode().split(",") if names else (), found):
                slot, _, revision = name.partition(" ")
                if (identity := slot if newest else name) not in seen:
                    seen.add(identity)
                    batch.append(Packed(slot, revision, body or b""))
            if batch:
                yield batch

    async def fact(self, store: str, name: Fact) -> bytes | None:
        found: bytes | None = await self._link.run(lambda r: r.hget(key(store, "meta"), name))
        return found

    async def suspended(self) -> frozenset[str]:
        found = await self._link.run(lambda r: r.smembers(key(NO_STORE, "suspended")))
        return frozenset(map(loads, found))

    async def close(self) -> None:
        await self._link.close()
