"""Where a system user's gateways keep what no other user may read."""

import fcntl
import os
import stat
from pathlib import Path

from gateway.service import state

UNDER_SYSTEMD = Path("/var/lib/coherence-gateway", state.UNDER_HOME)  # as deploy/systemd sets HOME


def state_directory() -> Path:
    return Path(state.directory())


def scratch_directory() -> Path:
    """Short, and the same whatever the environment. Not TMPDIR, which hosts drop too."""
    return Path(f"/tmp/coherence-gateway-{os.geteuid()}")


def is_private(directory: Path) -> bool:
    """Whether it is this user's alone. Raises OSError."""
    found = directory.lstat()
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o77


def make(directory: Path) -> Path:
    """Raises OSError, also if it is there already and others can open it."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    if not is_private(directory):
        raise PermissionError(0, "it must be a directory of yours with mode 700", str(directory))
    return directory


def create(file: Path, content: bytes) -> int:
    """Put a whole file in place, locked. The caller closes the descriptor. Raises OSError."""
    draft = file.with_name(f".{file.name}.{os.urandom(6).hex()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(content)
        draft.replace(file)
    except OSError:
        os.close(descriptor)
        draft.unlink(missing_ok=True)
        raise
    return descriptor


def lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    """Whether the lock was free. The kernel frees it when its holder ends, however that is."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
