"""Who a JWT with a good signature says that its bearer is."""

from dataclasses import replace
from typing import Any

from gateway.config.settings import Jwt
from gateway.front.unauthenticated import Unauthenticated
from gateway.policy.access import Principal, is_reserved
from gateway.wire.jsontext import Json, member


def principal_of(claims: Json, settings: Jwt, *, needs_groups: bool) -> Principal:
    if not (name := name_in(claims, settings)):
        raise Unauthenticated(
            f"the token's `{settings.principal_claim}` must be a short line of text"
        )
    if is_reserved(name):
        raise Unauthenticated("the token's subject is a name that grants give another meaning")
    if claims.get("cnf"):  # RFC 9449, 7.2; RFC 8705, 3: it is worthless without proof of that key.
        problem = "the token is bound to a key (`cnf`), which the gateway cannot check"
        raise Unauthenticated(f"{problem}; get a plain bearer token", name)
    if needs_groups and _groups_left_out(claims, settings):
        raise Unauthenticated(
            "the provider left the caller's groups out of the token, as they are too many; have "
            "it send only the groups assigned to this application, or grant by app role",
            name,
        )
    groups = [each for claim in settings.groups_claim for each in _texts(_claim(claims, claim))]
    scopes = claims.get("scope", claims.get("scp"))
    held = _texts(scopes.split() if isinstance(scopes, str) else scopes)
    return replace(Principal.of(name, groups, held), delegated=bool(held) and _for_a_user(claims))


def name_in(claims: Json, settings: Jwt) -> str | None:
    name = _claim(claims, settings.principal_claim)
    return name if isinstance(name, str) and 0 < len(name) <= 256 and name.isprintable() else None


def _groups_left_out(claims: Json, settings: Jwt) -> bool:
    """OpenID Connect Core, 5.6.2; and Entra ID's own `hasgroups`."""
    elsewhere = {*member(claims, "_claim_names"), *(["groups"] if claims.get("hasgroups") else [])}
    return any(claim in elsewhere and claim not in claims for claim in settings.groups_claim)


def _for_a_user(claims: Json) -> bool:
    """RFC 9068, 2.2: a client that acts for itself is also the subject.

    Auth0 adds a suffix. Keycloak gives the client a hidden user, which only these claims reveal.
    """
    client = claims.get("client_id") or claims.get("azp") or claims.get("cid")
    hidden_user = claims.get("preferred_username") == f"service-account-{client}".lower()
    if hidden_user or "clientHost" in claims:
        return False
    return bool(client) and claims.get("sub") not in (client, f"{client}@clients")


def _claim(claims: Json, name: str) -> Any:
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str)]
