"""Holds, reads and notices on Redis."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from gateway.config import settings
from gateway.ledger.base import Closing, LedgerDown, now_ms
from gateway.ledger.oversight import HOLD_DEPTH, Oversight, oldest_first
from gateway.ledger.redis import writes
from gateway.ledger.redis.journal import RedisJournal, key
from gateway.ledger.redis.steps import HOLD_KEYS, NOTICE_KEYS, Steps
from gateway.ledger.rows import Hold, Notice, Read, slot
from gateway.wire.jsontext import Json, dumps, loads, text


class RedisOversight(RedisJournal, Oversight):
    def __init__(self, ledger: settings.Ledger) -> None:
        super().__init__(ledger)
        self._retention, self._replicas = ledger.retention, ledger.min_replicas

    @abstractmethod
    def _steps(self, store: str) -> Steps: ...

    def _too_few_replicas(self) -> LedgerDown:
        return LedgerDown(f"is not confirmed by ledger.min_replicas ({self._replicas}) replicas")

    async def _change_holds(
        self, store: str, step: str, call: Json, closing: Closing | None, *bodies: bytes
    ) -> Any:
        sent = await writes.of_closings(self._retention, [closing] if closing else [])
        keys = [*sent.keys, *HOLD_KEYS, *NOTICE_KEYS]
        found, replicated = await self._steps(store).replicated(
            self._replicas, step, sent.call | call, keys, [*sent.bodies, *bodies]
        )
        if not replicated:
            raise self._too_few_replicas()
        return found

    async def hold(self, hold: Hold, most: int, closing: Closing | None) -> str | None:
        call = {"id": hold.id, "name": hold.name, "principal": slot(hold.principal)}
        limits = {"expires": hold.expires, "most_holds": most}
        found = await self._change_holds(
            hold.store, "hold", call | limits, closing, dumps(hold[:-1]), dumps(hold.body)
        )
        return str(found.decode()) if found else None

    async def holds(self) -> list[Hold]:
        stores = await self._stores()

        async def ask(client: Any) -> Any:
            pipeline = client.pipeline(transaction=False)
            for store in stores:
                pipeline.hvals(key(store, "holds"))
            return await pipeline.execute()

        return oldest_first(head for found in await self._link.run(ask) for head in found)

    async def held(self, hold_id: str) -> Hold | None:
        if not (hold := next((each for each in await self.holds() if each.id == hold_id), None)):
            return None
        body = await self._link.run(lambda r: r.hget(key(hold.store, "held"), hold_id))
        return hold._replace(body=loads(body, HOLD_DEPTH)) if body else None

    async def end_hold(
        self, store: str, hold_id: str, closing: Closing | None, notices: Sequence[Notice]
    ) -> bool:
        call = {"id": hold_id, **_posting(notices)}
        return bool(await self._change_holds(store, "end_hold", call, closing))

    async def add_reads(self, store: str, reads: Sequence[Read]) -> None:
        rows = [(f"{each.slot} {each.name}", each.first, each.last) for each in reads]
        await self._steps(store).chore("add_reads", {"reads": rows}, ["reads"])

    async def reads(self, store: str, slots: Sequence[str]) -> list[Read]:
        wanted = [*dict.fromkeys(slots)]
        found = await self._steps(store).chore("reads", {"slots": wanted}, ["reads"])
        return [_read(row.decode()) for rows in found for row in rows]

    async def post(self, store: str, notices: Sequence[Notice]) -> None:
        await self._steps(store).chore("post", _posting(notices), NOTICE_KEYS)

    async def _notices(self, store: str, step: str, **call: str) -> Any:
        steps = self._steps(store)
        steps.check()  # A call waits for this.
        return await steps.chore(step, {"now": now_ms(), **call}, NOTICE_KEYS)

    async def addressees(self, store: str) -> dict[str, int]:
        found = loads(await self._notices(store, "addressees"))
        return {to: int(due) for to, due in found.items()}

    async def take_notices(self, store: str, to: str) -> list[Notice]:
        rows = await self._notices(store, "take_notices", to=to)
        return [
            Notice(who.decode(), loads(name), loads(body), *at) for who, name, body, *at in rows
        ]


def _posting(notices: Sequence[Notice]) -> Json:
    rows = [(f"{n.to} {text(n.name)}", text(n.body), n.due, n.expires) for n in notices]
    return {"notices": rows}


def _read(row: str) -> Read:
    slot, _, rest = row.partition(" ")
    name, first, last = rest.rsplit(" ", 2)
    return Read.named(slot, name, int(first), int(last))
