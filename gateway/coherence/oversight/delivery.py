"""Adds the notices that wait for a caller to its reply."""

from gateway.policy.report import Refusal, with_notices
from gateway.policy.tools.tool import Tool
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.wire.jsontext import Json
from gateway.wire.messages import is_complete


async def add_to_refusal(store: Store, call: Call, refusal: Refusal) -> None:
    # A request for more scopes is answered by the host, and the model never sees it.
    if not refusal.scopes and store.serves(call.principal):
        refusal.report.notices = await _take(store, call) or None


async def add_to_result(store: Store, call: Call, tool: Tool, result: Json) -> Json:
    """A notice waits for a reply in which every host shows it, unless no schema makes room."""
    makes_room = store.settings.has_notices and store.settings.mode == "enforce"
    fits = is_complete(result) and (tool.takes_report or not makes_room)
    if fits and (told := await _take(store, call)):
        return with_notices(result, told, tool.report_field if tool.takes_report else None)
    return result


async def _take(store: Store, call: Call) -> list[str]:
    """Holds last as long as `history` does, so a verdict may come after `review` has gone."""
    settings = store.settings
    if not settings.history or store.ledger_problem:
        return []
    told = await store.mailbox.take(call.principal.name, call.agent, expected=settings.has_notices)
    if told:
        store.meters.notices.inc(len(told))
    return told
