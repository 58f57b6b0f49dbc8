"""What a reply gives its caller to see, for the record of reads."""

from collections.abc import Iterable
from typing import Any

from gateway.cel.expression import Scope
from gateway.policy.outcome import Outcome
from gateway.policy.report import Report
from gateway.policy.revision import revision
from gateway.stores.call import Call
from gateway.stores.reads import kept_for
from gateway.stores.store import Store
from gateway.wire.jsontext import Json, member


def record(store: Store, call: Call, report: Report, result: Json | None = None) -> None:
    """Of a read; or of a conflict or a merge, which shows a writer what others wrote."""
    if not kept_for(store.settings):
        return
    if report.outcome is not Outcome.READ:
        shown = (each for each in report.items if "content" in each or "changes" in each)
        _add(store, call, [(each["key"], _revision_shown(store, each)) for each in shown])
    elif report.given:
        _add(store, call, [(each["key"], each.get("revision")) for each in report.given])
    elif _may_show_items(result or {}, member(call.params, "arguments")):
        _add(store, call, [(each["key"], each.get("revision")) for each in report.items])
        record_unknown(store, call)


def record_unknown(store: Store, call: Call) -> None:
    """Of a reply that may have shown any item."""
    if kept_for(store.settings):
        _add(store, call, [(None, None)])


def _add(store: Store, call: Call, given: Iterable[tuple[str | None, str | None]]) -> None:
    store.commons.reads.add(store.name, call.principal.name, call.agent, given)


def _revision_shown(store: Store, item: Json) -> str | None:
    if "content" in item:
        return revision(store.name, item["key"], item["content"])
    return item.get("revision", "").partition("-")[0] or None  # A conflict may have marked it.


def _may_show_items(result: Json, asked: Json) -> bool:
    """A search without a hit has no text, and "not found" none but the arguments that it echoes."""
    data = Scope(result).value("data")
    return not isinstance(data, dict | list) or _shows_text(data, asked)


def _shows_text(data: Any, asked: Json) -> bool:
    if isinstance(data, dict | list):
        values = data.values() if isinstance(data, dict) else data
        return any(_shows_text(each, asked) for each in values)
    return isinstance(data, str) and bool(data) and data not in asked.values()
