"""Revisions: short names for one state of one item, which need nothing stored."""

import functools
import re
from hashlib import blake2b
from typing import Any

from msgspec import Struct

from gateway.wire.digest import digest
from gateway.wire.jsontext import dumps

_TAG = 4  # the characters that depend on the key alone
_MARK = "-"
_MOST_CANDIDATES = 100  # A caller can make all its keys and revisions start alike.
_TOKEN = re.compile(r"([0-9a-f]{16})(?:-(.*))?")


@functools.lru_cache(maxsize=2048)
def _tag(key: str) -> str:
    return digest(key, _TAG // 2)


def revision(store: str, key: str, content: Any) -> str:
    return measured(store, key, content)[0]


def measured(store: str, key: str, content: Any) -> tuple[str, int]:
    """The revision, and the size of the content as JSON."""
    raw = dumps([store, key, content], sort=True)
    size = len(raw) - len(dumps([store, key])) - 1
    return _tag(key) + blake2b(raw, digest_size=6).hexdigest(), size


def marked(current: str, call: str) -> str:
    """`current`, as given in a conflict: it shows later which call had been refused."""
    return current + _MARK + call[:6]


class Token(Struct, frozen=True):
    revision: str
    mark: str = ""

    def was_given_to(self, call: str) -> bool:
        return self.mark == call[:6]


class IfMatch:
    """The revisions that a caller sends. It is true if anything at all was sent."""

    __slots__ = ("_by_tag", "_sent")

    def __init__(self, text: str) -> None:
        words = text.replace(",", " ").split()
        self._sent = bool(words)
        self._by_tag: dict[str, list[Token]] = {}
        for found in filter(None, map(_TOKEN.fullmatch, words)):
            self._by_tag.setdefault(found[1][:_TAG], []).append(Token(found[1], found[2] or ""))

    def __bool__(self) -> bool:
        return self._sent

    @property
    def is_garbled(self) -> bool:
        return self._sent and not self._by_tag

    def candidates(self, key: str) -> list[Token]:
        """Those that may be of this key. One key in 65,536 shares their start with it."""
        return self._by_tag.get(_tag(key), [])[-_MOST_CANDIDATES:] if self._by_tag else []
