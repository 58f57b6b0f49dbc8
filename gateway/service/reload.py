"""Reloads the configuration when asked, or when a file of it changes: all of it, or none."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gateway.config.document import ConfigError, Sources
from gateway.config.load import Config, load
from gateway.operations import actions
from gateway.policy.outcome import Event
from gateway.service.running import Service, server_context

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_QUIET_SECONDS = 0.2  # An editor may still be writing.
_RETRY_SECONDS = 3  # What a refused config lacks may be a file that no load has reached.


class Files(set[Path]):
    """The files of one load, each as it was just before it was read, so no change is missed."""

    def __init__(self) -> None:
        super().__init__()
        self._read: dict[Path, object] = {}

    def add(self, file: Path) -> None:
        super().add(file)
        self._read.setdefault(file, _stamp(file))

    def stamps(self) -> dict[Path, object]:
        return {file: _stamp(file) for file in self}

    def changed(self) -> bool:
        return self.stamps() != self._read


Reader = Callable[[Path, Files], Config]


def read(path: Path, files: Files) -> Config:
    return load(path, Sources(files))


async def follow(
    service: Service, path: Path, files: Files, asked: asyncio.Event, reader: Reader = read
) -> None:
    problem, retry_at = "", 0.0
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(asked.wait(), _POLL_SECONDS)
        if asked.is_set():
            asked.clear()
            problem = ""  # Whoever asks is answered, also with the same as before.
        elif files.changed():
            stamps = files.stamps()
            await asyncio.sleep(_QUIET_SECONDS)
            if files.stamps() != stamps:
                continue
        elif not problem or time.monotonic() < retry_at:
            continue
        files, earlier = Files(), problem
        problem = await _try(service, path, files, reader)
        retry_at = time.monotonic() + _RETRY_SECONDS
        if problem:
            service.runtime.metrics.config_ok.set(0)
        if problem != earlier:
            for line in problem.splitlines():
                log.error("the old configuration stays in force: %s", line)
            if problem:  # once, and not for each retry
                await _journal(service, Event.RELOAD_REFUSED)


async def _try(service: Service, path: Path, files: Files, reader: Reader) -> str:
    """What is wrong with the files, if anything."""
    try:
        config = await asyncio.to_thread(reader, path, files)
        _reject_what_needs_a_restart(service.runtime.config, config)
        if not files.changed():  # or it may be half old and half new; the next round reads again
            await _apply(service, config)
    except ConfigError as error:
        return str(error)
    except Exception as error:  # Reloading must outlive any one file.
        log.debug("a reload failed", exc_info=error)
        return f"{path}: cannot be loaded ({type(error).__name__}); please report this"
    return ""


async def _apply(service: Service, config: Config) -> None:
    settings = config.settings
    listeners = (service.front, settings.tls), (service.admin, settings.admin.tls)
    renewed = [(listener.certificate, server_context(tls)) for listener, tls in listeners if tls]
    await service.runtime.apply(config)
    for certificate, context in renewed:
        if certificate:
            certificate.current = context
    service.notice.publish(config)
    service.runtime.metrics.config_ok.set(1)
    for warning in config.warnings:
        log.warning("%s", warning)
    log.info("reloaded %s", config.document.path)
    await _journal(service, Event.RELOADED)


async def _journal(service: Service, event: Event) -> None:
    await actions.record(service.runtime, event, actions.system_operator())


def _reject_what_needs_a_restart(old: Config, new: Config) -> None:
    def fixed(config: Config) -> dict[tuple[str, ...], object]:
        settings = config.settings
        return {
            ("listen",): settings.listen,
            ("tls",): settings.tls is None,
            ("admin", "listen"): settings.admin.listen,
            ("admin", "tls"): settings.admin.tls is None,
            ("ledger",): settings.ledger,
        }

    changed = (at for at, value in fixed(new).items() if value != fixed(old)[at])
    new.document.reject((at, "this change needs a restart") for at in changed)


def _stamp(file: Path) -> object:
    """Symlinks are followed: Kubernetes changes a ConfigMap by swapping one."""
    with suppress(OSError, ValueError):
        found = file.stat()
        return found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_size
    return None
