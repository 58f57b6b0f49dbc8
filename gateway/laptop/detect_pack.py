"""The pack for a command that does not name its server, such as a script: found by its tools.

That takes a process of its own, so that the relay stays small. The answer is kept.
"""

import hashlib
import json
import os
import sys
from contextlib import suppress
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
    with suppress(OSError):
        return kept.read_text()
    command = sys.executable, "-P", "-m", "gateway.laptop.match_tools", *entry.command
    child = run(command, stdin=DEVNULL, stdout=PIPE)
    said = child.stdout.decode(errors="replace").strip()
    if child.returncode:
        raise Failure(said or "the server's tools could not be listed")
    with suppress(OSError):
        private.make(kept.parent)
        os.close(private.create(kept, said.encode()))
    return said
