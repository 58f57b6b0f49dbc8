"""How a command finds the gateways that its system user runs, and is let in by them.

Each gateway keeps a file, and a lock on it, for as long as its admin port is open. A file that is
not locked is a dead gateway's, whoever has its pid or its port by now.
"""

import fcntl
import json
import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import aiohttp

from gateway.config.load import Config
from gateway.config.values import HostPort
from gateway.service import private, state

log = logging.getLogger(__name__)

_FOLDER = "running"


@dataclass(frozen=True)
class Presence:
    pid: int
    config: str
    admin_url: str
    certificate: str | None  # the SHA-256 of the one that the admin port shows
    key: str = field(repr=False)

    def session(self) -> aiohttp.ClientSession:
        """For paths of the admin port, with every right and no limit on time."""
        pinned = aiohttp.Fingerprint(bytes.fromhex(self.certificate)) if self.certificate else True
        return aiohttp.ClientSession(
            self.admin_url,
            connector=aiohttp.TCPConnector(ssl=pinned),
            # The address that the port is bound to need not be in allowed_hosts.
            headers={"Authorization": f"Bearer {self.key}", "Host": "localhost"},
            timeout=aiohttp.ClientTimeout(total=None, connect=10),
        )


def find(config: Path) -> Presence | None:
    """The gateway that serves this file, which is not read and need not even exist."""
    wanted = os.path.realpath(config)
    return next((each for each in everyone() if os.path.realpath(each.config) == wanted), None)


def everyone() -> list[Presence]:
    folders = [folder for folder in _folders() if _trusted(folder)]
    if os.geteuid() == 0 and not state.chosen():
        folders.append(private.UNDER_SYSTEMD / _FOLDER)
    found = {each for folder in folders for each in _living(folder)}
    return sorted(found, key=lambda each: (each.config, each.pid))


class Notice:
    """The presence of this process's gateway."""

    def __init__(self, admin: HostPort, key: str) -> None:
        self._address = admin.from_here()
        self._key = key
        self._held: tuple[Path, int] | None = None

    def publish(self, config: Config) -> None:
        """Also after a reload, which may bring another certificate. It never stops a gateway."""
        tls, problem = config.settings.admin.tls, None
        for folder in _folders():
            try:
                presence = Presence(
                    os.getpid(),
                    str(config.document.path.absolute()),
                    f"{'https' if tls else 'http'}://{self._address}",
                    _fingerprint(tls.cert) if tls else None,
                    self._key,
                )
                file = private.make(folder) / f"{os.urandom(8).hex()}.json"
                held = file, private.create(file, json.dumps(asdict(presence)).encode())
            except (OSError, ValueError) as error:
                problem = problem or error
            else:
                self.withdraw()
                self._held = held
                list(_living(folder))  # clears away what killed gateways left
                return
        log.warning(
            "`status`, `revert` and the like will not find this gateway (%s); "
            "set COHERENCE_STATE_DIR to a directory that it can write",
            problem,
        )

    def withdraw(self) -> None:
        if self._held:
            (file, descriptor), self._held = self._held, None
            with suppress(OSError):
                file.unlink()
            os.close(descriptor)


def _folders() -> Iterator[Path]:
    yield private.state_directory() / _FOLDER
    if not state.chosen():
        # A container often has no home that it can write.
        yield Path(f"{private.scratch_directory()}-{_FOLDER}")


def _trusted(folder: Path) -> bool:
    try:
        return private.is_private(folder)
    except OSError:
        return False


def _living(folder: Path) -> Iterator[Presence]:
    files = []
    with suppress(OSError):
        files = list(folder.glob("*.json"))
    for file in files:
        with suppress(OSError, ValueError, LookupError, TypeError), file.open("rb") as stream:
            if private.lock(stream.fileno(), fcntl.LOCK_SH):
                file.unlink()
            else:
                told = json.load(stream)  # A later release may tell more.
                yield Presence(*(told[each.name] for each in fields(Presence)))


def _fingerprint(chain: Path) -> str:
    from cryptography import x509  # It weighs several MiB, and only TLS needs it.
    from cryptography.hazmat.primitives.hashes import SHA256

    return x509.load_pem_x509_certificates(chain.read_bytes())[0].fingerprint(SHA256()).hex()
