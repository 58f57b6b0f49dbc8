"""The system's table of processes: from /proc on Linux, and from `ps` on macOS.

A start time is kept as the kernel spells it. One that is worked out from the clock, as libraries
do, moves when the clock is set, and a living process would then pass for another.
"""

import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    group: int
    started: str
    running: bool  # not a zombie


@cache
def space() -> str:
    """Names what process ids are valid in: this boot of this machine, and this pid namespace."""
    with suppress(OSError):
        if sys.platform == "linux":
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return f"{boot}.{os.stat('/proc/self/ns/pid').st_ino}"
        if boot := _run("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid").strip():
            return boot
    return os.urandom(16).hex()  # Then only this process can tell anything of its children.


def find(pid: int) -> Process | None:
    if sys.platform != "linux":
        return next(iter(from_ps("-p", str(pid))), None)
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].decode().split()
    except OSError:
        return None
    # The first thread shows as a zombie while the others may still be writing.
    running = fields[0] not in "ZX" or int(fields[17]) > 1
    return Process(pid, int(fields[2]), fields[19], running)


def in_group(group: int) -> list[Process]:
    if sys.platform != "linux":
        return [each for each in from_ps("-A") if each.group == group]
    everyone = (find(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [each for each in everyone if each and each.group == group]


def inherited(pid: int, variable: str) -> bool:
    """Whether it is known to have started with `NAME=value` in its environment."""
    if sys.platform != "linux":
        return variable in environment_from_ps(pid)
    with suppress(OSError):
        return variable.encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return False


def environment_from_ps(pid: int) -> list[str]:
    """Return the words of the process's command line and of its environment."""
    option = "-E" if sys.platform == "darwin" else "e"
    return _run("/bin/ps", option, "-ww", "-p", str(pid), "-o", "command=").split()


def from_ps(*which: str) -> list[Process]:
    rows = map(str.split, _run("/bin/ps", *which, "-o", "pid=,pgid=,stat=,lstart=").splitlines())
    return [
        Process(int(pid), int(group), "-".join(started), not status.startswith("Z"))
        for pid, group, status, *started in rows
    ]


def _run(*command: str) -> str:
    env = {"TZ": "UTC", "LC_ALL": "C"}
    return os.fsdecode(subprocess.run(command, env=env, capture_output=True, check=False).stdout)
