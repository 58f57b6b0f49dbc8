"""One write on its way through a group, and the caller who waits for it."""

import asyncio
import time

from msgspec import Struct
from msgspec.structs import replace

from gateway.coherence.reply import Answer
from gateway.coherence.write.account import Account
from gateway.coherence.write.progress import Sent
from gateway.coherence.write.request import Write
from gateway.ledger.base import new_id
from gateway.policy.decision import Send
from gateway.policy.report import Refusal, Report
from gateway.policy.snapshot import Snapshot
from gateway.upstream.delivery import Delivery, Fate


class Member:
    """Its caller is told once. It may hear `unknown`, or hang up, long before the write ends."""

    def __init__(self, write: Write) -> None:
        self.write, self.id = write, new_id()  # The id is that of its journal entry.
        self.arrived = time.monotonic()
        self.answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self.told: Report | None = None
        self.begun = False  # Its intent is on record, or may be.
        self.backend_before = 0.0  # seconds that its group had waited for the server as it joined

    def tell(self, answer: Answer) -> None:
        if not self.told:
            self.told = answer.report
            self.write.store.meters.count(self.write.plan.tool.name, answer.report)
            if not self.answer.done():
                self.answer.set_result(answer)

    def refuse(self, cause: Exception) -> None:
        """End a write that was not sent. Each caller's refusal gets a journal entry of its own."""
        if not self.answer.done():
            self.answer.set_exception(cause)

    async def check_replay(self, *, final: bool) -> None:
        """Raises Replay or Refusal if its idempotency key has been used, or LedgerDown."""
        if idempotency := self.write.idempotency:
            store = self.write.store
            view = await store.ledger.view(store.name, [], idempotency.name)
            idempotency.check(view.binding, final=final)


def refuse_all(members: list[Member], cause: Exception) -> None:
    """For a cause that names none of them. Each gets a report of its own, for its own entry."""
    for member in members:
        member.refuse(Refusal(replace(cause.report)) if isinstance(cause, Refusal) else cause)


def not_sent(problem: str, earlier: int = 0) -> Sent:
    return Sent(Delivery(Fate.NOT_SENT, problem=problem), earlier=earlier)


_NOT_REACHED = not_sent("was busy with writes that came before this one")


class Accepted(Struct, eq=False):
    """A member whose write is to be sent."""

    member: Member
    send: Send
    account: Account
    sent: Sent = _NOT_REACHED
    tried: bool = False  # A call of its own may have changed the store.
    left: Snapshot | None = None  # its items, if they were read back before a later write was sent
