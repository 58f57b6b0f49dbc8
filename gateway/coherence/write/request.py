"""A write as it was asked for: the lock that it needs, and with whom it can share that."""

from msgspec import Struct

from gateway.ledger.base import Lock
from gateway.ledger.rows import slot
from gateway.policy.origin import Agent
from gateway.policy.plan import Plan
from gateway.policy.rules import Policy
from gateway.stores import notes
from gateway.stores.call import Call
from gateway.stores.idempotency import Idempotency
from gateway.stores.store import Store


class Write(Struct, frozen=True):
    store: Store
    policy: Policy
    call: Call
    plan: Plan
    idempotency: Idempotency | None
    reader: str | None  # the caller's name in the notes, on a store that keeps them

    @classmethod
    def of(cls, store: Store, policy: Policy, call: Call, plan: Plan) -> "Write":
        # The author of an approved write does not see its reply, and so learns nothing from it.
        noted = policy.terms.remembered and isinstance(plan.origin, Agent)
        reader = notes.reader(call) if noted else None
        return cls(store, policy, call, plan, Idempotency.of(call), reader)

    def lock(self) -> Lock:
        """Only keys that are known beforehand can be locked by themselves."""
        plan, rule = self.plan, self.plan.rule
        if self.policy.pack.isolation != "key" or plan.wholesale or rule.created or rule.takes:
            return Lock(self.store.name, "store")
        # A retry waits for its first try, even if that names no key.
        retries = [self.idempotency.name] if self.idempotency else []
        return Lock(self.store.name, "keys", frozenset([*map(slot, plan.targets), *retries]))

    def names(self) -> list[str]:
        """What no other write of its group may have: its keys, and its idempotency key."""
        return [*self.plan.targets, *([self.idempotency.name] if self.idempotency else ())]

    def goes_alone(self) -> bool:
        """Whether it may touch items that it does not name, or be slow to show."""
        plan, rule = self.plan, self.plan.rule
        if not plan.targets or plan.wholesale or rule.created or self.policy.patience(rule):
            return True
        if not (takes := rule.takes):
            return False
        # An operator's write is refused if it would take anything, so it can go with its own kind.
        return not (plan.origin.by_operator and takes.linked and takes.lookup != plan.lookup)

    def goes_with(self, other: "Write") -> bool:
        """One that looks up what goes with its items must not meet a write to those."""
        mine, theirs = self.plan, other.plan
        if not (mine.rule.takes or theirs.rule.takes):
            return True
        return mine.rule.takes is theirs.rule.takes and mine.lookup is theirs.lookup

    def shares_calls(self) -> bool:
        """Whether it can be looked up and sent in the same calls as the others of its group."""
        plan, rules = self.plan, self.policy.pack.tools
        if not (plan.lookup and plan.lookup.records and self.policy.terms.enforced):
            return False
        steps = plan.lookup.restore if plan.origin.by_operator else plan.rule.steps
        called = [rule for step in steps for rule in rules.get(step.tool, ())] or [plan.rule]
        return all(rule.combine for rule in called)
