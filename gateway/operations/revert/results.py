"""What came of a revert, as its caller is told and as the journal keeps it."""

import time
from collections import Counter
from contextlib import aclosing
from dataclasses import dataclass, field

from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, Reader, timestamp
from gateway.operations import actions
from gateway.operations.revert.selection import Selection
from gateway.policy.outcome import Event, Outcome
from gateway.stores.runtime import Runtime
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

STATES = ("pending", "restored", "unchanged", "left")

_NAMED = 200  # of the keys that are left, in the journal
_LISTED = 20  # reverts
_CLOCKS_APART = 300  # seconds by which the ledger's clock may be behind the gateway's


@dataclass
class Summary:
    id: str | None  # None for a dry run. The revert's entries have it as their `chat`.
    operator: str
    stopped: bool = True  # until it has reached its end
    counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(STATES, 0)))
    left: dict[str, None] = field(default_factory=dict)  # the first keys
    began: float = field(default_factory=time.time)

    def counted(self, rows: list[Json]) -> list[Json]:
        for row in rows:
            self.counts[row["state"]] += 1
            if row.get("partly"):
                self.counts["partly"] += 1
            if row["state"] == "left" and row["key"] is not None and len(self.left) < _NAMED:
                self.left[row["key"]] = None
        return rows

    def named(self) -> Json:
        return {"id": self.id} if self.id else {}

    def to_json(self, store: str) -> Json:
        found = {**self.counts, **self.named()}
        if self.id and (self.counts["restored"] or self.counts["partly"]):
            since = timestamp((self.began - _CLOCKS_APART) * 1000)
            found["undo"] = {"store": store, "chat": self.id, "since": since}
        return found

    async def record(self, runtime: Runtime, store: Store, selection: Selection) -> None:
        for state in ("restored", "left"):
            runtime.metrics.reverted.labels(store.label, state).inc(self.counts[state])
        await actions.record(
            *(runtime, Event.REVERTED, self.operator),
            store=store.name,
            subject=selection.principal,
            count=self.counts["restored"],
            chat=self.id,
            keys=[*self.left],
            result=self.to_json(store.name) | {"stopped": self.stopped},
        )


async def finished(journal: Journal, store: str, revert: str | None) -> list[Json]:
    """Return the newest reverts that have ended, or the one with this id."""
    query = Query(store, outcome=Event.REVERTED, newest_first=True, chat=revert, lane="actions")
    found: list[Json] = []
    async with aclosing(Reader(journal, query).entries()) as entries:
        async for entry in entries:
            result = entry.get("result", {"restored": entry.get("count")})
            state = "stopped" if result.pop("stopped", False) else "done"
            about = {"operator": entry["principal"], "subject": entry.get("subject")}
            found.append(
                result | about | {"state": state, "time": entry["time"], "keys": entry["keys"]}
            )
            if len(found) == (1 if revert else _LISTED):
                break
    return found


async def undone(journal: Journal, store: str, since: int) -> dict[str, Json]:
    """By entry: the items in which it stands undone, and who last undid it, and when."""
    found: dict[str, Json] = {}
    query = Query(store, since=since, newest_first=True, having="reverts", lane="writes")
    async for entry in Reader(journal, query).entries():
        if entry["outcome"] == Outcome.APPLIED and entry["id"] not in found:
            about = {"by": entry["principal"], "time": entry["time"], "revert": entry.get("chat")}
            keys = [key for key in entry["keys"] if key not in entry.get("taken", ())]
            for each in entry["reverts"]:
                found.setdefault(each, about | {"keys": []})["keys"] += keys
    return found
