"""Openings and closings as the script takes them: a call, its keys, and the bodies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from gateway.config.settings import Retention
from gateway.ledger.base import Closing, Lock, Opening
from gateway.ledger.keys import filed
from gateway.ledger.redis.journal import lane_keys, member
from gateway.ledger.redis.steps import INTENT_KEYS, NOTE_KEYS, VERSION_KEYS
from gateway.ledger.retention import NOTE_REFRESH_SECONDS
from gateway.ledger.rows import Binding, Notes, slot
from gateway.ledger.versions import Packed, left_by, pack
from gateway.wire.jsontext import Json, dumps, text

_FIRST_BODY = 3  # its place in ARGV, after the step's name and the call


@dataclass(slots=True)
class Writes:
    call: Json
    keys: list[str]
    bodies: list[bytes] = field(default_factory=list)

    @classmethod
    def empty(cls, retention: Retention, *keys: str) -> "Writes":
        call = {"writes": [], "binding_ms": math.ceil(retention.idempotency * 1000)}
        call["refresh_ms"] = NOTE_REFRESH_SECONDS * 1000
        return cls(call, [*INTENT_KEYS, *VERSION_KEYS, *keys])

    def add(
        self, write: Json, body: bytes, versions: Sequence[Packed], binding: Binding | None
    ) -> None:
        write["at"] = _FIRST_BODY + len(self.bodies)
        write["versions"] = [each.name for each in versions]
        if binding:
            write["bound"] = f"bound:{binding.name}"
            write["binding"] = "" if binding.value is None else text(binding.value)
            self.keys.append(write["bound"])
        self.call["writes"].append(write)
        self.bodies += [body, *(each.body for each in versions)]


async def of_openings(retention: Retention, lock: Lock, openings: Sequence[Opening]) -> Writes:
    writes, packed = (
        Writes.empty(retention, "suspended"),
        await pack(each.versions for each in openings),
    )
    for opening, versions in zip(openings, packed, strict=True):
        write: Json = {"id": opening.intent.entry.id}
        if opening.principal is not None:
            write["principal"] = text(opening.principal)
        body = dumps(replace(opening.intent, lock=lock.id).to_json())
        writes.add(write, body, versions, opening.binding)
    return writes


async def of_closings(retention: Retention, closings: Sequence[Closing]) -> Writes:
    """They are all of one lane."""
    lane = closings[0].lane if closings else "writes"
    writes = Writes.empty(retention, "records", *lane_keys(lane))
    if any(each.notes for each in closings):
        writes.keys += NOTE_KEYS
    if lane != "writes":
        writes.call |= {"most": retention.refusals, "attempts": lane == "conflicts"}
    packed = await pack(each.versions for each in closings)
    for closing, versions in zip(closings, packed, strict=True):
        records = {name: [r.keep, text(r.facts())] for name, r in closing.records.items()}
        write: Json = {"id": closing.entry.id, "records": records}
        left = left_by(closing.entry, versions)
        write["left"] = [(f"{name} {now}", standing.name.lower()) for name, now, standing in left]
        if closing.generation:
            write["generation"] = closing.generation
        if closing.notes:
            write["notes"] = noted(closing.notes)
        writes.add(write, member(filed(closing.entry, lane)), versions, closing.binding)
    return writes


def noted(notes: Notes) -> Json:
    reader = slot(notes.reader)
    return {f"{name} {reader}": None if v is None else text(v) for name, v in notes.seen.items()}
