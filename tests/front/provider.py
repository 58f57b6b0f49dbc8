"""A small OAuth authorization server: client credentials, and a key set that can change or fail."""

import time

import jwt
from aiohttp import encode_basic_auth, web
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.agent import Agent
from tests.support.gateways import token_entry
from tests.support.processes import free_port

AUDIENCE = "https://memory.example.com/mcp"
CLIENT, SECRET = "nightly-agent", "the-client-secret"


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


class Provider:
    """`answer`, if set, is called for the key set's response."""

    def __init__(self):
        self.port = free_port()
        self.issuer = f"http://127.0.0.1:{self.port}"
        self.keys = {"first": new_key()}
        self.answer, self.fetches, self.token_requests = None, 0, []

    def auth(self, **more):
        settings = {"issuer": self.issuer, "audience": AUDIENCE, "jwks_url": f"{self.issuer}/keys"}
        return {"tokens": [token_entry("alice")], "jwt": settings | more}

    def token(self, *, key=None, kid="first", algorithm="ES256", **claims):
        """A claim set to None is left out."""
        usual = {"iss": self.issuer, "aud": AUDIENCE, "sub": "bob", "exp": time.time() + 3600}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        signer = None if algorithm == "none" else key or self.keys[kid]
        return jwt.encode(given, signer, algorithm, {"kid": kid} if kid else None)

    def agent(self, gateway, **claims):
        return Agent(gateway.http, gateway.url + "/mcp", self.token(**claims))

    def published(self):
        def public(key):
            name = "ES256" if isinstance(key, ec.EllipticCurvePrivateKey) else "RS256"
            return jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True)

        return [public(key) | {"kid": kid} for kid, key in self.keys.items()]

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/keys", self._keys)
        app.router.add_get("/.well-known/oauth-authorization-server", self._metadata)
        app.router.add_post("/token", self._token)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _keys(self, request):
        self.fetches += 1
        return self.answer() if self.answer else web.json_response({"keys": self.published()})

    async def _metadata(self, request):
        return web.json_response(
            {
                "issuer": self.issuer,
                "authorization_endpoint": f"{self.issuer}/authorize",
                "token_endpoint": f"{self.issuer}/token",
                "response_types_supported": ["code"],
                "grant_types_supported": ["client_credentials"],
                "token_endpoint_auth_methods_supported": ["client_secret_basic"],
            }
        )

    async def _token(self, request):
        if request.headers.get("Authorization") != encode_basic_auth(CLIENT, SECRET):
            return web.json_response({"error": "invalid_client"}, status=401)
        form = dict(await request.post())
        self.token_requests.append(form)
        scope = form.get("scope", "")
        token = self.token(sub=CLIENT, aud=form["resource"], scope=scope)
        return web.json_response(
            {"access_token": token, "token_type": "Bearer", "expires_in": 3600, "scope": scope}
        )
