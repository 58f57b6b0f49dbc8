"""Notices changes to a store's files, where the gateway can see them."""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from gateway.cel.expression import ExpressionError, Scope
from gateway.config.settings import Store as Settings
from gateway.packs.scan import Scan
from gateway.policy.access import PRINCIPAL
from gateway.stores.scan.listing import MOST_PAGES
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.scan import terms
from gateway.stores.store import Store
from gateway.wire.jsontext import has_lone_surrogate

log = logging.getLogger(__name__)
logging.getLogger("watchfiles").setLevel(logging.WARNING)  # It logs the names of files.

_QUIET_MS = 100  # An editor saves in several steps.
_LONGEST_MS = 1000
_PAUSE_SECONDS = 1


def data_paths(store: Store, base: Path, *, by_pack: bool = False) -> list[str]:
    """By `history.watch`, or else the pack. A folder's path ends in a slash if the pack knows."""
    try:
        return paths_of(store.name, store.settings, terms(store)[1], base, by_pack=by_pack)
    except ExpressionError as error:
        store.log_failure(error)
        return []


def paths_of(
    store: str, settings: Settings, scan: Scan, base: Path, *, by_pack: bool = False
) -> list[str]:
    """As `data_paths`, for a store that need not be running. Raises ExpressionError."""
    paths = settings.history.watch if settings.history and not by_pack else None
    if paths is None and scan.watch:
        paths = scan.watch(Scope(env=settings.env, vars=settings.vars))
    own = store.partition("/")[2]
    return [os.path.join(base, str(each).replace(PRINCIPAL, own)) for each in paths or ()]


def make_folders(store: Store, base: Path) -> None:
    """Make anew a folder of the data that was itself deleted, which its server cannot do.

    Only that one is made: if its parent has gone too, the drive may be elsewhere.
    """
    if store.settings.command and store.settings.history and store.pack and store.pack.scan:
        for path in data_paths(store, base, by_pack=True):
            with suppress(OSError):  # It is there already, or the write will say what is wrong.
                os.mkdir(os.path.dirname(path), 0o700)


async def watch(store: Store, paths: list[str], changed: asyncio.Event) -> None:
    """Set `changed` whenever the files may have changed, until this is cancelled."""
    history, scan = terms(store)
    loop, stop, ended = asyncio.get_running_loop(), threading.Event(), asyncio.Event()
    watcher = _Watcher(paths, Reach(history, scan) if scan.include else None)

    def follow() -> None:
        try:
            watcher.follow(lambda: loop.call_soon_threadsafe(changed.set), stop)
        except OSError as error:
            log.warning(
                "store %s: its files cannot be watched (%s), so only `history.scan` starts a scan",
                *(store.name, type(error).__name__),
            )
        finally:
            loop.call_soon_threadsafe(ended.set)

    threading.Thread(target=follow, name=f"watch {store.name}", daemon=True).start()
    try:
        await ended.wait()
    finally:
        stop.set()
        await ended.wait()


class _Watcher:
    """Watches each folder by itself, as a recursive watch would enter all of a home directory.

    A file is watched through its folder, since saving often replaces it. `reach` is given where
    keys are paths.
    """

    def __init__(self, paths: list[str], reach: Reach | None) -> None:
        self._paths, self._reach = paths, reach
        self._roots: set[Path] = set()

    def follow(self, tell: Callable[[], object], stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self._until_moved(tell, stop)
            except FileNotFoundError:  # A folder has gone since it was found.
                pass
            except RuntimeError:  # So the library meets a file whose name is not UTF-8.
                stop.wait(_PAUSE_SECONDS)

    def _until_moved(self, tell: Callable[[], object], stop: threading.Event) -> None:
        """Return when other folders must be watched, or one has been deleted and made again."""
        import watchfiles  # Few commands need it, and it is slow to import.

        folders = self._folders()
        batches = watchfiles.watch(
            *folders,
            watch_filter=None,
            recursive=False,
            step=_QUIET_MS,
            debounce=_LONGEST_MS,
            rust_timeout=2 * _QUIET_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
            stop_event=stop,
        )
        with closing(batches):
            for count, changes in enumerate(batches):
                paths = {Path(path) for _, path in changes}
                # The first time stands for whatever happened before the watch began.
                if not count or any(map(self._matters, paths)):
                    tell()
                doubt = not count or any(self._is_folder(p) or os.path.islink(p) for p in paths)
                if not folders.isdisjoint(paths) or (doubt and self._folders() != folders):
                    return

    def _folders(self) -> set[Path]:
        self._roots = {Path(real(each)) for each in self._paths for real in _SPELLINGS}
        found = set()
        for root in self._roots:
            found.add(next(each for each in root.parents or [root] if os.path.isdir(each)))
            found.update(islice(self._below(root), MOST_PAGES))
        return {each for each in found if not has_lone_surrogate(str(each))}

    def _below(self, root: Path) -> Iterator[Path]:
        for folder, names, _ in os.walk(root):
            yield Path(folder)
            start = Path(folder).relative_to(root)
            names[:] = [name for name in names if self._enters(start / name)]

    def _enters(self, relative: Path) -> bool:
        if self._reach:
            return self._reach.enters(f"{relative}/")
        return not any(name.startswith(".") for name in relative.parts)

    def _is_folder(self, path: Path) -> bool:
        return os.path.isdir(path) and any(
            root.is_relative_to(path)
            or (path.is_relative_to(root) and self._enters(path.relative_to(root)))
            for root in self._roots
        )

    def _matters(self, path: Path) -> bool:
        for root in self._roots:
            # SQLite writes to "NAME-wal" first.
            if root.is_relative_to(path) or str(path) == f"{root}-wal":
                return True
            if path.is_relative_to(root):
                relative = path.relative_to(root)
                if self._reach.takes(str(relative)) if self._reach else self._enters(relative):
                    return True
        return False


def _in_real_folder(path: str) -> str:
    whole = Path(os.path.abspath(path))
    return os.path.join(os.path.realpath(whole.parent), whole.name)


_SPELLINGS: tuple[Callable[[str], str], ...] = (_in_real_folder, os.path.realpath)
