"""Access tokens for a server that wants OAuth, by the client credentials grant."""

import asyncio
import logging
import re
import ssl
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error
from yarl import URL

from gateway.config.settings import OAuth
from gateway.telemetry import logs
from gateway.upstream.pool import Pool, Response

log = logging.getLogger(__name__)

_FETCH_SECONDS = 10
_PAUSE_SECONDS = 1  # after a failure, and between two renewals that a 401 asks for
_USUAL_LIFE = 3600  # of a token that states none
_MOST_BYTES = 2**16
_TOKEN = re.compile(r"[!-~]+")
# RFC 6749, 5.2, and RFC 8707. Whatever else the endpoint says could quote our secret.
_ADVICE = {
    "invalid_client": "check `oauth.client_id` and `oauth.client_secret`",
    "invalid_scope": "check `oauth.scopes`",
    "invalid_target": "the provider must know the store's `url` as a resource",
    "unauthorized_client": "allow this client the client credentials grant",
    "unsupported_grant_type": "allow this client the client credentials grant",
}


class NoToken(OSError):
    """Nothing was sent to the server. The message completes "the store ..."."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"could not be given an OAuth token: its `oauth.token_url` {cause}")


class _Token(NamedTuple):
    text: str
    renew_at: float  # on the monotonic clock
    usable_until: float


class OAuthPool(Pool):
    """Sends a bearer token with each request, and gets the next before that one expires."""

    def __init__(
        self, url: URL, headers: Mapping[str, str], tls: ssl.SSLContext | None, settings: OAuth
    ) -> None:
        super().__init__(url, headers, tls)
        self._settings, self._resource = settings, str(url.with_fragment(None))
        self._token: _Token | None = None
        self._fetching: asyncio.Task[_Token | NoToken] | None = None
        self._fetch_after = self._drop_after = 0.0
        self._hidden: deque[str] = deque()
        logs.hide([settings.client_secret])

    async def request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes = b"",
        leave: Callable[[], None] | None = None,
        once: bool = False,
    ) -> Response:
        """Raises NoToken too. After a 401 it tries again with a new token, unless `once`."""
        token = await self._usable()
        response = await super().request(method, url, _bearing(headers, token), body, leave)
        if response.status != 401 or not self._drop(token) or once:
            return response
        try:
            token = await self._usable()
        except BaseException as error:
            if isinstance(error, NoToken):
                return response
            response.release()
            raise
        response.release()
        return await super().request(method, url, _bearing(headers, token), body, leave)

    def _drop(self, refused: _Token) -> bool:
        """Stop using a token that the server refused. Returns whether another is worth a try."""
        if refused is self._token and (now := time.monotonic()) >= self._drop_after:
            self._token, self._drop_after = None, now + _PAUSE_SECONDS
        return refused is not self._token

    async def _usable(self) -> _Token:
        token, now = self._token, time.monotonic()
        if token and now < token.renew_at:
            return token
        if not self._fetching or (self._fetching.done() and now >= self._fetch_after):
            self._fetching = asyncio.create_task(self._renew())
        if token and now < token.usable_until:
            return token
        if isinstance(fetched := await asyncio.shield(self._fetching), NoToken):
            raise fetched.with_traceback(None)
        return fetched

    async def _renew(self) -> _Token | NoToken:
        try:
            self._token = await _fetch(self._settings, self._resource)
        except NoToken as error:
            log.warning("a store %s", error)
            self._fetch_after = time.monotonic() + _PAUSE_SECONDS
            return error
        self._hidden.append(self._token.text)
        logs.hide(self._hidden)
        if len(self._hidden) > 4:
            logs.stop_hiding(self._hidden.popleft())
        return self._token


def _bearing(headers: Mapping[str, str], token: _Token) -> dict[str, str]:
    return {**headers, "Authorization": f"Bearer {token.text}"}


async def _fetch(settings: OAuth, resource: str) -> _Token:
    client, asked = BackendApplicationClient(settings.client_id), time.monotonic()
    # MCP has a client name the server that the token is for, as in RFC 8707.
    form = client.prepare_request_body(scope=" ".join(settings.scopes) or None, resource=resource)
    status, body = await _post(settings, form)
    try:
        # A provider may grant other scopes than were asked for; the server will judge them.
        answer = BackendApplicationClient(settings.client_id).parse_request_body_response(body)
        text, life = answer["access_token"], answer.get("expires_in", _USUAL_LIFE)
        bearer = answer.get("token_type", "bearer").lower() == "bearer"
        if status == 200 and bearer and _TOKEN.fullmatch(text) and life > 0:
            # The margin covers the request's way there, and an expiry rounded down to a second.
            usable = life - min(life / 2, 30)
            return _Token(text, asked + usable * 0.75, asked + usable)
    except OAuth2Error as error:
        if advice := _ADVICE.get(str(error.error)):
            raise NoToken(f"answered `{error.error}`; {advice}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    raise NoToken(f"answered HTTP {status} without a bearer token")


async def _post(settings: OAuth, form: str) -> tuple[int, str]:
    name, secret = (quote(each, safe="") for each in (settings.client_id, settings.client_secret))
    headers = {
        "Authorization": aiohttp.encode_basic_auth(name, secret),  # RFC 6749, 2.3.1
        "Content-Type": "application/x-www-form-urlencoded",
        "Accept": "application/json",
    }
    try:
        tls = settings.tls.context() if settings.tls else True
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_FETCH_SECONDS)) as http,
            http.post(
                settings.token_url, data=form, headers=headers, ssl=tls, allow_redirects=False
            ) as response,
        ):
            body = b""
            while len(body) <= _MOST_BYTES and (chunk := await response.content.readany()):
                body += chunk
            return response.status, body.decode(errors="replace")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise NoToken(f"could not be reached ({type(error).__name__})") from None
