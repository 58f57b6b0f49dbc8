"""Where a system user's gateways keep their state. A host's hook imports this, and has 60 ms."""

import os

UNDER_HOME = ".local/state/coherence-gateway"


def chosen() -> str | None:
    """If the user has chosen a directory, gateways are looked for nowhere else."""
    return os.environ.get("COHERENCE_STATE_DIR")


def directory() -> str:
    """XDG_STATE_HOME is not heeded: hosts drop it, so a window and a shell would disagree."""
    return os.path.abspath(chosen() or os.path.expanduser(f"~/{UNDER_HOME}"))
