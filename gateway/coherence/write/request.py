"""A write as it was asked for, and the lock that it needs."""

from typing import NamedTuple

from gateway.ledger.base import Closing, Lock
from gateway.ledger.rows import slot
from gateway.policy.plan import Plan
from gateway.policy.report import Report
from gateway.policy.rules import Policy
from gateway.stores import notes
from gateway.stores.call import Call
from gateway.stores.idempotency import Idempotency
from gateway.stores.store import Store


class Write(NamedTuple):
    store: Store
    policy: Policy
    call: Call
    plan: Plan
    idempotency: Idempotency | None
    reader: str | None  # the caller's name in the notes, on a store that keeps them

    @classmethod
    def of(cls, store: Store, policy: Policy, call: Call, plan: Plan) -> "Write":
        reader = (
            notes.reader(call) if policy.terms.remembered and not plan.origin.by_operator else None
        )
        return cls(store, policy, call, plan, Idempotency.of(call), reader)

    def lock(self) -> Lock:
        """Only keys that are known beforehand can be locked by themselves."""
        plan, rule = self.plan, self.plan.rule
        if self.policy.pack.isolation != "key" or plan.wholesale or rule.created or rule.takes:
            return Lock(self.store.name, "store")
        # A retry waits for its first try, even if that names no key.
        retries = [self.idempotency.name] if self.idempotency else []
        return Lock(self.store.name, "keys", frozenset([*map(slot, plan.targets), *retries]))


class Ending(NamedTuple):
    """What the caller is told, and what the ledger is."""

    report: Report
    closing: Closing
