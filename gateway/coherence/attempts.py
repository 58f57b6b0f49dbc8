"""Keeps what a call tried when it ended in a conflict, for an operator to see."""

from collections.abc import Iterable

from msgspec.structs import replace

from gateway.coherence import admission
from gateway.ledger.base import Closing
from gateway.ledger.rows import Version
from gateway.policy.report import Refusal
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.wire.jsontext import dumps


async def keep_with(closing: Closing, store: Store, call: Call, named: Iterable[str]) -> None:
    """Add the call's arguments to its conflict, if the store's history may keep them.

    A call that a grant refuses ends in no conflict. `named` has all its keys, for `forget`.
    """
    history, entry, arguments = store.settings.history, closing.entry, call.params.get("arguments")
    if not (history and entry.keys and arguments) or len(dumps(arguments)) > history.item:
        return
    try:
        # The rules may have passed the call, since they test only what it would add.
        await admission.check_content(store, call, arguments)
    except Refusal:
        return
    keys = [*dict.fromkeys([*entry.keys, *named])]
    closing.entry = replace(entry, tried=keys[:1])
    closing.versions = [Version(keys[0], entry.id, arguments, "", {"keys": keys})]
