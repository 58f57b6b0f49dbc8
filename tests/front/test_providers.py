"""Each example of docs/providers.md, with tokens of the shape that its provider documents."""

import re

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric import rsa

from gateway.config.document import ConfigError
from gateway.config.load import load
from tests.support.gateways import write_config
from tests.support.processes import ROOT

PAGE = (ROOT / "docs/providers.md").read_text().partition("## A server that wants OAuth")[0]
GRANTS, *EXAMPLES = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", PAGE, re.S))
EXAMPLES = dict(zip(re.findall(r"^## (.*)", PAGE, re.M), EXAMPLES, strict=True))
KEY = rsa.generate_private_key(65537, 2048)
ENTRA, WRITERS = "Microsoft Entra ID", ["memory-writers"]
BY_SCOPE = [
    {"who": ["scope:memory.read"], "may": ["read"]},
    {"who": ["scope:memory.write", "group:memory-writers"], "may": ["read", "add", "correct"]},
]

# What all its tokens have; a user's with the scope to read; an application's that may write.
TOKENS = {
    ENTRA: (
        {"iss": "https://login.microsoftonline.com/TENANT_ID/v2.0", "aud": "API_CLIENT_ID"},
        {"sub": "pairwise", "oid": "user", "azp": "editor", "scp": "memory.read", "ver": "2.0"},
        {"sub": "app", "oid": "app", "azp": "client", "roles": WRITERS, "ver": "2.0"},
    ),
    "Okta": (
        {"iss": "https://example.okta.com/oauth2/default", "aud": "api://default", "ver": 1},
        {"sub": "user", "uid": "00u1", "cid": "0oa1", "scp": ["openid", "memory.read"]},
        {"sub": "app", "cid": "app", "scp": ["memory.write"], "groups": WRITERS},
    ),
    "Auth0": (
        {
            "iss": "https://example.auth0.com/",
            "aud": ["https://memory.example.com/mcp", "https://example.auth0.com/userinfo"],
        },
        {"sub": "auth0|user", "azp": "editor", "scope": "openid memory.read"},
        {"sub": "app@clients", "azp": "app", "gty": "client-credentials", "permissions": WRITERS},
    ),
    "Keycloak": (
        {"iss": "https://login.example.com/realms/agents", "aud": ["coherence-gateway", "account"]},
        {"sub": "user", "azp": "editor", "typ": "Bearer", "scope": "profile memory.read"},
        {"sub": "app", "azp": "a", "resource_access": {"coherence-gateway": {"roles": WRITERS}}},
    ),
}


@pytest.fixture
def start(serve, backend, provider):
    async def run(name, access=BY_SCOPE, **more):
        provider.keys["first"] = KEY
        settings = EXAMPLES[name]["auth"]["jwt"] | {"jwks_url": f"{provider.issuer}/keys"} | more
        gateway = await serve(backend.store(access=access), auth={"jwt": settings})
        gateway.bearer = lambda claims: provider.agent(
            gateway, algorithm="RS256", **TOKENS[name][0] | claims
        )
        return gateway

    return run


@pytest.mark.parametrize("name", EXAMPLES)
async def test_a_user_and_an_application_get_what_they_are_granted(start, name):
    gateway, (_, user, application) = await start(name), TOKENS[name]
    prefix = "api://API_CLIENT_ID/" if name == ENTRA else ""
    challenge = (await gateway.agent(None).call("list_notes")).headers["WWW-Authenticate"]
    assert (
        f'scope="{prefix}memory.read", resource_metadata="https://memory.example.com/' in challenge
    )

    reader = gateway.bearer(user)
    assert (await reader.call("list_notes")).outcome == "read"
    assert "write_note" in await reader.tools()
    refused = await reader.call("write_note", name="a", text="1")
    assert f'"{prefix}memory.read {prefix}memory.write"' in refused.headers["WWW-Authenticate"]

    written = await gateway.bearer(application).call("write_note", name="a", text="1")
    assert written.outcome == "applied"
    assert (await gateway.journal(outcome="applied"))[0]["principal"].startswith("app")
    assert (await gateway.bearer(application | {"aud": "account"}).call("list_notes")).status == 401


@pytest.mark.parametrize("name", EXAMPLES)
async def test_with_the_first_example_no_scope_lets_a_user_in(start, name):
    gateway, (_, user, application) = await start(name, **GRANTS), TOKENS[name]
    asked = dict.fromkeys({"scope", "scp"} & user.keys(), "memory.write memory-writers")
    refused = await gateway.bearer(user | asked).call("write_note", name="a", text="1")
    assert "insufficient_scope" not in refused.headers.get("WWW-Authenticate", "")
    written = await gateway.bearer(application).call("write_note", name="a", text="1")
    assert written.outcome == "applied"  # So the first made nothing.


@pytest.mark.parametrize(
    "sign", [{"preferred_username": "service-account-nightly"}, {"clientHost": "127.0.0.1"}]
)
async def test_a_keycloak_service_account_is_offered_only_what_it_may_call(start, sign):
    gateway = await start("Keycloak")
    claims = {"sub": "5f0c", "azp": "Nightly", "scope": "memory.read"}
    assert "write_note" in await gateway.bearer(claims).tools()
    assert set(await gateway.bearer(claims | sign).tools()) == {"list_notes", "read_note"}


@pytest.mark.parametrize("claims", [["roles", "groups"], "roles"])
async def test_a_token_without_its_groups_is_refused_if_they_matter(start, claims):
    gateway = await start(ENTRA, groups_claim=claims)
    for overage in ({"_claim_names": {"groups": "src1"}}, {"hasgroups": True}):
        reply = await gateway.bearer(TOKENS[ENTRA][1] | overage).call("list_notes")
        if claims == "roles":
            assert reply.outcome == "read"
        else:
            assert reply.status == 401 and "too many" in reply.error["message"]


def test_an_audience_that_is_no_url_needs_a_resource(tmp_path):
    settings = EXAMPLES["Okta"]["auth"]["jwt"] | {"audience": ["api://a", "b"]}
    del settings["resource"]
    store = {"url": "http://127.0.0.1:1/mcp", "policy": "demo"}
    with pytest.raises(ConfigError, match="add `resource`"):
        load(write_config(tmp_path / "gateway.yaml", {"team": store}, auth={"jwt": settings}))
