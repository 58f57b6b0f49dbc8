"""Verifies JWTs against the provider's published keys."""

import asyncio
import logging
import time
from typing import Any

import aiohttp
import jwt

from gateway.config.settings import Jwt
from gateway.policy.access import Principal, is_reserved
from gateway.wire import jsontext
from gateway.wire.messages import UNAVAILABLE, RpcError

log = logging.getLogger(__name__)

_FRESH_SECONDS = 300  # A key that the provider withdraws is accepted this much longer.
_RETRY_SECONDS = 2  # Made-up key ids cause no more fetches than one in this time.
_LEEWAY_SECONDS = 10
_MOST_VERIFIED = 10_000
_MOST_BYTES = 2**20


class Verifier:
    def __init__(self, settings: Jwt) -> None:
        self.settings = settings
        self._keys: list[jsontext.Json] = []
        self._verified: dict[str, tuple[Principal, float]] = {}
        self._stale_at = self._retry_at = 0.0
        self._fetching: asyncio.Task[None] | None = None

    async def verify(self, token: str, fingerprint: str) -> Principal:
        """Raises ValueError for a bad token, and RpcError if there are no keys to judge it by."""
        if time.monotonic() > self._stale_at:
            self._fetch_soon()
        principal, expires = self._verified.get(fingerprint, (None, 0))
        if principal and time.time() < expires:
            return principal
        try:
            claims = await self._claims(token)
        except (jwt.PyJWTError, TypeError, RecursionError, OverflowError, UnicodeError) as error:
            raise ValueError(_why(error)) from None
        principal = self._principal(claims)
        if len(self._verified) >= _MOST_VERIFIED:
            self._verified.clear()
        self._verified[fingerprint] = principal, float(claims["exp"])
        return principal

    async def _claims(self, token: str) -> dict[str, Any]:
        settings, header = self.settings, jwt.get_unverified_header(token)
        algorithm = header.get("alg")
        if algorithm not in settings.algorithms:
            raise ValueError(f"the token must be signed with {' or '.join(settings.algorithms)}")
        if not self._candidates(header):  # The provider may have rotated its keys.
            if time.monotonic() > self._retry_at:
                self._fetch_soon()
                self._retry_at = time.monotonic() + _RETRY_SECONDS * bool(self._keys)
            if self._fetching:
                await asyncio.shield(self._fetching)
        if not self._keys:
            message = "The identity provider's keys cannot be fetched; try again later."
            raise RpcError(UNAVAILABLE, message, status=503)
        for key in self._candidates(header):
            try:
                return jwt.decode(
                    token,
                    jwt.PyJWK(key, algorithm),
                    algorithms=list(settings.algorithms),
                    audience=settings.audience,
                    issuer=settings.issuer,
                    leeway=_LEEWAY_SECONDS,
                    options={"require": ["exp", "iss", "aud"]},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                continue
        raise ValueError("the token is not signed by any of the provider's keys")

    def _candidates(self, header: dict[str, Any]) -> list[jsontext.Json]:
        return [
            key
            for key in self._keys
            if header.get("kid") in (None, key.get("kid"))
            and key.get("alg") in (None, header["alg"])
        ]

    def _principal(self, claims: dict[str, Any]) -> Principal:
        name = _claim(claims, self.settings.principal_claim)
        if not isinstance(name, str) or not 0 < len(name) <= 256:
            raise ValueError(
                f"the token's `{self.settings.principal_claim}` must be a short string"
            )
        if is_reserved(name):
            raise ValueError("the token's subject is a name that grants give another meaning")
        scopes = claims.get("scope", claims.get("scp"))
        scopes = scopes.split() if isinstance(scopes, str) else scopes
        return Principal.of(
            name, _texts(_claim(claims, self.settings.groups_claim)), _texts(scopes)
        )

    def _fetch_soon(self) -> None:
        if not self._fetching or self._fetching.done():
            self._stale_at = time.monotonic() + _RETRY_SECONDS
            self._fetching = asyncio.create_task(self._fetch())

    async def _fetch(self) -> None:
        tls, timeout = self.settings.tls, aiohttp.ClientTimeout(total=5)
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout, raise_for_status=True) as client,
                client.get(
                    self.settings.jwks_url,
                    ssl=tls.context() if tls else True,
                    allow_redirects=False,
                ) as response,
            ):
                raw = b""
                while len(raw) <= _MOST_BYTES and (chunk := await response.content.readany()):
                    raw += chunk
            keys = [key for key in jsontext.loads(raw)["keys"] if key.get("use", "sig") == "sig"]
        except (
            aiohttp.ClientError,
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            kind = type(error).__name__
            log.warning("cannot fetch auth.jwt.jwks_url (%s); the last keys stay in use", kind)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return
        self._stale_at = time.monotonic() + _FRESH_SECONDS
        if keys != self._keys:
            self._keys = keys
            self._verified.clear()


def _claim(claims: dict[str, Any], name: str) -> Any:
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _texts(value: Any) -> list[str]:
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    ]


def _why(error: Exception) -> str:
    """PyJWT's own messages may quote the token."""
    if isinstance(error, jwt.MissingRequiredClaimError):
        return f"the token has no `{error.claim}`"
    reasons: dict[type, str] = {
        jwt.ExpiredSignatureError: "the token has expired; get a new one",
        jwt.ImmatureSignatureError: "the token is not valid yet",
        jwt.InvalidAudienceError: "the token is for another audience",
        jwt.InvalidIssuerError: "the token is from another issuer",
    }
    return reasons.get(type(error), "the token is neither a known token nor a valid JWT")
