"""Notices: a line that is added, once, to a caller's next reply from a store."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from gateway.ledger.base import Ledger, LedgerDown, now_ms
from gateway.ledger.rows import Notice
from gateway.wire.digest import digest

EVERYONE = "*"

_KEEP_SECONDS = 7 * 86400
_FRESH_SECONDS = 0.2  # how long a replica goes by what it knows of who has a notice
_UNEXPECTED_SECONDS = 5  # the same, on a store whose settings give rise to none


def address(principal: str, agent: str) -> str:
    """Callers that share a principal each have their own notices."""
    return digest([principal, agent], 12)


def notice(to: str, name: str, text: str, keys: Sequence[str] = (), delay: float = 0) -> Notice:
    """It replaces one of the same name. `keys` are those in the text, for `forget` to find."""
    due = now_ms() + round(delay * 1000)
    return Notice(to, name, {"text": text, "keys": [*keys]}, due, due + _KEEP_SECONDS * 1000)


def withdrawal(to: str, name: str) -> Notice:
    """Posting this takes back the notice of that name, if it is still waiting."""
    return Notice(to, name, {}, 0, 0)


async def until_seen() -> None:
    """Return once every replica would add what has been posted to its next reply."""
    await asyncio.sleep(_FRESH_SECONDS)


class Mailbox:
    """One store's notices. A call that has none seldom costs a trip to the ledger."""

    def __init__(self, ledger: Ledger, store: str) -> None:
        self._ledger, self._store = ledger, store
        self._due: dict[str, int] = {}  # by address
        self._asked_at, self._asking = -math.inf, asyncio.Lock()
        self._served: set[str] = set()  # those who have had their notices since then

    async def take(self, principal: str, agent: str, *, expected: bool) -> list[str]:
        """Remove and return what waits for this caller. With the ledger down, it waits on."""
        with suppress(LedgerDown):
            fresh = _FRESH_SECONDS if expected else _UNEXPECTED_SECONDS
            if (now := time.monotonic()) >= self._asked_at + fresh:
                await self._refresh(now)
            if not self._due:
                return []
            if (to := address(principal, agent)) not in self._served and self._has_one(to):
                self._served.add(to)
                taken = await self._ledger.take_notices(self._store, to)
                return [each.body["text"] for each in sorted(taken, key=lambda each: each.due)]
        return []

    async def _refresh(self, wanted_at: float) -> None:
        """Callers that come at one time share one answer, or one failure."""
        async with self._asking:
            if wanted_at >= self._asked_at + _FRESH_SECONDS:
                asked_at = time.monotonic()
                try:
                    self._due, self._served = await self._ledger.addressees(self._store), set()
                except LedgerDown:
                    self._due = {}
                self._asked_at = asked_at

    def _has_one(self, to: str) -> bool:
        return any(self._due[each] <= now_ms() for each in (to, EVERYONE) if each in self._due)

    async def tell_everyone(self, name: str, text: str) -> None:
        """The text must hold no key and no content, since a caller without `read` gets it too."""
        await self._ledger.post(self._store, [notice(EVERYONE, name, text)])

    async def withdraw(self, name: str) -> None:
        await self._ledger.post(self._store, [withdrawal(EVERYONE, name)])
