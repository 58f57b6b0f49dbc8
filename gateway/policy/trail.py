"""Tells apart two contents of one item that have one revision.

A revision has 48 bits, so an author can search for two texts that share one. An item's trail holds
a random salt, and then two salted digests for each of its last states: of the revision, and of
the content. No search can be made for those, since the salt never leaves the ledger.
"""

import secrets
from base64 import urlsafe_b64encode
from hashlib import blake2b
from typing import Any

from gateway.wire.jsontext import dumps

MOST_STATES = 100


def extended(trail: str | None, revision: str, content: Any) -> str:
    """Return the trail with this state as its last."""
    salt, _, states = (trail or secrets.token_urlsafe(9)).partition(" ")
    state = _digest(salt, revision, 6) + _digest(salt, content, 3)
    earlier = states.replace(state, "").split()[1 - MOST_STATES :]
    return " ".join([salt, *earlier, state])


def is_shared(trail: str | None, revision: str) -> bool:
    """Whether this revision has named more than one content."""
    if not trail or trail.count(" ") < 2:
        return False
    return trail.count(" " + _digest(trail.partition(" ")[0], revision, 6)) > 1


def proof(trail: str) -> str:
    """Return the suffix by which a revision names the last state alone."""
    return "=" + trail[-4:]


def _digest(salt: str, value: Any, size: int) -> str:
    digest = blake2b(dumps(value, sort=True), digest_size=size, key=salt.encode()).digest()
    return urlsafe_b64encode(digest).decode()
