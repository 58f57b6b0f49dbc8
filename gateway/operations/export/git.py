"""Gives an export its history: one commit for each write or drift, under its author's name."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from gateway.failure import Failure
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, parse_time
from gateway.operations.export import files
from gateway.operations.export.manifest import MANIFEST
from gateway.operations.history.past import ABSENT, revision_in
from gateway.operations.scan.diff import author
from gateway.operations.scan.holdings import changes, versions_of
from gateway.policy.outcome import Event
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

DRIVER = "coherence-gateway"

_COMMITTER = "coherence-gateway"
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")  # as they are set inside a git hook
_OWN = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", _COMMITTER), ("EMAIL", ""))
}
_COMMIT = ("commit", "--quiet", "--no-verify", "--allow-empty")
_LONGEST_SUBJECT = 100


async def prepare(directory: Path) -> None:
    """Make the directory a repository that can take commits, and merge as the gateway does."""
    if not (directory / ".git").exists():
        await _git(directory, "init", "--quiet", "--initial-branch=main")
    merging = await _git(directory, "rev-parse", "--verify", "--quiet", "MERGE_HEAD", check=False)
    if merging or not await _git(directory, "symbolic-ref", "--quiet", "HEAD", check=False):
        raise Failure(f"{directory} is in a merge or a rebase, or on no branch; see `git status`")
    # With -P, Python takes no code from the repository.
    driver = shlex.join([sys.executable, "-P", "-m", f"{__package__}.merge_driver"])
    await _git(directory, "config", f"merge.{DRIVER}.driver", f"{driver} %O %A %B %P")


class Replay:
    """`source` stands for the store, in each of its commits: the next run goes on from its last."""

    def __init__(
        self,
        journal: Journal,
        store: str,
        directory: Path,
        source: str,
        file_for: Callable[[str, Any], str | None],
    ) -> None:
        self._journal, self._store, self._directory = journal, store, directory
        self._source, self._file_for = source, file_for
        self._commits = 0

    async def run(self, until: int, pulled: dict[str, str]) -> int:
        """`pulled` has the revision of each file as it is. Returns the number of commits.

        The work tree is left as it is.
        """
        stream = self._stream(until, dict(pulled))
        await _git(self._directory, "fast-import", "--quiet", "--done", given=stream)
        await _git(self._directory, "reset", "--quiet")
        return self._commits

    async def _stream(self, until: int, pulled: dict[str, str]) -> AsyncIterator[bytes]:
        branch = await _git(self._directory, "symbolic-ref", "HEAD")
        head = await _git(self._directory, "rev-parse", "--verify", "--quiet", "HEAD", check=False)
        async for entry in self._new_entries(until, bool(head)):
            after = {key: revision_in(entry, "after", key) for key in entry["keys"]}
            # What an import took from this very export is in its history already.
            keys = [
                key
                for key, revision in after.items()
                if revision
                and (
                    entry["outcome"] == Event.BASELINE
                    or revision != revision_in(entry, "before", key)
                )
                and not (entry["tool"] == "import" and pulled.get(key) == revision)
            ]
            if not keys:
                continue
            parent = f"from {head}\n" if head and not self._commits else ""
            yield f"commit {branch}\n".encode() + self._heading(entry, keys) + parent.encode()
            self._commits += 1
            for key in keys:
                pulled.pop(key, None)
                if after[key] == ABSENT and (file := self._file_for(key, None)):
                    yield f"D {file}\n".encode()
            wanted = [(key, str(after[key])) for key in keys if after[key] != ABSENT]
            async for key, version in versions_of(self._journal, self._store, wanted):
                if version and (file := self._file_for(key, version.content)):
                    yield f"M 100644 inline {file}\n".encode() + _data(
                        files.encoded(version.content)
                    )
        yield b"done\n"

    async def _new_entries(self, until: int, has_commits: bool) -> AsyncIterator[Json]:
        own = ("log", "-1", "--format=%b", f"--grep=^Source: {self._source}$")
        body = await _git(self._directory, *own) if has_commits else ""
        last = dict(re.findall(r"(?m)^(Entry|Time): (\S+)$", body))
        since, passed = parse_time(last["Time"]) if "Time" in last else 0, False
        async for entry in changes(self._journal, Query(self._store, since=since, until=until)):
            if passed or entry["time"] != last.get("Time"):
                yield entry
            passed |= entry["id"] == last.get("Entry")

    def _heading(self, entry: Json, keys: list[str]) -> bytes:
        name = re.sub(r"[<>]", "_", printable(author(entry)))
        stamp = f"<> {parse_time(entry['time']) // 1000} +0000"
        subject = printable(f"{entry['tool'] or entry['outcome']}: {keys[0]}")[:_LONGEST_SUBJECT]
        more = f", and {len(keys) - 1:,} more" if keys[1:] else ""
        trailers = {"Outcome": entry["outcome"], "Entry": entry["id"], "Time": entry["time"]}
        lines = [f"{name}: {value}\n" for name, value in trailers.items()]
        message = f"{subject}{more}\n\n{''.join(lines)}Source: {self._source}\n"
        people = f"author {name} {stamp}\ncommitter {_COMMITTER} {stamp}\n"
        return people.encode() + _data(message.encode())


async def finish(directory: Path, paths: list[str], commits: int) -> int:
    """Commit the manifest, and whatever the journal did not account for. Returns all commits."""
    await _stage(directory, [MANIFEST, ".gitattributes"])
    if commits:
        await _git(directory, *_COMMIT, "--amend", "--no-edit")
    await _stage(directory, paths)
    if not await _git(directory, "diff", "--cached", "--name-only"):
        return commits
    await _git(directory, *_COMMIT, "--message", "Bring the export up to date")
    return commits + 1


async def _stage(directory: Path, paths: list[str]) -> None:
    async def given() -> AsyncIterator[bytes]:
        yield "".join(f"{path}\0" for path in paths).encode()

    await _git(
        directory, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=given()
    )


def _data(raw: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(raw), raw)


async def _git(
    directory: Path, *arguments: str, given: AsyncIterator[bytes] | None = None, check: bool = True
) -> str:
    """Returns what it printed. Raises Failure."""
    env = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE} | _OWN
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            "git", *arguments, cwd=directory, env=env, stdin=pipe, stdout=pipe, stderr=pipe
        )
    except FileNotFoundError:
        raise Failure("--git needs the program `git`; install it, or leave --git out") from None
    assert process.stdin
    try:
        while given and (chunk := await anext(given, None)) is not None:
            process.stdin.write(chunk)
            await process.stdin.drain()
    except (ConnectionError, RuntimeError):  # It has exited, and says why below.
        pass
    finally:
        process.stdin.close()
    output, errors = await process.communicate()
    if check and process.returncode:
        raise Failure(f"git {arguments[0]} failed: {errors.decode(errors='replace').strip()}")
    return output.decode(errors="replace").strip()
