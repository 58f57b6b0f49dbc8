"""What the ledger remembers of an item, and what that proves about it now."""

from collections.abc import Iterable

from msgspec.structs import replace

from gateway.ledger.base import View
from gateway.ledger.rows import Record, Version, slot
from gateway.policy.revision import revision
from gateway.policy.rules import Policy
from gateway.policy.snapshot import OUTSIDER, Author, Item, Presence, Snapshot
from gateway.stores.store import Store

_GONE = ""  # a record's `revision` for an absent item


def basis(policy: Policy, generation: str) -> str:
    """A record from another pack, or from before a write to the whole store, proves nothing."""
    return policy.fingerprint + generation[16:24]


def after_wholesale(entry: str) -> str:
    """The generation that a write to the whole store starts. A loss of state keeps its "/..."."""
    return f"{entry}/{entry[-8:]}"


def after_loss(entry: str, generation: str) -> str:
    """The generation that follows a write of which nothing more can be found out."""
    return entry + "".join(generation.partition("/")[1:])


def _last_wholesale(generation: str) -> str | None:
    return generation.partition("/")[2] or None


def counted_revision(policy: Policy, generation: str, key: str, entry: str | None) -> str:
    """The generation is random, so an emptied ledger repeats none."""
    return revision(policy.store, key, [generation, entry])


def counted(policy: Policy, view: View, key: str) -> Item:
    """An item of a store without a lookup, which only the ledger can describe."""
    if not (record := view.records.get(slot(key))):
        return Item(key, Presence.UNKNOWN, counted_revision(policy, view.generation, key, None))
    presence = Presence.UNKNOWN
    # Only a write to the whole store can have removed it unseen. Were it forgotten on any other
    # ground, an upsert could replace it without a revision.
    if record.wholesale == _last_wholesale(view.generation) and record.revision is not None:
        presence = Presence.ABSENT if record.revision == _GONE else Presence.PRESENT
    author = _author(record) if record.basis == basis(policy, view.generation) else None
    current = counted_revision(policy, view.generation, key, record.version)
    return Item(key, presence, current, author=author, successor=record.successor)


def _author(record: Record) -> Author | None:
    if record.writer is not None:
        return Author(record.writer, record.at)
    return OUTSIDER if record.drifted else None


def attributed(
    policy: Policy, view: View, found: Snapshot
) -> tuple[Snapshot, dict[str, str | None]]:
    """With each item's last writer; and the recorded revision of those that have drifted."""
    drifted: dict[str, str | None] = {}
    current = basis(policy, view.generation)

    def known(item: Item) -> Item:
        record = view.records.get(slot(item.key))
        if not record:
            return replace(item, trail=item.trail_after(None))
        author, trail = None, item.trail_after(record.trail)
        if record.basis == current and record.revision is not None:
            author = _author(record)
            if record.revision != (item.revision or _GONE):
                author, drifted[item.key] = OUTSIDER, record.revision or None
        return replace(item, author=author, successor=record.successor, trail=trail)

    named = {key: known(item) for key, item in found.named.items()}
    return Snapshot(named, {key: known(item) for key, item in found.taken.items()}), drifted


def records(
    policy: Policy, generation: str, entry: str, items: Iterable[Item]
) -> dict[str, Record]:
    current, counts = basis(policy, generation), policy.counts_versions
    return {
        slot(item.key): Record(
            current,
            _GONE if item.absent else item.revision if item.present else None,
            item.author.name if item.author else None,
            item.author.at if item.author else None,
            drifted=item.author == OUTSIDER or None,
            successor=item.successor,
            version=entry if counts else None,
            wholesale=_last_wholesale(generation) if counts else None,
            trail=item.trail,
            keep=counts or item.successor is not None,
        )
        for item in items
    }


def versions(store: Store, items: Iterable[Item]) -> list[Version]:
    """Those that the store's history keeps."""
    if not (history := store.settings.history) or not (policy := store.policy):
        return []
    return [
        Version(i.key, i.revision, i.content, policy.name_of(i.address.lookup), i.address.target)
        for i in items
        if i.address and i.revision and i.size <= history.item
    ]


def too_large_to_keep(store: Store, items: Iterable[Item]) -> list[str] | None:
    if not (history := store.settings.history):
        return None
    return [*{item.key: None for item in items if item.size > history.item}] or None
