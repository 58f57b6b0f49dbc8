"""The keys of a store's `holds`: what becomes of the writes that `review` holds."""

import base64
import binascii
from typing import Annotated

from pydantic import Field, field_validator

from gateway.config import values as v
from gateway.model import Model

_PREFIX, _SHORTEST = "whsec_", 24


class Webhook(Model):
    url: v.Url
    """Gets a POST for each write that is held, with no key and no content in it."""
    secret: Annotated[str, Field(repr=False)]
    """Signs each POST, as Standard Webhooks has it: `whsec_`, then 24 bytes or more in base64."""

    @property
    def key(self) -> bytes:
        return _decoded(self.secret)

    @field_validator("secret")
    @classmethod
    def _usable(cls, secret: str) -> str:
        if not secret.startswith(_PREFIX) or len(_decoded(secret)) < _SHORTEST:
            raise ValueError(f"must be {_PREFIX} and then what `openssl rand -base64 32` prints")
        return secret


class Holds(Model):
    keep: v.Timeout = 7 * 86400
    """How long a write waits for review before it is dropped."""
    most: Annotated[int, Field(ge=1, le=1000)] = 20
    """The most writes of one principal that wait at once."""
    webhook: Webhook | None = None


def _decoded(secret: str) -> bytes:
    try:
        return base64.b64decode(secret.removeprefix(_PREFIX).encode(), validate=True)
    except binascii.Error:
        return b""
