"""Versions as they are stored: each compressed by itself, so that each can be erased.

A body is "#", a digest of the content, and the JSON, which is compressed unless it is small.
A revision is short enough for an author to give two contents the same one, and the digest tells
them apart. Once a ledger has been given both, it puts "!" before the body: the revision then
stands for neither. A body from format 2 has no digest, so another under its name is stored in
front of it, and the two are compared when they are read.
"""

import asyncio
import hashlib
import zlib
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Any

from msgspec import Struct

from gateway.ledger.rows import Entry, Version, slot
from gateway.policy.outcome import Event
from gateway.wire.jsontext import dumps, loads

_SMALL = 256  # bytes, which compressing would not make fewer
_LARGE = 64 * 1024
_HEAD = 17  # "#" and the digest


class Standing(IntEnum):
    """What a version is to its item, which decides when it is dropped."""

    NEWEST = 1  # what the item holds, as far as is known
    REPLACED = 0
    LAST = -1  # the last that is kept of an item that was deleted, or has grown too large
    VANISHED = -2  # the last of an item that was removed around the gateway
    ATTEMPT = -3  # what a write tried that ended in a conflict


class Packed(Struct, frozen=True):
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
    return Packed(slot(version.key), version.revision, _head(version.content) + body)


def _head(content: Any) -> bytes:
    return b"#" + hashlib.sha256(dumps(content, sort=True)).digest()[: _HEAD - 1]


def is_attempt(revision: str) -> bool:
    """An attempt has its entry's id in place of a revision, and that is longer."""
    return len(revision) == 24


def combined(old: bytes, new: bytes) -> bytes:
    """Return what to store when `new` comes under the name of `old`. versions.lua does the same."""
    if old[:1] == b"#":
        return old if old[:_HEAD] == new[:_HEAD] else b"!" + old
    return old if old[:1] == b"!" or old == new[_HEAD:] else new + b"\n" + old


def unpack(revision: str, body: bytes) -> Version | None:
    """Return the version, or None if its revision has stood for two different contents."""
    *later, first = contents(revision, body)
    differ = any(_head(each.content) != _head(first.content) for each in later)
    return None if differ or body[:1] == b"!" else first


def contents(revision: str, body: bytes) -> list[Version]:
    """Return all that a body holds, whether or not it can be trusted."""
    found, body = [], body.removeprefix(b"!")
    body = body[_HEAD:] if body[:1] == b"#" else body
    while body:
        if body[:1] == b"[":
            raw, _, body = body.partition(b"\n")
        else:
            stream = zlib.decompressobj()
            raw, body = stream.decompress(body), stream.unused_data[1:]
        key, lookup, target, content = loads(raw, 256)
        found.append(Version(key, revision, content, lookup, target))
    return found


def left_by(entry: Entry, packed: Sequence[Packed]) -> list[tuple[str, str, Standing]]:
    """List the items that the entry leaves with no version in `packed`.

    Each has its slot, its revision, and what becomes of a newest version with another revision.
    """
    given = {each.slot for each in packed}
    gone = Standing.VANISHED if entry.outcome is Event.DRIFT else Standing.LAST
    return [
        (name, revision or "", Standing.LAST if revision else gone)
        for key, revision in (entry.after or {}).items()
        if (name := slot(key)) not in given
    ]
