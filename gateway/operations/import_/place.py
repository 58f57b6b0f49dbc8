"""Where an exported item belongs in a store, which may be another than it came from."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gateway.cel.expression import ExpressionError, Scope
from gateway.ledger.rows import Version
from gateway.packs.lookup import Address
from gateway.stores.scan.scan import address_of
from gateway.stores.store import Store
from gateway.wire.jsontext import Json


def place(
    store: Store, key: str, kind: str | None, target: Json | None, content: Any
) -> Address | str:
    """Its address, or why it has none. `content` is None if only `target` can tell."""
    assert store.policy
    pack, lookups = store.policy.pack, store.policy.lookups
    scope = Scope(vars=store.settings.vars)
    kinds = [each for page in pack.scan.pages for each in page.items] if pack.scan else []
    own = pack.lookup.name if pack.lookup else None
    # Where a record names its item, a file that was edited to name another must not be written.
    naming = [k for k in kinds if k.self_contained and kind in (None, k.lookup or own)]
    if content is not None and isinstance(content, Mapping) and naming:
        # A listing's records may have another shape than an item's content.
        is_record = any(each.content and each.content.source == "record" for each in naming)
        for each in naming:
            with suppress(ExpressionError):
                for listed in each.listed([content], scope):
                    if listed.target["key"] == key:
                        return Address(lookups[each.lookup or own or ""], listed.target)
                is_record = True
        if is_record:
            return "its content is not that of an item with this key"
    kind = own if kind is None else kind
    if target is None and not (pack.scan and pack.scan.locate and kind == own):
        return "the manifest does not say where it belongs, and the store's pack cannot tell"
    version = Version(key, "", content, kind or "", (target or {}) | {"key": key})
    return address_of(store, version) or f"the store's pack has no items of the kind `{kind}`"
