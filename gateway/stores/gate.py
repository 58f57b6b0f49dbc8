"""Keeps one memory from being written under two identities, which would share no lock.

A reload can rename a store, or reach its memory in another way. Nothing tells which new store is
which old one, so every store that a reload adds or changes waits for the writes of every store
that it removes or changes. Replicas reload at different times, so each also claims its memory's
name in the ledger.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from gateway.ledger.base import Ledger, LedgerDown
from gateway.policy.outcome import Outcome
from gateway.policy.report import Refusal, Report

_CLAIM_SECONDS = 15
_RENEW_SECONDS = 3


class Gate:
    """Counts a store's writes in flight, and holds new ones back during a change of identity.

    One gate serves through every reload that leaves the store's identity as it is.
    """

    def __init__(self, ledger: Ledger, store: str, memory: str, earlier: Iterable["Gate"]) -> None:
        self._ledger, self._store, self.memory = ledger, store, memory
        self._earlier = list(earlier)
        self.writes: set[str] = set()  # the ids of those that have passed, and not ended
        self.sealed = False
        self.drained = asyncio.Event()  # No write that passed it can still land.
        self._claims = 0  # rises whenever the claim may have lapsed
        self._claimed_at = float("-inf")

    async def opened(self) -> None:
        while self._earlier:
            await (last := self._earlier[-1]).drained.wait()
            self._earlier = [each for each in self._earlier if each is not last]

    async def enter(self, write: str, seconds: float) -> None:
        """Count a write as in flight until `leave`. Raises Refusal during a changeover."""
        if self._earlier:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.opened(), seconds)
        if self._earlier or self.sealed:
            message = f"The store {self._store} is changing over to a new configuration."
            raise Refusal(Report(Outcome.UNAVAILABLE, message))
        self.writes.add(write)

    def leave(self, write: str) -> None:
        self.writes.discard(write)

    async def claim(self) -> int:
        """Claim the memory for this store's name, and return a number to give to `holds`.

        Raises Refusal if another name has the memory, or LedgerDown.
        """
        if (now := time.monotonic()) > self._claimed_at + _RENEW_SECONDS:
            if other := await self._ledger.claim(self.memory, self._store, _CLAIM_SECONDS):
                self._claimed_at = float("-inf")
                message = (
                    f"The memory of the store {self._store} is still being written under the name "
                    f"{other}, which has other locks. All gateways must give it one name."
                )
                raise Refusal(Report(Outcome.UNAVAILABLE, message))
            self._claims += not self.holds(self._claims)
            self._claimed_at = max(now, self._claimed_at)
        return self._claims

    def holds(self, claim: int) -> bool:
        """Whether the name has been ours ever since `claim` returned this."""
        return claim == self._claims and time.monotonic() < self._claimed_at + _CLAIM_SECONDS

    async def keep_claim(self) -> None:
        if self.writes:
            with suppress(Refusal, LedgerDown):  # The writes find out for themselves.
                await self.claim()

    async def give_up_claim(self) -> None:
        if self.holds(self._claims):
            self._claimed_at = float("-inf")
            with suppress(LedgerDown):  # It then runs out.
                await self._ledger.claim(self.memory, self._store, 0)
