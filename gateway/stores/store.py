"""A store as one configuration describes it: its server, its policy and its place in the ledger."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from time import perf_counter
from typing import Protocol, get_args

from gateway.cel.expression import ExpressionError
from gateway.config.load import Config
from gateway.config.private import family
from gateway.ledger.base import Ledger, Lock, Turn
from gateway.policy.access import Principal, Right
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report
from gateway.policy.snapshot import Item
from gateway.policy.tools.toolbox import Toolbox
from gateway.stores.gate import Gate
from gateway.stores.glimpses import Glimpses
from gateway.stores.loss import Loss
from gateway.stores.meters import Meters
from gateway.stores.notices import Mailbox
from gateway.stores.reads import ReadLog
from gateway.tasks import Tasks
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.trace import Trace
from gateway.upstream.channel import UpstreamError
from gateway.upstream.server import Upstream
from gateway.wire.jsontext import Json
from gateway.wire.messages import RpcError

log = logging.getLogger(__name__)

_TRUSTED_SECONDS = 30  # A call uses a list this old, unless the server has announced a change.
_ALWAYS_AWAKE = nullcontext()

NO_USE = "Nothing was changed, and trying again will not help."


@dataclass(slots=True)
class Commons:
    """What all stores share, through every reload."""

    ledger: Ledger
    metrics: Metrics = field(default_factory=Metrics)
    writes: Tasks = field(default_factory=Tasks)  # A shutdown waits for these,
    chores: Tasks = field(default_factory=Tasks)  # and not for these.
    suspended: frozenset[str] = frozenset()  # as the ledger last said
    unrecorded: Counter[str] = field(default_factory=Counter)  # outcomes owed to it, by store
    losses: dict[str, Loss] = field(default_factory=dict)  # by store, as its scans last said
    serving: bool = False  # A command that runs without a gateway scans only when it is asked to.
    # Given a store's name and an item that has drifted: its principal, chat and tool, if known.
    author_of: Callable[[str, Item], tuple[str, str | None, str | None] | None] = lambda *_: None
    reads: ReadLog = field(init=False)

    def __post_init__(self) -> None:
        self.reads = ReadLog(self.ledger)


class Sleeper(Protocol):
    """What starts and stops a private store."""

    awake: bool

    def in_use(self) -> AbstractAsyncContextManager[None]: ...


class Store:
    def __init__(
        self, name: str, config: Config, upstream: Upstream, gate: Gate, commons: Commons
    ) -> None:
        self.name, self.upstream, self.gate, self.commons = name, upstream, gate, commons
        self.label = family(name)  # for metrics, which take no value that a caller chooses
        self.lifecycle: Sleeper | None = None
        self.ledger, self.writes = commons.ledger, commons.writes
        self.settings = settings = config.settings.stores[name]
        self.timeouts = settings.timeouts
        self.policy = policy = config.policy(name)
        # Whether callers are told of revisions, and must send them.
        self.explicit = bool(policy and not policy.terms.remembered)
        # How long a write may take to show; and how long after its Begin that may be.
        self.patience = max(map(policy.patience, policy.pack.rules()), default=0) if policy else 0
        self.hold = settings.timeouts.write + settings.timeouts.settle + self.patience
        self.access = policy.access if policy else config.access(name)
        self.pack, self.pins = config.packs.get(name), config.pins.get(name)
        self.meters = Meters(commons.metrics, self.label, self.pack, settings.mode)
        self.mailbox = Mailbox(self.ledger, name)
        self.glimpses = Glimpses()
        self.secret: bytes | None = None  # from the ledger, once it has answered
        self.ledger_problem: str | None = None
        self.in_doubt = 0
        self.waiting_reads: dict[object, asyncio.Future[Json]] = {}  # for the lock, by request
        self._toolbox = Toolbox({}, None, None, explicit=False)

    @property
    def suspended(self) -> frozenset[str]:
        return self.commons.suspended

    @property
    def asleep(self) -> bool:
        return bool(self.lifecycle and not self.lifecycle.awake)

    def in_use(self) -> AbstractAsyncContextManager[None]:
        """Encloses every use of its server or its locks. Raises NotSent."""
        return self.lifecycle.in_use() if self.lifecycle else _ALWAYS_AWAKE

    @property
    def toolbox(self) -> Toolbox:
        """The tools as they were last listed."""
        listing = self.upstream.catalogue.known.get("tools/list")
        if listing and listing.entries is not self._toolbox.definitions:
            composes = self.settings.mode == "enforce"
            self._toolbox = Toolbox(
                *(listing.entries, self.pack, self.pins),
                explicit=self.explicit,
                composes=composes,
                notices=composes and self.settings.has_notices,
            )
            for name, why in self._toolbox.withheld.items():
                log.warning("store %s: the tool %s is withheld: %s", self.name, name, why)
        return self._toolbox

    async def list_tools(self, trusted: float = _TRUSTED_SECONDS) -> dict[str, Json]:
        """The server's own tools. Raises Refusal, from the cause."""
        try:
            catalogue, seconds = self.upstream.catalogue, self.timeouts.read
            return (await catalogue.get("tools/list", seconds, at_least=trusted)).entries
        except UpstreamError as error:
            raise self.unavailable(error) from error
        except RpcError as error:
            raise self.unavailable("refuses to list its tools") from error

    async def child(self) -> str | None:
        """The processes that a write would go to, if the server is a command. Raises Refusal."""
        if self.settings.command and not self.upstream.child:
            try:
                await self.upstream.connection(self.timeouts.read)
            except UpstreamError as error:
                raise self.unavailable(error) from None
        return self.upstream.child

    def serves(self, principal: Principal) -> bool:
        """Whether the caller has any right here."""
        return any(self.access.holds(principal, right) for right in get_args(Right))

    def admits(self, principal: Principal, right: Right) -> bool:
        """On a store without a pack, `admin` passes everything."""
        holds = self.access.holds
        return holds(principal, right) or (not self.pack and holds(principal, "admin"))

    async def acquire(self, lock: Lock, trace: Trace) -> Turn:
        started = perf_counter()
        try:
            return await self.ledger.acquire(lock, self.timeouts.lock)
        finally:
            trace.waited(perf_counter() - started)

    def unavailable(self, error: object) -> Refusal:
        advice = NO_USE if isinstance(error, UpstreamError) and error.lasting else None
        return Refusal(
            Report(Outcome.UNAVAILABLE, f"The store {self.name} {error}.", advice=advice)
        )

    def log_failure(self, error: ExpressionError) -> None:
        # The cause may quote memory content. It rides along, unprinted, for `probe` to show.
        log.warning("store %s: %s", self.name, error, extra={"expression_error": error})
