"""Keeps a tally in step with the journal: forwards always, and back as far as it is asked."""

import time
from contextlib import aclosing
from datetime import datetime

from gateway.admin.summary.figures import figures
from gateway.admin.summary.question import Question
from gateway.admin.summary.tally import SECOND, Tally
from gateway.ledger.base import Journal
from gateway.ledger.journal import Query, Reader
from gateway.wire.jsontext import Json

# For each answer, however late it is. An entry counts once for each of its keys.
LEAST_READ_BACK = 2000


class _Count:
    """Of the entries from `reaches` on, as far as the journal went when it was last read."""

    def __init__(self, journal: Journal, newest: int) -> None:
        start = max(newest - SECOND, 0)  # A little early, since a cluster's clocks differ.
        self.tally, self.reaches, self._began = Tally(), start, newest
        self._later = Reader(journal, Query(since=start))
        self._earlier = Reader(journal, Query(until=start - 1, newest_first=True))

    async def catch_up(self) -> bool:
        """False if something has been forgotten, of which the tally may hold a copy."""
        async with aclosing(self._later.entries()) as entries:
            async for entry in entries:
                if entry["outcome"] == "forgot" and _ms(entry) > self._began:
                    return False
                self.tally.add(_ms(entry), entry)
        return True

    async def reach_back(self, since: int, deadline: float) -> None:
        if self.reaches <= since:
            return
        left = LEAST_READ_BACK
        async with aclosing(self._earlier.entries()) as entries:
            async for entry in entries:
                self.tally.add(ms := _ms(entry), entry)
                self.reaches, left = ms + 1, left - (len(entry["keys"]) or 1)
                if self.reaches <= since or (left < 0 and time.time() > deadline):
                    return
        self.reaches = 0


class Census:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._count: _Count | None = None

    async def summary(self, question: Question, deadline: float) -> Json:
        """Count back until the deadline at most. Raises LedgerDown or LedgerUnusable."""
        while not (self._count and await self._count.catch_up()):
            self._count = _Count(self._journal, await self._newest())
        count = self._count
        await count.reach_back(question.since, deadline)
        since = min(max(question.since, count.reaches), question.until)
        # The tally knows whole seconds, so the period's first part of one is read again.
        sliver = Query(store=question.store, since=since, until=-(-since // SECOND) * SECOND - 1)
        entries = [(_ms(each), each) async for each in Reader(self._journal, sliver).entries()]
        with count.tally.period(question.store, since, entries) as period:
            return figures(period, question, truncated=count.reaches > question.since)

    async def _newest(self) -> int:
        """The ledger's clock may not be ours."""
        async with aclosing(Reader(self._journal, Query(newest_first=True)).entries()) as entries:
            newest = await anext(entries, None)
        return _ms(newest) if newest else 0


def _ms(entry: Json) -> int:
    return round(datetime.fromisoformat(entry["time"]).timestamp() * 1000)
