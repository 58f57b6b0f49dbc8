"""Brings an export up to date. It never overwrites a change that has not been imported."""

import time
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.cel.expression import ExpressionError
from gateway.config.load import Config
from gateway.config.private import family
from gateway.failure import Failure
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, parse_time
from gateway.ledger.rows import Version
from gateway.operations.export import files, git, manifest
from gateway.operations.export.directory import BASES, Base, Export, privately
from gateway.operations.export.manifest import MANIFEST, Heading, Line
from gateway.operations.export.names import Names
from gateway.operations.history.past import ABSENT, NOT_KEPT, revision_in
from gateway.operations.scan.holdings import Holdings, changes, gaps, store_at
from gateway.operations.scan.scan_now import scan_status
from gateway.policy import restore_calls
from gateway.policy.revision import revision
from gateway.stores.scan.reach import Reach
from gateway.stores.scan.watching import paths_of
from gateway.wire.jsontext import Json, without

_ATTRIBUTES = f"* -text\n{MANIFEST} merge=union\nitems/** merge={git.DRIVER}\n"


@dataclass
class Exported:
    holdings: Holdings
    written: list[str] = field(default_factory=list)  # keys
    removed: list[str] = field(default_factory=list)
    to_import: int = 0  # items that have changed only in the export
    left: dict[str, str] = field(default_factory=dict)  # by key, why it is not up to date
    commits: int = 0


async def export(
    config: Config, journal: Journal, store: str, directory: Path, at: int | None, with_git: bool
) -> Exported:
    """Raises Failure."""
    _require_outside_the_store(config, store, directory)
    if at is not None and (directory / MANIFEST).exists():  # A push would spread the old state.
        raise Failure(f"{directory} is an export already, and --at would undo it; name a new one")
    if at is None and (loss := (await scan_status(journal, store))["loss"]):
        raise Failure(
            f"Nothing was exported, as that would delete the items there too. {loss['message']}\n"
            "Or import the export; or, if they were meant to go, run `scan --accept-loss`."
        )
    # An entry that comes meanwhile belongs to the next export, both its commit and its content.
    until = await _last_change(journal, store) if at is None else at
    kept: dict[tuple[str, str], Version] = {}

    def visit(version: Version) -> None:
        kept[version.key, version.revision] = version

    holdings = await store_at(config, journal, store, until, visit)
    if at is None:
        holdings = holdings._replace(gaps=await gaps(journal, store, holdings.scan, None))
    versions = {key: kept.get((key, each)) for key, each in holdings.present().items()}
    with privately():
        update = _Update(config, journal, store, directory, holdings)
        if with_git:
            await git.prepare(directory)
        await update.decide(versions, until)
        if with_git:
            replay = git.Replay(journal, store, directory, update.base.source, update.file_for)
            update.result.commits = await replay.run(until, update.pulled)
        paths = update.write()
        if with_git:
            update.result.commits = await git.finish(directory, paths, update.result.commits)
    return update.result


def _require_outside_the_store(config: Config, store: str, directory: Path) -> None:
    """Or else each scan would take the export in, and each export would grow."""
    settings, pack = config.settings.stores.get(family(store)), config.packs.get(family(store))
    if not (settings and settings.history and pack and pack.scan):
        return
    reach, inner = Reach(settings.history, pack.scan), directory.resolve()
    with suppress(ExpressionError):
        for root in (Path(p).resolve() for p in paths_of(store, settings, pack.scan, config.base)):
            if not inner.is_relative_to(root):
                continue
            way = inner.relative_to(root) / "items"
            taken = reach.enters(f"{way}/") or reach.enters(f"{root / way}/")  # Keys may be either.
            if taken and not any(name[0] == "." for name in way.parts):
                raise Failure(
                    f"{directory} is among the store's own files; name one outside {root}"
                )


async def _last_change(journal: Journal, store: str) -> int:
    async with aclosing(changes(journal, Query(store, newest_first=True))) as entries:
        last = await anext(entries, None)
    return parse_time(last["time"]) if last else int(time.time() * 1000)


def _opened(directory: Path, heading: Heading) -> Export:
    """The export that is there, or a new one in a directory that holds nothing else."""
    if (directory / MANIFEST).exists():
        found = Export.read(directory)
    else:
        directory.mkdir(parents=True, exist_ok=True)
        usual = (".git", BASES, ".DS_Store", "README", "LICENSE")
        if other := next((e for e in directory.iterdir() if not e.name.startswith(usual)), None):
            raise Failure(f"{directory} holds {other.name} and no {MANIFEST}; name a new directory")
        found = Export(directory, heading)
        found.write(MANIFEST, manifest.written(heading, ()))
    directory.chmod(0o700)
    return found


class _Update:
    def __init__(
        self, config: Config, journal: Journal, store: str, directory: Path, holdings: Holdings
    ) -> None:
        self._journal, self._store, self._holdings = journal, store, holdings
        self._pack = pack = config.packs.get(family(store))
        self._lookups = pack.lookups_by_name() if pack else {}
        sets = sorted({name for lookup in self._lookups.values() for name in lookup.sets})
        self._export = _opened(directory, Heading(store=store, sets=sets))
        self._names = Names(line.file for line in self._export.lines.values())
        self._files = {key: line.file for key, line in self._export.lines.items()}
        self.pulled: dict[str, str] = {}  # by key, the revision that its file had, in this store
        self._seen: Json = {}  # what the export will hold, of the items that are in step
        self._untouchable: set[str] = set()
        self.base = Base(directory, config, store, holdings.scan)
        self.result = Exported(holdings)

    async def decide(self, versions: dict[str, Version | None], until: int) -> None:
        export, revisions = self._export, self._holdings.revisions
        gone = {key for key, line in export.lines.items() if not line.deleted} - revisions.keys()
        deleted = await self._deleted(gone, until)
        for key in sorted(revisions.keys() | export.lines.keys()):
            version = versions.get(key)
            if revisions.get(key, ABSENT) != ABSENT and not version:
                self._leave(key, NOT_KEPT)
            elif key in export.damaged:
                self._leave(key, f"{export.lines[key].file}: {export.damaged[key]}")
            elif key in gone and key not in deleted:  # It is from elsewhere, or no longer kept.
                self._untouchable.add(key)
                self.result.to_import += self.base.items is None or key not in self.base.items
            else:
                await self._decide(key, version)

    async def _decide(self, key: str, version: Version | None) -> None:
        export, base = self._export, self.base.about(key)
        ours, theirs = version and version.content, export.contents.get(key)
        line = export.lines.get(key)
        if line:
            self.pulled[key] = ABSENT if theirs is None else revision(self._store, key, theirs)
        if key not in export.missing and self._same(version, ours, theirs):
            self.pulled[key] = version.revision if version else ABSENT  # A set may be reordered.
            self._note(key, version, theirs)
        elif not line or key in export.missing or await self._was_seen(line, version, theirs):
            (self.result.written if version else self.result.removed).append(key)
            self._note(key, version, ours)
        elif base is not None and self._same(version, ours, base.get(key)):
            self._untouchable.add(key)
            self.result.to_import += 1
        else:
            self._leave(key, f"{line.file} has a change that the store lacks; import it first")

    def _same(self, version: Version | None, one: Any, other: Any) -> bool:
        lookup = self._lookups.get(version.lookup) if version else None
        return one == other or bool(lookup and restore_calls.same(lookup, one, other))

    async def _was_seen(self, line: Line, version: Version | None, theirs: Any) -> bool:
        """Whether the store has had what the export holds, and so has changed it knowingly."""
        if (base := self.base.about(line.key)) is not None:
            return self._same(version, theirs, base.get(line.key))
        if theirs is None:
            return False
        wanted = [(line.key, revision(self._store, line.key, theirs))]
        return (await self._journal.versions(self._store, wanted))[0] is not None

    async def _deleted(self, keys: set[str], until: int) -> set[str]:
        """Those whose last entry left them absent. A version may also have been evicted."""
        open_keys, deleted = set(keys), set()
        if keys:
            query = Query(self._store, until=until, newest_first=True)
            async with aclosing(changes(self._journal, query)) as entries:
                while open_keys and (entry := await anext(entries, None)):
                    named = open_keys.intersection(entry["keys"])
                    deleted |= {k for k in named if revision_in(entry, "after", k) == ABSENT}
                    open_keys -= named
        return deleted

    def _leave(self, key: str, why: str) -> None:
        self._untouchable.add(key)
        self.result.left[key] = why

    def _note(self, key: str, version: Version | None, content: Any) -> None:
        lines, self._seen[key] = self._export.lines, content
        if version:
            scan = self._pack.scan if self._pack else None
            located = scan and scan.locate and self._lookups.get(version.lookup) is self._own_lookup
            lines[key] = Line(
                key=key,
                file=self._file(key, content),
                revision=revision(self._export.heading.store, key, content),
                lookup=version.lookup,
                target=None if located else without(version.target, "key"),
                **files.form(content),
            )
        elif line := lines.get(key):
            lines[key] = Line(key=key, file=line.file, revision=line.revision, deleted=True)

    @property
    def _own_lookup(self) -> object:
        return self._pack and self._pack.lookup

    def _file(self, key: str, content: Any) -> str:
        if key not in self._files:
            self._files[key] = self._names.new(key, is_json="structured" in files.form(content))
        return self._files[key]

    def file_for(self, key: str, content: Any) -> str | None:
        """The file of a past version. None if it must not be touched, or there never was one."""
        if key in self._untouchable or (content is None and key not in self._files):
            return None
        return self._file(key, content)

    def write(self) -> list[str]:
        """In an order that leaves a sound export at every step. Returns the files in step."""
        export = self._export
        if not (export.directory / ".gitattributes").exists():
            export.write(".gitattributes", _ATTRIBUTES.encode())
        for key in self.result.written:
            export.write(self._files[key], files.encoded(self._seen[key]))
        unlisted = export.unlisted - self._seen.keys()
        listed = (line for key, line in export.lines.items() if key not in unlisted)
        export.write(MANIFEST, manifest.written(export.heading, listed))
        for key in self.result.removed:
            export.remove(self._files[key])
        self.base.save(self._seen, export.lines)
        return [file for key, file in self._files.items() if key not in self._untouchable]
