"""What the clients, the backends and the journal each say happened. Times are `time.time()`."""

from dataclasses import dataclass, field


@dataclass
class Read:
    store: str
    key: str
    text: str
    revision: str | None


@dataclass
class Call:
    """One call to write. A retry has the same `text`, which no other write has, and a new trace."""

    trace: str
    read: Read
    text: str
    replica: int
    report: dict | None = None  # None if no answer came
    answered: float | None = None


@dataclass
class Arrival:
    """A write that reached a backend."""

    trace: str
    store: str
    landed: float | None = None
    replaced: dict[str, str] = field(default_factory=dict)  # the old text of each key it changed


@dataclass
class History:
    hold: float  # timeouts.write + timeouts.settle
    reads: list[Read] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)  # by trace
    arrivals: list[Arrival] = field(default_factory=list)
    journal: list[dict] = field(default_factory=list)
    # The traces of which a failover lost what the old master had on disk.
    forgotten: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
