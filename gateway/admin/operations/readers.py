"""Says who was given an item, or what a principal wrote."""

from typing import Self

from pydantic import model_validator

from gateway.admin.operations.operation import Lines, Operation, Operator
from gateway.failure import Failure
from gateway.ledger.journal import Query, parse_time
from gateway.model import Model
from gateway.operations.history.past import Unavailable, require_one, require_past
from gateway.operations.readers.principal import who_read_principal
from gateway.operations.readers.readers import who_read_key
from gateway.operations.revert.selection import StoreName, Text, Time
from gateway.stores.runtime import Runtime


class _Question(Model):
    store: StoreName
    key: str | None = None
    principal: Text | None = None
    since: Time | None = None
    until: Time | None = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        by_key = self.key is not None and not self.principal and not self.until
        if not by_key and not (self.key is None and self.principal and self.since):
            raise ValueError("give `key`; or `principal` with `since` and perhaps `until`")
        if self.since and self.until and self.until < self.since:
            raise ValueError("`until` is earlier than `since`")
        return self


async def _readers(runtime: Runtime, operator: Operator, asked: _Question) -> Lines:
    await require_past(runtime.config, runtime.ledger, asked.store)
    require_one(runtime.config, asked.store)
    if not (store := runtime.store(asked.store)):
        raise Unavailable(f"the store {asked.store} is no longer in the config")
    since = parse_time(asked.since) if asked.since else 0
    if asked.principal:
        until = parse_time(asked.until) if asked.until else Query.until
        found = await who_read_principal(store, asked.principal, since, until)
    else:
        found = await who_read_key(store, asked.key or "", since)
    if found is None:
        raise Failure(f"the store {store.name} keeps no reads; set `history: {{reads: 7d}}` on it")
    yield found


OPERATIONS = [Operation("readers", _Question, _readers, ())]
