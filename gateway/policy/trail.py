"""Tells apart two contents of one item that have one revision.

A revision has 48 bits, so an author can search for two texts that share one. An item's trail holds
a random salt, and then two salted digests for each of its last states: of the revision, and of
the content. No search can be made for those, since the salt never leaves the ledger.
"""

import secrets
from binascii import b2a_base64
from hashlib import blake2b
from typing import Any

from gateway.wire.jsontext import dumps

MOST_STATES = 100

_STATE = 13  # characters: a space, 8 for the revision and 4 for the content
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def extended(trail: str | None, revision: str, content: Any) -> str:
    """Return the trail with this state as its last."""
    trail = trail or secrets.token_urlsafe(9)
    salt = trail.partition(" ")[0]
    state = " " + _spelled(_digest(salt, revision, 6) + _digest(salt, content, 3))
    earlier = trail.removeprefix(salt).replace(state, "")
    return salt + (earlier + state)[-MOST_STATES * _STATE :]


def is_shared(trail: str | None, revision: str) -> bool:
    """Whether this revision has named more than one content."""
    if not trail or trail.count(" ") < 2:
        return False
    return trail.count(" " + _spelled(_digest(trail.partition(" ")[0], revision, 6))) > 1


def proof(trail: str) -> str | None:
    """Return the suffix that tells the last state from any other that has its revision."""
    return "=" + trail[-4:] if trail.count(trail[-_STATE:-4]) > 1 else None


def _digest(salt: str, value: Any, size: int) -> bytes:
    return blake2b(dumps(value, sort=True), digest_size=size, key=salt.encode()).digest()


def _spelled(digest: bytes) -> str:
    return b2a_base64(digest, newline=False).translate(_URL_SAFE).decode()
