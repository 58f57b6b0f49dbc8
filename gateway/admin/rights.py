"""Who is using the admin port, and what they may do.

There is no cookie: a browser would send it to every port of the host, whoever listens there.
The console holds its token in the tab and sends it as a bearer token, which no other origin can.
"""

import base64
import hmac
from contextlib import suppress
from typing import NamedTuple, get_args
from urllib.parse import urlencode

from aiohttp import web

from gateway.admin.api import RUNTIME, problem, reply
from gateway.config.hosts import Hosts
from gateway.config.settings import OperatorRight
from gateway.config.values import is_loopback
from gateway.operations.actions import system_operator
from gateway.policy.access import token_digest

RIGHTS: tuple[OperatorRight, ...] = get_args(OperatorRight)
KEY: web.AppKey[str | None] = web.AppKey("key")
_FROM_CONSOLE = "X-Requested-With"

routes = web.RouteTableDef()


class _Operator(NamedTuple):
    name: str
    may: tuple[OperatorRight, ...]


_ANONYMOUS = _Operator("anonymous", ("view",))


def sign_in_link(admin_url: str, key_or_token: str) -> str:
    """A browser sends no fragment to any server, and the console takes it out of the address."""
    return f"{admin_url.rstrip('/')}/#{urlencode({'token': key_or_token})}"


def require(request: web.Request, right: OperatorRight) -> str:
    """The operator's name. Raises 401 without a credential that is needed, else 403."""
    operator = _identify(request)
    if operator is None and right in _ANONYMOUS.may and _open_to_view(request):
        return _ANONYMOUS.name
    if operator is None:
        raise _unauthorized(request, right)
    if right not in operator.may:
        raise problem(
            web.HTTPForbidden,
            f"This needs the right `{right}`; add it to `may` of {operator.name} in admin.tokens.",
        )
    if request.method not in ("GET", "HEAD") and _may_be_forged(request):
        raise problem(web.HTTPForbidden, "No web page but the console may change anything.")
    return operator.name


@routes.get("/api/v1/operator")
async def _operator(request: web.Request) -> web.Response:
    """Says so if a token is wrong, even where viewing needs none."""
    operator = _identify(request)
    if operator is None and _secret(request):
        raise _unauthorized(request, "view")
    return reply({"name": operator and operator.name, "may": (operator or _ANONYMOUS).may})


def _identify(request: web.Request) -> _Operator | None:
    if not (secret := _secret(request)):
        return None
    digest, key = token_digest(secret), request.app[KEY]
    if key and hmac.compare_digest(digest, token_digest(key)):
        return _Operator(system_operator(), RIGHTS)
    for token in request.app[RUNTIME].config.settings.admin.tokens:
        if token.sha256 == digest and not token.has_expired():
            return _Operator(token.principal, tuple(r for r in RIGHTS if r in ("view", *token.may)))
    return None


def _secret(request: web.Request) -> str:
    scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credential).decode().partition(":")[2].strip()
    return credential.strip() if scheme.lower() == "bearer" else ""


def _may_be_forged(request: web.Request) -> bool:
    """A browser, or a proxy, may add a credential to any site's request. But no other origin can
    set a header without a preflight, and none is ever granted."""
    return "Origin" in request.headers and _FROM_CONSOLE not in request.headers


def _open_to_view(request: web.Request) -> bool:
    settings = request.app[RUNTIME].config.settings
    return (
        not settings.admin.tokens
        and is_loopback(settings.admin.listen.host)
        and Hosts(settings).accepts_host(request.headers.get("Host", ""))
    )


def _unauthorized(request: web.Request, right: OperatorRight) -> web.HTTPException:
    needed = "a token" if right == "view" else f"a token with the right `{right}`"
    if _secret(request):
        message = "This token is not in admin.tokens. An agent's token does not work here."
    elif request.app[RUNTIME].config.settings.admin.tokens:
        message = f"Send {needed} from admin.tokens, as a bearer token or as the password."
    else:
        message = f"This needs {needed}, and there is none; add one to admin.tokens."
    refusal = problem(web.HTTPUnauthorized, message)
    # On `Basic` a browser would put its own dialog over the console's sign-in page.
    scheme = "Bearer" if _FROM_CONSOLE in request.headers else "Basic"
    refusal.headers["WWW-Authenticate"] = f'{scheme} realm="coherence-gateway admin"'
    return refusal
