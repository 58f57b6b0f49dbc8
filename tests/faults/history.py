"""What the clients, the backends and the ledger each say happened. Times are `time.time()`."""

from dataclasses import dataclass, field


@dataclass
class Read:
    store: str
    key: str
    text: str
    revision: str | None
    asked: float = 0


@dataclass
class Call:
    """One call to write. `text` is what was read, with one line changed as no other write does.

    A retry has the same `text` and a new trace.
    """

    trace: str
    read: Read
    text: str
    replica: int
    report: dict | None = None  # None if no answer came
    answered: float | None = None
    excusable: tuple[str, ...] = ()  # refusals for which this call gave cause
    heard_of: frozenset[str] = frozenset()  # the keys that its reply names


@dataclass
class Arrival:
    """A write that reached a backend."""

    trace: str
    store: str
    arrived: float
    text: str
    landed: float | None = None
    replaced: dict[str, str] = field(default_factory=dict)  # the old text of each key it changed
    dropped: bool = False  # for its `_meta`, and without an answer
    refused: bool = False  # with the rest of a combined call, of which a part landed


@dataclass
class History:
    hold: float  # timeouts.write + timeouts.settle
    merging: frozenset[str] = frozenset()  # stores
    contained: frozenset[str] = frozenset()
    min_replicas: int = 0
    reads: list[Read] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)  # by trace
    arrivals: list[Arrival] = field(default_factory=list)
    journal: list[dict] = field(default_factory=list)
    # By entry id, the kept content of its `before`. None without `history`.
    kept: dict[str, str | None] | None = None
    # The traces of which a failover lost what the old master had on disk.
    forgotten: set[str] = field(default_factory=set)
    renames: list[tuple[str, float, float]] = field(default_factory=list)  # store, from, until
    combined: list[int] = field(default_factory=list)  # how many writes each such call carried
    faults: list[str] = field(default_factory=list)
    complaints: list[tuple[str, str]] = field(default_factory=list)  # what the run itself saw
