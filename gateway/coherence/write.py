"""The guarded write, step by step. docs/request.md follows a request through it."""

import time

from gateway.coherence.attempt import Attempt
from gateway.ledger.base import LedgerDown
from gateway.policy.report import Report
from gateway.upstream.channel import NotSent, Unanswered
from gateway.wire.jsontext import Json
from gateway.wire.messages import is_complete


async def guarded_write(write: Attempt) -> Json:
    """Raises Refusal, Replay, LedgerDown or ExpressionError only if nothing was sent."""
    try:
        await write.lock()
        await write.look_up()
        await write.decide()
    except BaseException:
        write.release()
        raise
    # From here on, the client going away cancels nothing.
    write.store.writes.start(_carry_out(write)).add_done_callback(write.ended)
    return await write.answer


async def _carry_out(write: Attempt) -> None:
    timeouts = write.store.timeouts
    began = time.monotonic()  # before the ledger's own clock is read, so ours runs out first
    try:
        await write.begin()
    except LedgerDown:
        return write.not_begun()

    try:
        result = await write.send(by=began + timeouts.write, until=began + write.store.hold)
    except NotSent as error:
        return await write.finish(Report("unavailable", f"The store {write.store.name} {error}."))
    except Unanswered as error:
        if not error.over:  # It may yet land, so the lock is left to run out.
            return write.leave_in_doubt(error)
        return await write.finish(await write.find_out(error))

    if not is_complete(result):
        return await write.finish(Report("input_required"), result)
    return await write.finish(await write.read_back(result), result)
