"""Revisions: short names for one state of one item, which need nothing stored."""

import functools
from hashlib import blake2b
from typing import Any

from gateway.wire.jsontext import dumps

_TAG = 4  # the characters that depend on the key alone
_MARK = "-"


def digest(value: Any, size: int = 16) -> str:
    return blake2b(dumps(value, sort=True), digest_size=size).hexdigest()


@functools.lru_cache(maxsize=256)
def _tag(key: str) -> str:
    return digest(key, _TAG // 2)


def revision(store: str, key: str, content: Any) -> str:
    return _tag(key) + digest([store, key, content], 6)


def marked(current: str, call: str) -> str:
    """`current`, as given in a conflict: it shows later which call had been refused."""
    return current + _MARK + call[:6]


class IfMatch:
    """The revisions that a caller presents."""

    __slots__ = ("_by_tag",)

    def __init__(self, text: str) -> None:
        self._by_tag: dict[str, list[str]] = {}
        for token in text.replace(",", " ").split():
            self._by_tag.setdefault(token[:_TAG], []).append(token)

    def __bool__(self) -> bool:
        return bool(self._by_tag)

    def names(self, key: str) -> bool:
        """Whether any revision of this key is given, current or not."""
        return bool(self._by_tag) and _tag(key) in self._by_tag

    def matching(self, current: str | None) -> list[str]:
        """The tokens that stand for `current`, with their marks."""
        given = self._by_tag.get((current or "")[:_TAG], ())
        return [token for token in given if token.partition(_MARK)[0] == current]
