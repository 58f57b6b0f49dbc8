"""Mistakes that show only when settings are read together."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from gateway.config.document import nearest
from gateway.config.settings import Settings, Store
from gateway.config.values import is_loopback
from gateway.model import Problem
from gateway.packs.pack import Pack
from gateway.policy.access import ANONYMOUS, PRINCIPAL, Grant, Principal, is_reserved, wildcard
from gateway.wire.messages import LISTS

_ROUTED = ("tools/call", "prompts/get", "resources/read", "completion/complete")
_UNROUTED = (*LISTS, "server/discover", "subscriptions/listen", "initialize", "ping")


def problems(settings: Settings, packs: dict[str, Pack]) -> Iterator[Problem]:
    if not settings.auth and not is_loopback(settings.listen.host):
        advice = "add `auth`, or listen on 127.0.0.1"
        yield ("listen",), f"without `auth`, anyone who can reach this address could call; {advice}"
    if settings.listen == settings.admin.listen and settings.listen.port:
        yield ("admin", "listen"), "the same as `listen`; give it a port of its own"
    if settings.ledger.sentinels and settings.ledger.file:
        yield ("ledger", "sentinels"), "needs a `url` that starts with redis://"
    if settings.ledger.min_replicas and settings.ledger.file:
        yield ("ledger", "min_replicas"), "needs a `url` that starts with redis://"
    yield from _tokens(settings)
    for index, route in enumerate(settings.routes):
        if route.store not in settings.stores:
            yield ("routes", index, "store"), f"unknown; {nearest(route.store, settings.stores)}"
        # Only a plain proxy takes the methods of an extension.
        known = any(map(wildcard(route.method), _ROUTED))
        if route.method in _UNROUTED or (route.store in packs and not known):
            yield ("routes", index, "method"), f"can never match; {nearest(route.method, _ROUTED)}"
    earlier: dict[str, Store] = {}
    for name, store in settings.stores.items():
        for at, problem in _store(settings, store, packs.get(name), earlier):
            yield ("stores", name, *at), problem
        earlier[name] = store


def _tokens(settings: Settings) -> Iterator[Problem]:
    seen = set()
    callers = settings.auth.tokens if settings.auth else []
    for section, tokens in (("auth", callers), ("admin", settings.admin.tokens)):
        for index, token in enumerate(tokens):
            if token.sha256 in seen:
                yield (section, "tokens", index), "this token is already in use; make a new one"
            seen.add(token.sha256)


def _store(
    settings: Settings, store: Store, pack: Pack | None, earlier: dict[str, Store]
) -> Iterator[Problem]:
    for name, other in earlier.items():
        if other.identity() == store.identity():
            yield (), f"the same server as the store {name}, but with other locks; keep one"
    if store.per_principal and PRINCIPAL not in repr(store.identity()):
        yield (
            ("per_principal",),
            f"all principals would share one memory; put {PRINCIPAL} where the server is told "
            "the place of its data: in `command`, `cwd`, `env`, `url` or `headers`",
        )
    if store.per_principal and PRINCIPAL in repr(store.oauth):
        yield ("oauth",), f"all private stores share this client; put {PRINCIPAL} in `url` instead"
    if store.command and not settings.ledger.file and not store.shared:
        yield (
            ("command",),
            "each replica starts its own copy of this server; use `url`, or say `shared: true` "
            "if all copies keep their data in one place and cache none",
        )
    if pack is None:
        guarding = {"mode", "blind_retry", "vars", "history", "merge", "preconditions", "review"}
        for key in sorted(guarding & store.model_fields_set):
            if getattr(store, key) != Store.model_fields[key].default:
                yield (key,), "has no effect with `policy: none`; remove it, or name a pack"
        for key in ("items", "touched"):
            if getattr(store.rate_limits, key):
                yield ("rate_limits", key), "only a pack can count items; remove it, or name one"
    else:
        if store.merge and not store.history:
            yield ("merge",), "a merge starts from what its writer read; add `history: {}`"
        if store.review and not store.history:
            yield ("review",), "a held write's content is kept in the ledger; add `history: {}`"
        wanted = pack.variables()
        for name in sorted(wanted.keys() - store.vars.keys()):
            yield ("vars",), f"the pack needs `vars.{name}`: {wanted[name] or 'add it'}"
        for name in sorted(store.vars.keys() - wanted.keys()):
            yield ("vars", name), f"the pack does not use it; {nearest(name, wanted)}"
    for index, grant in enumerate(store.access):
        for key, problem in _grant(settings, grant, pack):
            yield ("access", index, key), problem
    for index, rule in enumerate(store.review):
        for problem in _strangers(settings, rule.who or []):
            yield ("review", index, "who"), problem


def _grant(settings: Settings, grant: Grant, pack: Pack | None) -> Iterator[tuple[str, str]]:
    if grant.keys and "read" in grant.may:
        yield "keys", "a search cannot be filtered by key; give `read` in a grant without `keys`"
    if grant.keys and "admin" in grant.may:
        yield "keys", "`admin` covers the whole store; give it in a grant without `keys`"
    if pack is None and not {"read", "admin"} & set(grant.may):
        yield "may", "can never match: with `policy: none` tools need `admin`, the rest `read`"
    for problem in _strangers(settings, grant.who):
        yield "who", problem


def _strangers(settings: Settings, named: list[str]) -> Iterator[str]:
    auth = settings.auth
    callers = [Principal.of(t.principal, t.groups) for t in auth.tokens] if auth else [ANONYMOUS]
    known = {"*"}.union(*(caller.identities for caller in callers))
    for who in named:
        if auth and auth.jwt and who not in (ANONYMOUS.name, "group:", "scope:", ""):
            if "*" in who and who != "*":
                yield f"`{who}` can never match: `*` stands only alone; use a group"
        elif who not in known:
            yield f"`{who}` can never match, as no credential has it; {nearest(who, known)}"


def warnings(settings: Settings, packs: dict[str, Pack], base: Path) -> Iterator[Problem]:
    """What is allowed, but is probably not meant."""
    if not is_loopback(settings.listen.host) and not settings.allowed_hosts:
        yield ("listen",), "only a loopback `Host` is accepted; add `allowed_hosts`"
    offered: dict[str, list[str]] = {}
    for name, store in settings.stores.items():
        at = ("stores", name)
        if not store.access:
            yield at, "nothing is granted, so every call is refused; add `access`"
        program = store.command[0] if store.command else None
        if program and not shutil.which(
            base / store.cwd / program if "/" in program else program, path=store.env.get("PATH")
        ):
            yield (*at, "command"), "its program is not on this machine"
        if store.history and name in packs and not packs[name].lookups():
            yield (*at, "history"), "the pack has no `lookup`, so no content can be kept"
        if store.pins and not store.pins.exists():
            yield (*at, "pins"), "no tool is accepted yet; run `coherence-gateway pin`"
        if not store.per_principal and PRINCIPAL in repr((store.identity(), store.vars)):
            yield at, f"{PRINCIPAL} stays as it is written; add `per_principal: true`"
        tools = [store.prefix + tool for tool in packs[name].tools] if name in packs else []
        rivals = (other for other in offered if _share_a_caller(settings.stores[other], store))
        twice = next(((o, t) for o in rivals for t in tools if t in offered[o]), None)
        if twice and not settings.routes:
            yield at, f"the store {twice[0]} also offers {twice[1]}; give one a `prefix`"
        offered[name] = tools


def _share_a_caller(first: Store, second: Store) -> bool:
    ours, theirs = ({who for g in store.access for who in g.who} for store in (first, second))
    return bool(ours & theirs) or any(map(is_reserved, ours | theirs))
