"""Opens the ledger that the configuration names. redis-py is imported only for Redis."""

from gateway.config import settings
from gateway.ledger.base import Journal, Ledger
from gateway.ledger.sqlite.journal import SqliteJournal
from gateway.ledger.sqlite.ledger import SqliteLedger


async def open_ledger(ledger: settings.Ledger) -> Ledger:
    """Raises LedgerUnusable. A Redis that is down is no error: it is used once it is up."""
    if ledger.file:
        return await SqliteLedger.open(ledger.file, ledger.retention)
    from gateway.ledger.redis.ledger import RedisLedger

    return RedisLedger(ledger)


def open_journal(ledger: settings.Ledger) -> Journal:
    """For reading, beside any gateway that is running."""
    if ledger.file:
        return SqliteJournal(ledger.file)
    from gateway.ledger.redis.journal import RedisJournal

    return RedisJournal(ledger)
