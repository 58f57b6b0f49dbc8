"""An export on disk: its items, and what each store that uses it last saw there."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.config.load import Config
from gateway.failure import Failure
from gateway.operations.export import files, manifest
from gateway.operations.export.manifest import Heading, Line, cause
from gateway.operations.export.names import ITEMS, JSON, folded, is_safe, key_of
from gateway.policy.revision import revision
from gateway.stores.scan.state import LastScan
from gateway.wire import jsontext
from gateway.wire.digest import digest
from gateway.wire.jsontext import Json

BASES = ".bases"

_LEFTOVERS = (".orig", ".rej", ".bak", ".swp", ".tmp")
_UNFINISHED = ("MERGE_HEAD", "rebase-merge", "rebase-apply")  # in .git
_MOST_BYTES = 256 * 2**20


@dataclass
class Export:
    """All by key. One in `lines` is in `contents`, or `missing`, or `damaged`, or is deleted."""

    directory: Path
    heading: Heading
    lines: dict[str, Line] = field(default_factory=dict)
    contents: Json = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)
    damaged: dict[str, str] = field(default_factory=dict)  # why
    unlisted: set[str] = field(default_factory=set)  # has a file, and no line in the manifest
    _bytes: int = 0

    @classmethod
    def read(cls, directory: Path) -> "Export":
        """Raises Failure if the manifest is damaged, or there is a file that cannot be an item."""
        heading, lines = manifest.read(directory)
        if any(os.path.exists(directory / ".git" / name) for name in _UNFINISHED):
            raise Failure(f"{directory} is in a merge or a rebase; see `git status`")
        export = cls(directory, heading)
        on_disk = {folded(file): file for file in export._files()}
        by_key: dict[str, list[Line]] = {}
        owners: dict[str, str] = {}
        for line in lines:
            by_key.setdefault(line.key, []).append(line)
            if owners.setdefault(folded(line.file), line.key) != line.key:
                raise Failure(f"{directory / manifest.MANIFEST} gives {line.file} to two items")
        graph = any(line.structured for line in lines) or bool(heading.sets)
        for file in (on_disk[name] for name in on_disk.keys() - owners.keys()):
            structured = graph and file.endswith(JSON)
            key = key_of(file, is_json=structured)
            if "~" in file or file.endswith(_LEFTOVERS) or key in by_key or not is_safe(file):
                raise Failure(f"{directory / file} is not in the manifest; remove or rename it")
            by_key[key] = [Line(key=key, file=file, structured=structured)]
            export.unlisted.add(key)
        for key, own in by_key.items():
            export._take(key, own, [line for line in own if folded(line.file) in on_disk])
        return export

    def _files(self) -> Iterator[str]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise Failure(f"{error.filename} cannot be read: {cause(error)}")

        seen: dict[str, str] = {}
        _require_plain(self.directory / ITEMS)
        for folder, folders, names in os.walk(self.directory / ITEMS, onerror=refuse):
            start = os.path.relpath(folder, self.directory)
            folders[:] = [name for name in folders if name[0] != "."]
            for name in folders:
                _require_plain(Path(folder, name))
            for file in (f"{start}/{name}" for name in names if name[0] != "."):
                if (twin := seen.setdefault(folded(file), file)) != file:
                    raise Failure(f"{self.directory / file} has the name of {twin}; rename one")
                yield file

    def _take(self, key: str, lines: list[Line], with_file: list[Line]) -> None:
        """Whether the file is there decides between an item's line and its deletion's."""
        if not with_file:
            self.lines[key] = line = next((each for each in lines if each.deleted), lines[-1])
            if not line.deleted:
                self.missing.add(key)
            return
        with_file = [each for each in with_file if not each.deleted] or with_file
        self.lines[key] = with_file[-1]
        try:
            if len({each.file for each in with_file}) > 1:
                raise ValueError(f"the manifest gives its item a second file, {with_file[0].file}")
            self.contents[key] = self._content(key, with_file)
        except (OSError, UnicodeError) as error:
            self.damaged[key] = cause(error)
        except ValueError as error:
            self.damaged[key] = str(error)

    def _content(self, key: str, lines: list[Line]) -> Any:
        path = self.directory / lines[-1].file
        if lines[-1].deleted:
            raise ValueError("the manifest has it as deleted; remove that line, or the file")
        if path.is_symlink() or not path.is_file():
            raise ValueError("it is not a plain file")
        self._bytes += path.stat().st_size
        if self._bytes > _MOST_BYTES:
            raise Failure(f"{self.directory} holds more than 256 MiB, which is too much to read")
        raw = path.read_bytes()
        for line in lines:
            with suppress(ValueError):
                content = files.decoded(raw, line)
                if revision(self.heading.store, key, content) == line.revision:
                    self.lines[key] = line
                    return content
        if files.has_conflict(raw):
            raise ValueError("it holds both sides of a git conflict")
        if not raw.strip() or b"\0" in raw:
            raise ValueError("it is empty, or is not text")
        return files.decoded(raw, lines[-1])

    def write(self, file: str, raw: bytes) -> None:
        _replace(self.directory, self.directory / file, raw)

    def remove(self, file: str) -> None:
        path = self.directory / file
        path.unlink(missing_ok=True)
        with suppress(OSError):  # A folder that is empty could stand in the way of a file.
            while (path := path.parent) != self.directory / ITEMS:
                path.rmdir()


class Base:
    """What the export held when one store last exported to it, or imported from it.

    It shows which side has changed an item since. It is never in git, as each checkout has its own.
    """

    def __init__(self, directory: Path, config: Config, store: str, scan: LastScan) -> None:
        self.source = digest([store, scan.first or [socket.gethostname(), str(config.base)]], 8)
        self._directory, self._path = directory, directory / BASES / f"{self.source}.json"
        self.items: Json | None = None  # contents, by key
        self._unknown: set[str] = set()  # keys that every run in this copy has left
        try:
            saved = jsontext.loads(self._path.read_bytes(), 256)
            self.items, self._unknown = dict(saved["items"]), set(saved.get("unknown", ()))
        except FileNotFoundError:
            pass
        except (OSError, ValueError, KeyError, TypeError):
            raise Failure(f"{self._path} is damaged; delete it, and run this again") from None

    def about(self, key: str) -> Json | None:
        """`items`, unless this item still stands as in a new copy."""
        return None if key in self._unknown else self.items

    def save(self, seen: Json, keys: Iterable[str]) -> None:
        """`seen` has contents by key, and None for no item. `keys` are all in the export."""
        unknown = {key for key in keys if self.about(key) is None} - seen.keys()
        items = {k: each for k, each in ((self.items or {}) | seen).items() if each is not None}
        _replace(self._directory, self._path.with_name(".gitignore"), b"*\n")
        saved = jsontext.dumps({"items": items, "unknown": sorted(unknown)})
        _replace(self._directory, self._path, saved)
        self.items, self._unknown = items, unknown


@contextmanager
def privately() -> Iterator[None]:
    """Whatever is made meanwhile is for its owner alone. A failure of the disk names the file."""
    usual = os.umask(0o077)
    try:
        yield
    except OSError as error:
        raise Failure(f"{error.filename or 'the export'}: {cause(error)}") from None
    finally:
        os.umask(usual)


def _require_plain(folder: Path) -> None:
    if folder.is_symlink():
        raise Failure(f"{folder} is a link, which could lead out of the export; remove it")


def _replace(directory: Path, path: Path, raw: bytes) -> None:
    """A kill leaves the old file or the new, and never a part."""
    _require_plain(directory / BASES)
    scratch = directory / BASES / f"{os.getpid()}.tmp"
    for folder in (scratch.parent, path.parent):
        if not folder.is_dir():
            folder.mkdir(parents=True)
    scratch.unlink(missing_ok=True)
    scratch.write_bytes(raw)
    scratch.replace(path)
