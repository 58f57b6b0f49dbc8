"""The guarded write, step by step. docs/request.md follows a request through it."""

from gateway.coherence.attempt import Attempt
from gateway.coherence.draft import Draft
from gateway.ledger.base import LedgerDown
from gateway.policy.report import Report
from gateway.upstream.channel import NotSent, Unanswered
from gateway.wire.jsontext import Json
from gateway.wire.messages import is_complete


async def guarded_write(draft: Draft) -> Json:
    """Raises Refusal, Replay, LedgerDown or ExpressionError only if nothing was sent."""
    try:
        await draft.take_lock()
        await draft.look_up()
        await draft.decide()
        write = Attempt(draft)
    except BaseException:
        draft.release()
        raise
    # From here on, the client going away cancels nothing.
    draft.store.writes.start(_carry_out(write, draft.store.name)).add_done_callback(write.ended)
    return await write.answer


async def _carry_out(write: Attempt, store: str) -> None:
    try:
        await write.begin()
    except LedgerDown as error:
        return write.not_begun(error)

    try:
        result = await write.send()
    except NotSent as error:
        return await write.finish(Report("unavailable", f"The store {store} {error}."))
    except Unanswered as error:
        if not error.over:  # It may yet land, so the lock is left to run out.
            return write.leave_in_doubt(error)
        return await write.finish(await write.find_out(error))

    if not is_complete(result):
        return await write.finish(Report("input_required"), result)
    return await write.finish(await write.read_back(result), result)
