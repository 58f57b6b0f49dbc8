"""Who read what one principal wrote, and what they wrote afterwards."""

from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing

from gateway.ledger.journal import Query, Reader, parse_time, with_whole_keys
from gateway.operations.history.past import may_have_changed
from gateway.operations.readers.readers import who_read
from gateway.stores.store import Store
from gateway.wire.jsontext import Json

_LISTED = 100  # of each reader's later writes


async def who_read_principal(store: Store, principal: str, since: int, until: int) -> Json | None:
    """As `who_read`, with how many writes there were, and each reader's later ones."""
    written, count = defaultdict(list), 0
    async for entry in _writes(store, Query(store.name, None, principal, None, since, until)):
        entry, count = await with_whole_keys(store.ledger, entry), count + 1
        for key in entry["keys"]:
            written[key].append(entry)
    if (found := await who_read(store, written)) is None:
        return None
    for reader in found["readers"]:
        reader |= {"wrote": [], "writes": 0}
        later = Query(store.name, principal=reader["principal"], since=parse_time(reader["first"]))
        async for entry in _writes(store, later):
            reader["writes"] += 1
            if reader["writes"] <= _LISTED:
                reader["wrote"].append({k: entry[k] for k in ("id", "time", "tool", "keys")})
    return found | {"writes": count, "items": len(written)}


async def _writes(store: Store, query: Query) -> AsyncGenerator[Json, None]:
    async with aclosing(Reader(store.ledger, query).entries()) as entries:
        async for entry in entries:
            # One that names no item, as a bulk write, may have changed any.
            same = entry["keys"] and entry.get("before") == entry.get("after")
            if may_have_changed(entry) and not same:
                yield entry
