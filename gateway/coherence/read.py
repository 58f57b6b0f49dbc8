"""The guarded read: each whole item in the result gets its revision."""

import asyncio
from contextlib import suppress
from time import perf_counter

from gateway.cel.expression import ExpressionError
from gateway.coherence.reply import Answer
from gateway.ledger.base import LedgerDown, Lock, Turn, View
from gateway.ledger.rows import slot
from gateway.policy.outcome import Outcome
from gateway.policy.plan import Plan
from gateway.policy.report import Report
from gateway.policy.revision import revision
from gateway.policy.rules import MAX_KEY_LENGTH, Policy
from gateway.stores import notes, records
from gateway.stores.call import Call
from gateway.stores.store import Store
from gateway.upstream.channel import UpstreamError
from gateway.upstream.connection import Outgoing
from gateway.wire import headers
from gateway.wire.jsontext import Json, dumps
from gateway.wire.messages import LOG_LEVEL, RpcError, error_result, is_complete

MOST_ITEMS = 100  # in a report


async def in_turn(store: Store, call: Call, request: Outgoing) -> Json:
    """Read between writes where the pack asks for that, and without a lock if none is had.

    Identical reads that wait together share one call, which is sent after the last has arrived.
    """
    if not store.pack or store.pack.isolation != "serial":
        return await store.upstream.call(request, store.timeouts.read)
    name = _name(call, request)
    if first := store.waiting_reads.get(name):
        since = perf_counter()
        await asyncio.wait([first])
        call.trace.waited(perf_counter() - since)
        # A request for input may name a state in the server, which is for one caller.
        if not first.cancelled() and is_complete(first.result()):
            return dict(first.result())
        name = id(call)  # Or the last of them would wait for each of the others to fail.
    shared = store.waiting_reads[name] = asyncio.get_running_loop().create_future()
    lock, turn = Lock(store.name, "read"), Turn.LATE
    try:
        try:
            with suppress(LedgerDown):
                turn = await store.acquire(lock, call.trace)
        finally:
            del store.waiting_reads[name]
        shared.set_result(result := await store.upstream.call(request, store.timeouts.read))
        return dict(result)
    finally:
        shared.cancel()  # If it has no result, the others ask for themselves.
        if turn is Turn.GRANTED:
            store.ledger.release(lock)


def _name(call: Call, request: Outgoing) -> object:
    """The same for two reads only if the server would get the same request."""
    meta = request.params["_meta"]
    if "progressToken" in meta or LOG_LEVEL in meta:  # Its caller wants messages of its own.
        return id(call)
    return request.method, dumps([request.params, request.headers])


async def guarded_read(store: Store, policy: Policy, call: Call, plan: Plan) -> Answer:
    earlier = await _view(store, []) if policy.counts_versions and plan.rule.items else None
    request = call.guarded(plan.arguments, headers.mirrored(plan.tool.mirrors, plan.arguments))
    try:
        result = await in_turn(store, call, request)
    except UpstreamError as error:
        raise store.unavailable(error) from None
    except RpcError as error:  # That is how an older server says that an item is not there.
        if policy.terms.remembered and plan.rule.items:
            await notes.after_read(store, call, [], _sought(plan, error_result(str(error))))
        raise
    if not is_complete(result):
        return Answer(Report(Outcome.INPUT_REQUIRED), result)
    try:
        report = await _report(store, policy, plan, result, earlier)
    except ExpressionError as error:
        store.log_failure(error)
        report = Report(Outcome.READ, "No revisions could be given; tell the gateway's operator.")
    if policy.terms.remembered:
        sought = _sought(plan, result) if plan.rule.items and not report.items else []
        await notes.after_read(store, call, report.items[: policy.terms.most_keys], sought)
        if not plan.rule.items:
            await notes.after_part(store, policy, call, plan, result)
    if len(report.items) > MOST_ITEMS:
        report.items, report.truncated = report.items[:MOST_ITEMS], True
        report.message += f" Only the first {MOST_ITEMS} have one here; read others by themselves."
    return Answer(report, result)


async def _report(
    store: Store, policy: Policy, plan: Plan, result: Json, earlier: View | None
) -> Report:
    rule, scope = plan.rule, plan.scope(result)
    if result.get("isError") or (rule.failed and rule.failed(scope)):
        return Report(Outcome.FAILED, "The store answered as above.")
    most = max(policy.terms.most_keys, MOST_ITEMS) if policy.terms.remembered else MOST_ITEMS
    if not rule.items or not (found := rule.items_in(scope, most)[: most + 1]):
        return Report(
            Outcome.READ, _why_no_revision(policy, plan), given=[] if rule.items else None
        )
    report = Report(
        Outcome.READ, f"To change an item, pass its revision as `{plan.tool.if_match}`."
    )
    report.items = [{"key": item["key"]} for item in found]
    report.given = report.items if len(found) <= most else None
    if not policy.counts_versions:
        if not all("content" in item for item in found):
            raise ExpressionError(rule.items, "each item must have a `content`", scope)
        for shown, item in zip(report.items, found, strict=True):
            shown["revision"] = revision(store.name, item["key"], item["content"])
    if policy.counts_versions or policy.supersedes:
        _add_from_ledger(policy, report, earlier, await _view(store, report.items))
    return report


def _sought(plan: Plan, result: Json) -> list[str]:
    """What may be the keys of a read that found nothing. A wrong guess costs a read at most."""
    keys = [each for each in plan.arguments.values() if isinstance(each, str)]
    with suppress(ExpressionError):  # A pack often takes the key from the arguments alone.
        keys += [item["key"] for item in plan.rule.items_in(plan.scope(result), MOST_ITEMS)]
    return [key for key in keys if len(key) <= MAX_KEY_LENGTH]


def _why_no_revision(policy: Policy, plan: Plan) -> str:
    why = "No revision is given, as this result shows no whole item."
    if plan.rule.items or not policy.whole_readers:
        return why
    tools = [plan.tool.name] if plan.tool.name in policy.whole_readers else policy.whole_readers
    return f"{why} To change an item, first read all of it with {' or '.join(tools)}."


async def _view(store: Store, items: list[Json]) -> View | None:
    with suppress(LedgerDown):
        slots = [slot(item["key"]) for item in items]
        return await store.ledger.view(store.name, slots, in_flight=True)
    return None


def _add_from_ledger(
    policy: Policy, report: Report, earlier: View | None, now: View | None
) -> None:
    if now:
        writing = [*now.orphans, *now.in_flight]
        touched = {key for intent in writing for key in intent.entry.keys}
        if any(intent.wholesale for intent in writing):
            earlier = None
        for shown in report.items:
            key, record = shown["key"], now.records.get(slot(shown["key"]))
            if record and record.successor is not None:
                shown["successor"] = record.successor
            quiet = earlier and earlier.generation == now.generation and key not in touched
            if earlier and quiet and (not record or record.tick <= earlier.tick):
                shown["revision"] = records.counted(policy, now, key).revision
    if not all("revision" in shown for shown in report.items):
        report.message += " An item without one may have been changing; read it again first."
