"""A short name for a JSON value, whatever the order of its fields."""

from hashlib import blake2b
from typing import Any

from gateway.wire.jsontext import dumps


def digest(value: Any, size: int = 16) -> str:
    return blake2b(dumps(value, sort=True), digest_size=size).hexdigest()
