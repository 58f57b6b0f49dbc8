"""Static tokens: making one, and changing those of a config file."""

import fcntl
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from gateway.authoring.files import replace_whole
from gateway.config import editing
from gateway.config.document import ConfigError, Document, Sources, nearest
from gateway.config.load import load
from gateway.config.settings import Settings
from gateway.failure import Failure
from gateway.policy.access import Principal, random_token, token_digest


@dataclass(frozen=True)
class Listed:
    principal: str
    section: str  # `auth` or `admin`
    index: int
    sha256: str
    groups: Sequence[str] = ()
    may: Sequence[str] = ()
    expires: datetime | None = None


def new_token(
    name: str, expires: datetime | None = None, **lists: Sequence[str]
) -> tuple[str, str]:
    """A token, and its line for `auth.tokens` or `admin.tokens`."""
    token = random_token()
    fields = [f"principal: {_scalar(name)}", f'sha256: "{token_digest(token)}"']
    fields += [f"{key}: [{', '.join(map(_scalar, each))}]" for key, each in lists.items() if each]
    fields += [f'expires: "{spelled(expires)}"'] if expires else []
    return token, f"- {{{', '.join(fields)}}}"


def spelled(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def listed(settings: Settings) -> list[Listed]:
    callers, operators = settings.auth.tokens if settings.auth else [], settings.admin.tokens
    return [
        *(
            Listed(t.principal, "auth", i, t.sha256, t.groups, (), t.expires)
            for i, t in enumerate(callers)
        ),
        *(
            Listed(t.principal, "admin", i, t.sha256, (), t.may, t.expires)
            for i, t in enumerate(operators)
        ),
    ]


def add(path: Path, section: str, line: str) -> Settings:
    """The settings with the token in them. The file need not load without it."""
    with _Draft.of(path) as draft:
        draft.text = editing.with_item(draft.text, (section, "tokens"), line.removeprefix("- "))
        return draft.save()


def revoke(path: Path, name: str, digest: str) -> tuple[list[Listed], list[str]]:
    """The tokens that went; and the names that went from grants, as no token has them now."""
    with _Draft.of(path) as draft:
        settings = load(path, draft).settings
        tokens = listed(settings)
        going = [t for t in tokens if t.principal == name and t.sha256.startswith(digest.lower())]
        if not going:
            names = {each.principal for each in tokens}
            advice = "see `token list`" if name in names else nearest(name, names)
            raise Failure(f"{path} has no such token of `{name}`; {advice}")
        staying = [each for each in tokens if each not in going]
        by_jwt = bool(settings.auth and settings.auth.jwt)
        for section in {each.section for each in going} - {each.section for each in staying}:
            if section == "admin" or not by_jwt:
                flag = " --admin" if section == "admin" else ""
                raise Failure(
                    f"nothing was changed: that would leave {section}.tokens empty, and with none "
                    f"a token is not asked for; first run `token new NAME --write{flag}`"
                )
        for each in reversed(going):
            draft.text = editing.without_item(draft.text, (each.section, "tokens"), each.index)
        orphans = set() if by_jwt else _identities(going) - _identities(staying)
        dropped = _drop_from_grants(draft, settings, orphans)
        draft.save()
        return going, dropped


def _identities(tokens: list[Listed]) -> set[str]:
    callers = (
        Principal.of(each.principal, each.groups) for each in tokens if each.section == "auth"
    )
    return {identity for caller in callers for identity in caller.identities}


def _drop_from_grants(draft: "_Draft", settings: Settings, orphans: set[str]) -> list[str]:
    """A grant that can never match is an error, and a reload would keep the token in force."""
    dropped = []
    for name, store in settings.stores.items():
        at = ("stores", name, "access")
        for index, grant in reversed(list(enumerate(store.access))):
            places = [place for place, who in enumerate(grant.who) if who in orphans]
            dropped += [f"{grant.who[p]} ({', '.join(grant.may)} on {name})" for p in places]
            if len(places) == len(grant.who):
                draft.text = editing.without_item(draft.text, at, index)
                continue
            for place in reversed(places):
                draft.text = editing.without_item(draft.text, (*at, index, "who"), place)
    return dropped


class _Draft(Sources):
    """A config file's next text, which loads as if it were in place."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        try:
            self.text = super().read(path).decode()
        except UnicodeDecodeError:
            raise Failure(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except ValueError as error:
            raise Failure(str(error)) from None
        Document(path, self)  # names the line of a mistake in the YAML

    @classmethod
    @contextmanager
    def of(cls, path: Path) -> Iterator["_Draft"]:
        """One at a time, or a token would be lost to another command's edit."""
        try:
            folder = os.open(Path(os.path.realpath(path)).parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                yield cls(path)
            finally:
                os.close(folder)
        except OSError as error:
            raise Failure(f"cannot change {path}: {error.strerror}") from None
        except editing.Intricate:
            raise Failure(
                f"nothing was changed: the tokens or grants of {path} are not plain lists of their "
                "own, as with an anchor or `<<`; edit it by hand"
            ) from None
        except ConfigError as error:
            raise Failure(f"nothing was changed, since the file would not load:\n{error}") from None

    def read(self, path: Path) -> bytes:
        return self.text.encode() if path == self._path else super().read(path)

    def save(self) -> Settings:
        settings = load(self._path, self).settings
        replace_whole(self._path, self.text)
        return settings


def _scalar(text: str) -> str:
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_.@-]*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=False).replace("${", "$${")
