"""The keys of gateway.yaml. The docstrings are the descriptions in its JSON Schema."""

import re
import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AwareDatetime,
    BeforeValidator,
    ByteSize,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gateway.config import values as v
from gateway.config.holds import Holds
from gateway.config.rule_files import ContentEntry
from gateway.model import Duration, Model
from gateway.policy.access import Grant, is_reserved
from gateway.policy.review import ReviewRule

_DAY = 86400
_HOST = r"([\w.-]+|\[[0-9a-fA-F:.]+\])"
_Algorithm = Literal[
    "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"
]
_Name = Annotated[str, Field(min_length=1)]
_Names = Annotated[
    list[_Name],
    Field(min_length=1),
    BeforeValidator(lambda one: [one] if isinstance(one, str) else one, _Name | list[_Name]),
]
OperatorRight = Literal["view", "content", "operate"]


def _not_empty(value: Any) -> Any:
    """A section whose lines were lost must not turn protection off."""
    if value is None:
        raise ValueError("has no value")
    return value


def _load_chain(context: ssl.SSLContext, cert: Path, key: Path | None) -> None:
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise ValueError(
            f"cannot use {cert} and its key ({error.strerror}); they must be a PEM certificate "
            "and the unencrypted PEM key that belongs to it"
        ) from None


class ServerTls(Model):
    cert: v.File
    """The certificate chain, in PEM."""
    key: v.File

    def load_into(self, context: ssl.SSLContext) -> ssl.SSLContext:
        _load_chain(context, self.cert, self.key)
        return context

    @model_validator(mode="after")
    def _loads(self) -> Self:
        self.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        return self


class ClientTls(Model):
    ca: v.File | None = None
    """The authorities to trust instead of the system's, in PEM."""
    cert: v.File | None = None
    """A client certificate, in PEM."""
    key: v.File | None = None

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca)
        except OSError as error:
            raise ValueError(
                f"cannot use {self.ca} as PEM certificates: {error.strerror}"
            ) from None
        if self.cert:
            _load_chain(context, self.cert, self.key)
        return context

    @model_validator(mode="after")
    def _loads(self) -> Self:
        if self.key and not self.cert:
            raise ValueError("`key` needs `cert`")
        self.context()
        return self


class _NamedToken(Model):
    principal: Annotated[str, Field(min_length=1, max_length=256)]
    sha256: v.Digest
    """The token's SHA-256, from `coherence-gateway token new`."""
    expires: AwareDatetime | None = None
    """The time from which it is refused, such as 2030-01-31T09:00:00Z."""

    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)

    @field_validator("principal")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if is_reserved(name):
            raise ValueError("grants give this name another meaning; choose another")
        return name


class OperatorToken(_NamedToken):
    may: list[OperatorRight] = ["view"]
    """`content` sees what memories hold, and `operate` changes things. Every token may `view`."""


class Token(_NamedToken):
    groups: list[str] = []


class Jwt(Model):
    issuer: v.Url
    """Must equal the token's `iss`."""
    audience: _Names
    """What the provider calls the gateway in a token's `aud`: a URL or an id, or a list of them."""
    resource: v.Url | None = None
    """The gateway's public URL, ending in /mcp. By default the first `audience` that is a URL."""
    jwks_url: v.Url
    algorithms: Annotated[list[_Algorithm], Field(min_length=1)] = ["RS256", "ES256"]
    principal_claim: str = "sub"
    groups_claim: _Names = Field(default="groups", validate_default=True)
    """A claim's name, or a dotted path to a nested one, or a list of these."""
    scope_prefix: Annotated[str, Field(pattern=r"^[!#-\[\]-~]*$")] = ""
    """What a client must put before a scope's name to ask for it, though tokens leave it out."""
    tls: ClientTls | None = None

    @field_validator("jwks_url")
    @classmethod
    def _protected(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme != "https" and not v.is_loopback(parts.hostname or ""):
            raise ValueError("whoever can change these keys can be anyone; use https://")
        return url

    @model_validator(mode="after")
    def _has_a_url(self) -> Self:
        if not self.public_url:
            raise ValueError("`audience` is no URL, so add `resource`: the URL that clients call")
        return self

    @property
    def public_url(self) -> str:
        urls = (each for each in self.audience if re.fullmatch(r'https?://[^\s"\\]+', each))
        return self.resource or next(urls, "")


class Auth(Model):
    tokens: list[Token] = []
    jwt: Jwt | None = None

    @model_validator(mode="after")
    def _admits_someone(self) -> Self:
        if not self.tokens and not self.jwt:
            raise ValueError("nobody could call; add `tokens` or `jwt`")
        return self


class Admin(Model):
    listen: v.Address = v.HostPort("127.0.0.1", 9464)
    tls: ServerTls | None = None
    tokens: list[OperatorToken] = []
    """Who may use the API and the console. With none, they are served on loopback only."""
    open: list[Literal["health", "metrics"]] = ["health", "metrics"]
    """What needs no token."""


class Retention(Model):
    age: v.Timeout = 400 * _DAY
    """How long the journal keeps an entry."""
    writes: v.Count | None = None
    """The most writes and drift entries kept for each store."""
    refusals: v.Count = 100_000
    """The most conflicts, and the most other refusals, kept for each store."""
    idempotency: v.Timeout = _DAY
    """How long an idempotency key stays bound."""


class Ledger(Model):
    url: Annotated[str, Field(validate_default=True)] = "sqlite:///ledger.db"
    """sqlite:///PATH for one gateway; redis://... or rediss://... for replicas."""
    sentinels: list[v.Address] = []
    """Redis Sentinels. The host in `url` is then the name of the master that they watch."""
    min_replicas: Annotated[int, Field(ge=0, le=100)] = 0
    """How many of Redis's replicas must have a write on record before it is sent."""
    retention: Retention = Retention()

    @property
    def file(self) -> Path | None:
        return Path(self.url[10:]) if self.url.startswith("sqlite:///") else None

    @field_validator("url")
    @classmethod
    def _known(cls, url: str, info: ValidationInfo) -> str:
        if url.startswith("sqlite:///") and url[10:] not in ("", ":memory:"):
            return f"sqlite:///{Path(info.context['base'] if info.context else '', url[10:])}"
        if not re.fullmatch(rf"rediss?://([^/?]*@)?{_HOST}(:[0-9]{{1,5}})?(/[0-9]*)?(\?.*)?", url):
            raise ValueError("must be sqlite:///PATH, redis://HOST:PORT/DB or rediss://...")
        return url


class Limits(Model):
    body: v.Size = ByteSize(8 * 2**20)
    """The largest request."""
    reply: v.Size = ByteSize(64 * 2**20)
    """The largest message from a backend."""
    nesting: Annotated[int, Field(ge=8, le=180)] = 100
    """The most levels of objects and arrays in a request."""
    keys: Annotated[int, Field(ge=1, le=4000)] = 1000
    """The most items in one write."""
    requests: v.Count = 1024
    """The most requests in flight; and, counted apart, the most subscriptions."""
    private_stores: v.Count = 32
    """The most private stores that run at once. The one idle for longest makes room."""


class Timeouts(Model):
    read: v.Timeout = 30
    write: v.Timeout = 30
    settle: Duration = 15
    """How much longer than `write` an unanswered write keeps its lock."""
    lock: v.Timeout = 10
    idle: v.Timeout = 600
    """With `per_principal`, how long an unused private store stays running."""


class RateLimits(Model):
    read: v.Rate | None = None
    """Reads for each principal, such as 100/s."""
    write: v.Rate | None = None
    """Writes for each principal, such as 600/m."""
    items: v.Rate | None = None
    """Items that each principal corrects or deletes, such as 200/m."""
    touched: v.Rate | None = None
    """Items that each principal writes to in any way, such as 500/m."""

    @property
    def count_items(self) -> bool:
        return bool(self.items or self.touched)


class History(Model):
    keep: v.Timeout = 30 * _DAY
    """How long a version is kept. An item's newest outlives this."""
    size: v.Size = ByteSize(2**30)
    """The most that the store's versions take, compressed."""
    item: v.Size = ByteSize(4 * 2**20)
    """The largest content that is kept."""
    scan: v.Timeout | None = None
    """How often every item is read, so that what changed around the gateway is kept too."""
    include: Annotated[list[v.Text], Field(min_length=1)] | None = None
    """The keys that a scan takes in. `*` is any text. By default, what the pack says."""
    watch: list[v.Text] | None = None
    """Files or folders whose changes start a scan. By default, what the pack says."""
    reads: v.Timeout | None = None
    """How long it is kept who was given which revision. Without this key, reads are not kept."""


class OAuth(Model):
    """How the gateway gets tokens for a server, by the client credentials grant."""

    token_url: v.Url
    client_id: Annotated[v.Text, Field(min_length=1)]
    client_secret: Annotated[v.Text, Field(min_length=1, repr=False)]
    scopes: list[_Name] = []
    tls: ClientTls | None = None
    """For `token_url`."""

    @field_validator("token_url")
    @classmethod
    def _keeps_the_secret(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme != "https" and not v.is_loopback(parts.hostname or ""):
            raise ValueError("the client's secret is sent there, so it must start with https://")
        if parts.username is not None:
            raise ValueError("put credentials in `client_id` and `client_secret`")
        return url


class Backend(Model):
    """How a memory server is reached."""

    command: Annotated[list[v.Text], Field(min_length=1)] | None = None
    """A stdio server."""
    cwd: v.Text = "."
    """The directory that `command` is started in, from the config file's own."""
    env: dict[v.EnvName, v.Text] = {}
    url: v.Url | None = None
    """A Streamable HTTP or HTTP+SSE server."""
    headers: dict[v.HeaderName, v.HeaderValue] = {}
    oauth: OAuth | None = None
    tls: ClientTls | None = None

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        of_url, of_command = {"headers", "oauth", "tls"}, {"cwd", "env", "shared", "contained"}
        unused = of_url if self.command else of_command
        if given := sorted(unused & self.model_fields_set):
            raise ValueError(
                f"`{given[0]}` is not used with `{'command' if self.command else 'url'}`"
            )
        if self.tls and not str(self.url).startswith("https:"):
            raise ValueError("`tls` needs a `url` that starts with https://")
        if urlsplit(self.url or "").username is not None:
            raise ValueError("put credentials in `headers`, not in `url`")
        for name in self.headers:
            if re.fullmatch(r"(?i)(mcp|content|transfer)-.*|accept(-encoding)?", name):
                raise ValueError(f"the gateway sets the header {name} itself; remove it")
            if self.oauth and name.lower() == "authorization":
                raise ValueError(f"`oauth` sets the header {name}; remove one of the two")
        return self

    def identity(self) -> Any:
        """Equal for two stores that would reach the same memory."""
        headers = {name.lower(): value for name, value in self.headers.items()}
        place = self.command, self.cwd, self.env, (self.url or "").rstrip("/"), headers
        # Another client may be given another memory. Its secret and its tokens come and go.
        return (*place, self.oauth.token_url, self.oauth.client_id) if self.oauth else place


class Store(Backend):
    policy: str
    """A shipped pack, the path of one, or `none` for a plain proxy."""
    vars: dict[str, v.Text] = {}
    """The values that the pack asks for."""
    per_principal: bool = False
    """Each principal has a server of its own. `{principal}` in its settings tells them apart."""
    shared: bool = False
    """Every replica's copy of `command` keeps its data in one place, and caches none."""
    contained: bool = False
    """No write of `command` goes on once its processes have exited: it reaches nothing else."""
    history: History | None = None
    """Keep the content of each version. Without this key, none is kept."""
    merge: bool = False
    """Merge a stale write that touches nothing that others have changed. Needs `history`."""
    preconditions: Literal["explicit", "remembered"] = "explicit"
    """With `remembered`, a write without `if_match` presents what its caller last read."""
    drop_arguments: list[str] = []
    """Arguments that a host adds to every call, and that no tool is to get."""
    mode: Literal["enforce", "observe"] = "enforce"
    blind_retry: Literal["refuse", "count"] = "refuse"
    prefix: v.Prefix = ""
    """Put before this store's tool and prompt names on /mcp."""
    timeouts: Timeouts = Timeouts()
    access: list[Grant] = []
    """Whatever is not granted here is refused."""
    read_only: bool = False
    rate_limits: RateLimits = RateLimits()
    refuse_content: list[ContentEntry] = []
    """Patterns that no write may add: built-in rules, your own, and files of them."""
    review: list[ReviewRule] = []
    """A write that matches one of these is held until an operator approves it. Needs `history`."""
    holds: Holds = Holds()
    pins: v.File | None = None
    """The file of accepted tool definitions that `coherence-gateway pin` keeps."""

    _whole = field_validator("history", mode="before")(_not_empty)

    @property
    def has_notices(self) -> bool:
        """Whether anything can happen here of which a caller is told without having asked."""
        return bool(self.history and (self.review or self.history.reads or self.history.scan))


class Route(Model):
    method: str
    """`Mcp-Method`. `*` stands for any text."""
    name: str = "*"
    """`Mcp-Name`. `*` stands for any text."""
    store: str


class Settings(Model):
    """The configuration of coherence-gateway."""

    listen: v.Address = v.HostPort("127.0.0.1", 8080)
    tls: ServerTls | None = None
    allowed_hosts: list[v.Host] = []
    """`Host` values accepted besides loopback's."""
    allowed_origins: list[v.Origin] = []
    """`Origin` values accepted besides loopback's."""
    admin: Admin = Admin()
    ledger: Annotated[Ledger, Field(default_factory=dict, validate_default=True)]
    auth: Auth | None = None
    """Without it everyone is `anonymous`, on loopback only."""
    limits: Limits = Limits()
    stores: Annotated[dict[v.StoreName, Store], Field(min_length=1)]
    routes: list[Route] = []
    """The first that matches wins; after them, the stores' own catalogues decide."""

    _whole = field_validator("auth", "tls", mode="before")(_not_empty)
