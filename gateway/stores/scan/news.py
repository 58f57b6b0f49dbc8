"""Makes known how a scan ended: in the ledger, the log and the metrics, and to the agents."""

import logging
from typing import Any

from gateway.config.private import family
from gateway.ledger.journal import parse_time
from gateway.stores.scan.state import LastScan
from gateway.stores.store import Store

log = logging.getLogger(__name__)


async def remember(store: Store, **changes: Any) -> LastScan:
    """Change these fields of the store's `LastScan`, and tell of what is new."""
    earlier = await LastScan.of(store.ledger, store.name)
    last = earlier._replace(**changes)
    was, now = (each.loss and f"loss {each.loss.at}" for each in (earlier, last))
    if was and was != now:
        await store.mailbox.withdraw(was)
    if last.loss and now and was != now:
        await store.mailbox.tell_everyone(name=now, text=last.loss.sentence(store.name))
    await store.ledger.set_last_scan(store.name, last.to_json())
    if last.problem and last.problem != earlier.problem:
        log.warning("store %s: %s", store.name, last.problem)
    publish(store, last)
    return last


def publish(store: Store, last: LastScan) -> None:
    """Bring this replica's log and metrics up to date."""
    losses, metrics = store.commons.losses, store.commons.metrics
    known = losses.pop(store.name, None)
    if last.loss:
        losses[store.name] = last.loss
        if store.commons.serving and (not known or known.at != last.loss.at):
            log.error("%s", last.loss.sentence(store.name))
    lost = sum(each.lost for name, each in losses.items() if family(name) == store.label)
    metrics.items_lost.labels(store.label).set(lost)
    if last.at:
        metrics.scanned_at.labels(store.label).set(parse_time(last.at) / 1000)
