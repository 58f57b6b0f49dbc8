"""What the ledger remembers of an item, and what that proves about it now."""

from collections.abc import Iterable

from gateway.ledger.base import Record, View
from gateway.ledger.retention import slot
from gateway.policy.decision import Item
from gateway.policy.plan import Policy
from gateway.policy.revision import revision

_GONE = ""  # a record's `revision` for an absent item; None means that it is not known


def _basis(policy: Policy, generation: str) -> str:
    """A record from another pack, or from before a write to the whole store, proves nothing."""
    return policy.fingerprint + generation[16:24]


def after_wholesale(entry: str) -> str:
    """The generation that a write to the whole store starts. A loss of state keeps its "/..."."""
    return f"{entry}/{entry[-8:]}"


def _last_wholesale(generation: str) -> str | None:
    return generation.partition("/")[2] or None


def version(policy: Policy, generation: str, key: str, entry: str | None) -> str:
    """A counted revision. The generation is random, so an emptied ledger repeats none."""
    return revision(policy.store, key, [generation, entry])


def counted(policy: Policy, view: View, key: str) -> Item:
    """An item of a store without a lookup, which only the ledger can describe."""
    record = view.records.get(slot(key))
    facts = record.facts if record else {}
    current = version(policy, view.generation, key, facts.get("version"))
    item = Item(key, False, False, current, looked_up=False, successor=facts.get("successor"))
    # Only a write to the whole store can have removed it unseen. Were it forgotten on any other
    # ground, an upsert could replace it without a revision.
    if facts and facts.get("wholesale") == _last_wholesale(view.generation):
        item.gone, item.exists = facts["revision"] == _GONE, bool(facts["revision"])
    if facts.get("basis") == _basis(policy, view.generation):
        item.writer, item.written_at = facts.get("writer"), facts.get("at")
    return item


def explain(policy: Policy, view: View, items: Iterable[Item]) -> dict[str, str | None]:
    """Name each item's last writer. Returns the recorded revision of those that have drifted."""
    drifted = {}
    for item in items:
        if not (record := view.records.get(slot(item.key))):
            continue
        facts = record.facts
        item.successor = facts.get("successor")
        if facts["basis"] != _basis(policy, view.generation) or facts["revision"] is None:
            continue
        if facts["revision"] == (item.revision or _GONE):
            item.writer, item.written_at = facts.get("writer"), facts.get("at")
            item.drifted = facts.get("drifted", False)
        else:
            item.drifted, drifted[item.key] = True, facts["revision"] or None
    return drifted


def records(
    policy: Policy, generation: str, entry: str, items: Iterable[Item]
) -> dict[str, Record]:
    found = {}
    for item in items:
        extras = {
            "writer": item.writer,
            "at": item.written_at,
            "drifted": item.drifted or None,
            "successor": item.successor,
            "version": entry if policy.counts_versions else None,
            "wholesale": _last_wholesale(generation) if policy.counts_versions else None,
        }
        known = _GONE if item.gone else item.revision if item.exists else None
        facts = {"basis": _basis(policy, generation), "revision": known}
        keep = policy.counts_versions or item.successor is not None
        given = {name: value for name, value in extras.items() if value is not None}
        found[slot(item.key)] = Record(facts | given, keep)
    return found


def unknown(key: str, successor: str | None = None) -> Item:
    """An item that a write may have changed, and that could not be read since."""
    return Item(key, False, False, None, looked_up=False, successor=successor)
