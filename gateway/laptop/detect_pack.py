"""The pack for a command that does not name its server, such as a script: found by its tools.

That takes a process of its own, so that the relay stays small. The answer is kept. The process
outlasts a window whose host gives up on a long first download, and the next window waits for it.
"""

import fcntl
import hashlib
import json
import sys
from pathlib import Path
from subprocess import DEVNULL, PIPE, run

from gateway.failure import Failure
from gateway.laptop import daemon_files
from gateway.laptop.entry import Entry
from gateway.service import private


def pack_of(entry: Entry) -> str:
    """Raises Failure."""
    files = filter(None, map(entry.program, entry.command))
    stamps = [(str(file), file.stat().st_mtime_ns) for file in files]
    question = json.dumps([entry.command, str(entry.cwd), stamps, daemon_files.release()])
    kept = private.state_directory() / "recognised" / hashlib.sha256(question.encode()).hexdigest()
    try:
        private.make(kept.parent)
        with open(daemon_files.open_lock(kept.with_suffix(".lock"))) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if not kept.exists():
                _find_out(entry, kept, turn.fileno())
        return kept.read_text()
    except OSError as error:
        raise Failure(f"cannot use {kept.parent}: {error}; set COHERENCE_STATE_DIR") from None


def _find_out(entry: Entry, kept: Path, turn: int) -> None:
    """The process inherits the lock, and holds it until it has ended."""
    command = sys.executable, "-P", "-m", "gateway.laptop.match_tools", str(kept), *entry.command
    child = run(command, stdin=DEVNULL, stdout=PIPE, pass_fds=[turn], start_new_session=True)
    if not kept.exists():
        said = child.stdout.decode(errors="replace").strip()
        raise Failure(said or "the server's tools could not be listed")
