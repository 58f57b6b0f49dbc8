"""Who may do what: principals, and a store's allow-list."""

import fnmatch
import functools
import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field, field_validator

from gateway.model import Model

Right = Literal["read", "add", "correct", "admin", "unguarded"]

PRINCIPAL = "{principal}"


@dataclass(frozen=True, slots=True)
class Principal:
    name: str
    identities: frozenset[str]  # every `who` that means this caller
    scoped: bool = False  # its credential could be exchanged for one with more scopes
    delegated: bool = False  # it acts for a user, who can be asked to allow more scopes

    @classmethod
    def of(
        cls, name: str, groups: Iterable[str] = (), scopes: Iterable[str] | None = None
    ) -> "Principal":
        held = [*(f"group:{each}" for each in groups), *(f"scope:{each}" for each in scopes or ())]
        return cls(name, frozenset({"*", name, *held}), scopes is not None)


ANONYMOUS = Principal.of("anonymous")


def random_token() -> str:
    return "cg_" + secrets.token_urlsafe(32)


def token_digest(token: str) -> str:
    """What a config holds in place of a token. A header's bytes need not be UTF-8."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).hexdigest()


def is_reserved(name: str) -> bool:
    """Whether a grant would take a principal of this name for someone else."""
    return name in ("*", ANONYMOUS.name) or name.startswith(("group:", "scope:"))


@functools.lru_cache(maxsize=4096)
def wildcard(pattern: str, principal: str = PRINCIPAL) -> Callable[[str], object]:
    """A matcher in which `*` stands for any text, and `{principal}` for just that name."""
    name = re.sub(r"([*?[])", r"[\1]", principal)
    glob = re.sub(r"([?[])", r"[\1]", pattern).replace(PRINCIPAL, name)
    return re.compile(fnmatch.translate(glob)).match


class Grant(Model):
    who: Annotated[list[str], Field(min_length=1)]
    """Principals, `group:NAME`, `scope:NAME` or `*`."""
    may: Annotated[list[Right], Field(min_length=1)]
    keys: Annotated[list[str], Field(min_length=1)] | None = None
    """Limits `add` and `correct` to these keys. `*` is any text, `{principal}` the caller."""

    @field_validator("who")
    @classmethod
    def _scopes_fit_a_header(cls, who: list[str]) -> list[str]:
        for each in who:  # RFC 6749, 3.3
            if each.startswith("scope:") and not re.fullmatch(r"[!#-\[\]-~]+", each):
                raise ValueError(
                    "can never match: a scope is ASCII with no space, quote or backslash; "
                    "give each scope an entry of its own"
                )
        return who

    def covers(self, key: str | None, caller: str = PRINCIPAL) -> bool:
        """A write with no key is covered only by a grant with no limit."""
        if self.keys is None:
            return True
        return key is not None and any(wildcard(each, caller)(key) for each in self.keys)


class Access:
    """Whatever is not granted is refused."""

    def __init__(self, grants: Sequence[Grant], *, read_only: bool = False) -> None:
        self.read_only = read_only
        self._grants: dict[str, list[Grant]] = {}
        for grant in grants:
            for right in grant.may:
                if right == "read" or not read_only:
                    self._grants.setdefault(right, []).append(grant)

    def holds(self, principal: Principal, right: Right) -> bool:
        """Whether the caller has this right for any key at all."""
        grants = self._grants.get(right, ())
        return any(not principal.identities.isdisjoint(grant.who) for grant in grants)

    def held(self, principal: Principal, right: Right) -> list[Grant]:
        grants = self._grants.get(right, ())
        return [grant for grant in grants if not principal.identities.isdisjoint(grant.who)]

    def grant(self, principal: Principal, right: Right, key: str | None = None) -> Grant | None:
        for grant in self._grants.get(right, ()):
            if not principal.identities.isdisjoint(grant.who) and grant.covers(key, principal.name):
                return grant
        return None

    def scopes(self, right: Right, key: str | None = None, caller: str = PRINCIPAL) -> list[str]:
        """The scopes that would each give this right."""
        grants = (grant for grant in self._grants.get(right, ()) if grant.covers(key, caller))
        return [who[6:] for grant in grants for who in grant.who if who.startswith("scope:")]

    def step_ups(self, principal: Principal) -> dict[str, Principal]:
        """For each scope that the caller could ask for, who it would be with that one too."""
        grants = (grant for each in self._grants.values() for grant in each if principal.scoped)
        return {
            who[6:]: replace(principal, identities=principal.identities | {who})
            for grant in grants
            for who in grant.who
            if who.startswith("scope:") and who not in principal.identities
        }
