"""Who is calling. It comes from the credential, and never from what the client says of itself."""

from typing import TYPE_CHECKING

from gateway.config.settings import Settings
from gateway.front import oauth
from gateway.front.unauthenticated import Unauthenticated
from gateway.policy.access import ANONYMOUS, Principal, token_digest
from gateway.wire.jsontext import Json

if TYPE_CHECKING:
    from gateway.front.jwt import Verifier


class Identity:
    """`endpoint` is always `/mcp` or `/mcp/<store>`."""

    def __init__(self, settings: Settings, previous: "Identity | None" = None) -> None:
        self._auth = auth = settings.auth
        tokens = auth.tokens if auth else []
        self._tokens = {each.sha256: Principal.of(each.principal, each.groups) for each in tokens}
        self._entries = {each.sha256: each for each in tokens}
        self._static_names = {each.principal for each in tokens}
        # Kept across reloads, so that an operator can see whose revoked token is still in use.
        self._owners: dict[str, str] = previous._owners if previous else {}
        self._owners |= {each.sha256: each.principal for each in tokens}
        self._verifier: Verifier | None = None
        self._resources: dict[str, oauth.Resource] = {}
        if auth and auth.jwt:
            from gateway.front import jwt  # PyJWT and its cryptography weigh several MiB.

            stores = settings.stores.values()
            named = [grant.who for store in stores for grant in store.access]
            named += [rule.who or [] for store in stores for rule in store.review]
            by_group = any(who.startswith("group:") for each in named for who in each)
            before = previous._verifier if previous else None
            self._verifier = jwt.Verifier(auth.jwt, before, needs_groups=by_group)
            self._resources = oauth.resources(auth.jwt, settings.stores)

    async def authenticate(self, authorization: str | None, endpoint: str) -> Principal:
        """Raises Unauthenticated; or another RpcError, if the credential cannot be judged."""
        if not self._auth:
            return ANONYMOUS
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise Unauthenticated("send your token as `Authorization: Bearer <token>`")
        fingerprint = token_digest(token)
        if principal := self._tokens.get(fingerprint):
            if self._entries[fingerprint].has_expired():
                problem = "the token has expired; ask the gateway's operator for a new one"
                raise Unauthenticated(problem, principal.name)
            return principal
        if not self._verifier or fingerprint in self._owners:
            problem = "the token is not known; ask the gateway's operator for one"
            raise Unauthenticated(problem, self._owners.get(fingerprint))
        audiences = self._resources[endpoint].audiences
        principal = await self._verifier.verify(token, fingerprint, audiences)
        if principal.name in self._static_names:
            raise Unauthenticated("the token's subject is the name of a static token's principal")
        return principal

    def challenge(self, endpoint: str, *, had_token: bool) -> str:
        """The value of `WWW-Authenticate` for a 401."""
        resource = self._resources.get(endpoint)
        return _bearer("invalid_token" if had_token else "", resource.sign_in() if resource else {})

    def step_up(self, endpoint: str, principal: Principal, lacking: str) -> str:
        return _bearer("insufficient_scope", self._resources[endpoint].step_up(principal, lacking))

    def metadata(self, path: str) -> Json | None:
        resource = oauth.described_at(path, self._resources)
        return resource.metadata() if resource else None


def _bearer(error: str, more: dict[str, str]) -> str:
    fields = {"realm": "coherence-gateway", "error": error, **more}
    return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
