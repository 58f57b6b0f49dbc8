"""The released gateways, taken from the repository's history, and any other checkout."""

import io
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.processes import ROOT

RELEASES = FIRST, LAST = "b7c24a3", "63aeddf"


def checkout(commit):
    """A directory with that commit's files. `python -m gateway` run there is its gateway."""
    name = _git(commit, "rev-parse", "--verify", f"{commit}^{{commit}}").decode().strip()
    directory = ROOT / "build/checkouts" / name
    if not directory.exists():
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            with tarfile.open(fileobj=io.BytesIO(_git(commit, "archive", name))) as archive:
                archive.extractall(files := Path(scratch, "files"), filter="data")
            with suppress(OSError):  # Another test process was first.
                files.rename(directory)
    return directory


def _git(commit, *arguments):
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True)
    if done.returncode:
        raise LookupError(
            f"commit {commit} is not in {ROOT}, and this needs its code. Use a git clone with its "
            "history; in a shallow one, run `git fetch --unshallow`."
        )
    return done.stdout
