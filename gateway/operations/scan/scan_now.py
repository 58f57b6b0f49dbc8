"""An operator's scan, and what is told of a store's scans."""

from gateway.config.load import Config
from gateway.config.private import family
from gateway.ledger.base import Journal
from gateway.operations.history.past import Unavailable
from gateway.operations.history.present import served
from gateway.stores.runtime import Runtime
from gateway.stores.scan import scan
from gateway.stores.scan.reading import ScanFailed
from gateway.stores.scan.state import LastScan, still_lost
from gateway.wire.jsontext import Json

_COUNTS = ("baseline", "added", "changed", "removed")
_MOST_NAMED = 100
_WITHHELD = "the store's error is shown only to an operator with `content`"


def can_scan(config: Config, store: str) -> bool:
    settings, pack = config.settings.stores.get(family(store)), config.packs.get(family(store))
    return bool(settings and settings.history and pack and pack.scan)


async def scan_now(runtime: Runtime, name: str, *, accept_loss: bool, quotes: bool) -> Json:
    """A server's errors may hold content, so they are given only with `quotes`. Raises Failure."""
    async with served(runtime, name) as store:
        try:
            scanned = await scan.scan(store)
        except ScanFailed as failure:
            detail = f": {failure.detail}" if failure.detail and quotes else ""
            raise Unavailable(f"{scan.FAILED}: {failure}{detail}") from None
        if accept_loss:
            await scan.accept_loss(store)
        unreadable = [*scanned.unreadable.items()][:_MOST_NAMED]
        return await scan_status(runtime.ledger, store.name) | {
            **{kind: getattr(scanned, kind) for kind in _COUNTS},
            "unreadable": {key: why if quotes else _WITHHELD for key, why in unreadable},
        }


async def scan_status(journal: Journal, store: str) -> Json:
    """When the store was last scanned, how that went, and its mass loss if it has one."""
    last = await LastScan.of(journal, store)
    loss = last.loss and await still_lost(journal, store, last.loss)
    told = loss and {"command": loss.command(store), "message": loss.sentence(store)}
    return {
        "store": store,
        "scannedAt": last.at,
        "items": last.items,
        "problem": last.problem,
        "loss": loss._asdict() | told if loss and told else None,
    }
