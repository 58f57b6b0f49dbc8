"""Reloads the configuration when asked, or when a file of it changes: all of it, or none."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from gateway.cli.service import Service
from gateway.config.document import ConfigError, Sources
from gateway.config.load import Config, load

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_QUIET_SECONDS = 0.2  # An editor may still be writing.


async def follow(service: Service, path: Path, asked: asyncio.Event) -> None:
    seen = _stamps(service.runtime.config.sources.files)
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(asked.wait(), _POLL_SECONDS)
        if not asked.is_set():
            if (now := _stamps(set(seen))) == seen:
                continue
            await asyncio.sleep(_QUIET_SECONDS)
            if _stamps(set(seen)) != now:
                continue
        asked.clear()
        sources = Sources()
        before = _stamps(set(seen))  # A change during the load is then seen on the next round.
        await _reload(service, path, sources)
        seen = _stamps(sources.files | service.runtime.config.sources.files)
        seen |= {file: stamp for file, stamp in before.items() if file in seen}


async def _reload(service: Service, path: Path, sources: Sources) -> None:
    runtime = service.runtime
    try:
        config = await asyncio.to_thread(load, path, sources)
        _reject_what_needs_a_restart(runtime.config, config)
    except ConfigError as error:
        runtime.metrics.config_ok.set(0)
        for line in str(error).splitlines():
            log.error("the old configuration stays in force: %s", line)
        return
    await runtime.apply(config)
    settings = config.settings
    for listener, tls in ((service.front, settings.tls), (service.admin, settings.admin.tls)):
        if listener.tls and tls:
            with suppress(ValueError):  # The files changed again, which the next round sees.
                tls.load_into(listener.tls)
    runtime.metrics.config_ok.set(1)
    for warning in config.warnings:
        log.warning("%s", warning)
    log.info("reloaded %s", path)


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


def _stamps(files: set[Path]) -> dict[Path, object]:
    """Symlinks are followed: Kubernetes changes a ConfigMap by swapping one."""
    stamps: dict[Path, object] = dict.fromkeys(files)
    for file in files:
        with suppress(OSError):
            found = file.stat()
            stamps[file] = found.st_ino, found.st_mtime_ns, found.st_size
    return stamps
