"""A child's process group, by a name that outlives the gateway and fits no other process."""

import asyncio
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from gateway.upstream import processes

# Once a group's leader has gone, only this variable tells its members from those of a later
# group with the same number.
MARK = "COHERENCE_CHILD"
GRACE_SECONDS = 1

# Each is told the name of every child that this process starts.
observers: list[Callable[[str], object]] = []


class Life(Enum):
    GONE = "gone"
    ALIVE = "alive"
    ABANDONED = "abandoned"  # alive, but the gateway that started it is not
    ELSEWHERE = "elsewhere"  # cannot be seen from here: another machine, boot or container


class _Name(NamedTuple):
    space: str
    group: str
    started: str
    mark: str
    gateway: str
    gateway_started: str


def name(pid: int, mark: str) -> str:
    """For a child that this process has just started, as the leader of a new group."""
    own = os.getpid()
    return "/".join(
        _Name(processes.space(), str(pid), _started(pid), mark, str(own), _started(own))
    )


def _started(pid: int) -> str:
    return found.started if (found := processes.find(pid)) else ""


def state(child: str) -> Life:
    if not child.startswith(f"{processes.space()}/"):
        return Life.ELSEWHERE
    named = _Name(*child.split("/"))
    group = int(named.group)
    leader = processes.find(group)
    # A number is not given out again while a group still has it.
    if leader and leader.started != named.started:
        return Life.GONE
    if not (leader and leader.running):
        if _is_empty(group):
            return Life.GONE
        members, mark = processes.in_group(group), f"{MARK}={named.mark}"
        if not leader and not any(processes.inherited(each.pid, mark) for each in members):
            return Life.GONE if _is_empty(group) else Life.ELSEWHERE
    gateway = processes.find(int(named.gateway))
    attended = gateway and gateway.running and gateway.started == named.gateway_started
    return Life.ALIVE if attended else Life.ABANDONED


async def stop(child: str) -> None:
    """Returns only once the group is gone, which for one that is ELSEWHERE may be never."""
    while (life := state(child)) is Life.ELSEWHERE:
        await asyncio.sleep(1)
    if life is not Life.GONE:
        await end_group(int(_Name(*child.split("/")).group), GRACE_SECONDS)


async def end_group(group: int, grace: float) -> None:
    """Ask it to end, insist after `grace` seconds, and return once nothing of it runs."""
    kill_at, pause = time.monotonic() + grace, 0.005
    if grace:
        _signal(group, signal.SIGTERM)
        _signal(group, signal.SIGCONT)  # A stopped process acts on nothing but SIGKILL.
    while not _is_empty(group):
        if time.monotonic() >= kill_at:
            _signal(group, signal.SIGKILL)
        await asyncio.sleep(pause := min(pause * 2, 0.1))


def _is_empty(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    # It has members. If none can be seen, they are another user's, and hidden.
    members = processes.in_group(group)
    return bool(members) and not any(each.running for each in members)


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
