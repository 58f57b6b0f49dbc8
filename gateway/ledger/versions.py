"""Versions as they are stored: each compressed by itself, so that each can be erased."""

import asyncio
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.ledger.rows import Entry, Version, slot
from gateway.wire.jsontext import dumps, loads

_SMALL = 256  # bytes, which compressing would not make fewer
_LARGE = 64 * 1024


class Packed(NamedTuple):
    slot: str
    revision: str
    body: bytes

    @property
    def name(self) -> str:
        return f"{self.slot} {self.revision}"


async def pack(groups: Iterable[Sequence[Version]]) -> list[list[Packed]]:
    """Pack each write's versions, on another thread if together they are large."""
    texts = [
        [(each, dumps([each.key, each.lookup, each.target, each.content])) for each in group]
        for group in groups
    ]

    def compress() -> list[list[Packed]]:
        return [[_packed(each, raw) for each, raw in group] for group in texts]

    size = sum(len(raw) for group in texts for _, raw in group)
    return await asyncio.to_thread(compress) if size > _LARGE else compress()


def _packed(version: Version, raw: bytes) -> Packed:
    body = zlib.compress(raw) if len(raw) > _SMALL else raw
    return Packed(slot(version.key), version.revision, body)


def unpack(revision: str, body: bytes) -> Version:
    key, lookup, target, content = loads(body if body[:1] == b"[" else zlib.decompress(body), 256)
    return Version(key, revision, content, lookup, target)


def left_by(entry: Entry, packed: Sequence[Packed]) -> list[tuple[str, str]]:
    """The slot and revision of each item that the entry leaves with no version in `packed`."""
    given = {each.slot for each in packed}
    found = ((slot(key), revision or "") for key, revision in (entry.after or {}).items())
    return [each for each in found if each[0] not in given]
