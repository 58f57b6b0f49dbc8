"""Who is calling. It comes from the credential, and never from what the client says of itself."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from gateway.config.settings import Settings
from gateway.policy.access import ANONYMOUS, Principal, token_digest
from gateway.wire.jsontext import Json
from gateway.wire.messages import UNAUTHENTICATED, RpcError

if TYPE_CHECKING:
    from gateway.front.jwt import Verifier

METADATA_PATH = "/.well-known/oauth-protected-resource"


def unauthenticated(problem: str) -> RpcError:
    return RpcError(UNAUTHENTICATED, f"Not authenticated: {problem}.", status=401)


class Identity:
    def __init__(self, settings: Settings, previous: "Identity | None" = None) -> None:
        self._auth = auth = settings.auth
        tokens = auth.tokens if auth else []
        self._tokens = {each.sha256: Principal.of(each.principal, each.groups) for each in tokens}
        self._static_names = {each.principal for each in tokens}
        grants = (grant for store in settings.stores.values() for grant in store.access)
        self._scopes = sorted(
            {w[6:] for grant in grants for w in grant.who if w.startswith("scope:")}
        )
        self._verifier: Verifier | None = None
        if auth and auth.jwt:
            from gateway.front import jwt  # PyJWT and its cryptography weigh several MiB.

            self._verifier = jwt.Verifier(auth.jwt, previous._verifier if previous else None)

    async def authenticate(self, authorization: str | None) -> Principal:
        """Raises RpcError."""
        if not self._auth:
            return ANONYMOUS
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            raise unauthenticated("send your token as `Authorization: Bearer <token>`")
        fingerprint = token_digest(token)
        if principal := self._tokens.get(fingerprint):
            return principal
        if not self._verifier:
            raise unauthenticated("the token is not known; ask the gateway's operator for one")
        try:
            principal = await self._verifier.verify(token, fingerprint)
        except ValueError as error:
            raise unauthenticated(str(error)) from None
        if principal.name in self._static_names:
            raise unauthenticated("the token's subject is the name of a static token's principal")
        return principal

    def challenge(self, error: str | None = None, scopes: list[str] | None = None) -> str:
        """The value of `WWW-Authenticate`."""
        fields = {"realm": "coherence-gateway", "error": error, "scope": " ".join(scopes or ())}
        if self._verifier:
            # The address that clients know, and never the one that this process listens on.
            public = urlsplit(self._verifier.settings.audience)
            path = METADATA_PATH + public.path.rstrip("/")
            fields["resource_metadata"] = f"{public.scheme}://{public.netloc}{path}"
        return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)

    def step_up(self, principal: Principal, lacking: str) -> str:
        """Asks for the scopes that the caller has too, or its new token would lose them."""
        held = [scope for scope in self._scopes if f"scope:{scope}" in principal.identities]
        return self.challenge("insufficient_scope", [*held, lacking])

    def metadata(self) -> Json | None:
        """RFC 9728's description of a protected resource."""
        if not self._verifier:
            return None
        return {
            "resource": self._verifier.settings.audience,
            "authorization_servers": [self._verifier.settings.issuer],
            "scopes_supported": self._scopes,
            "bearer_methods_supported": ["header"],
        }
