"""Erases a text or a key from the ledger."""

from typing import Self

from pydantic import model_validator

from gateway.admin.operations.operation import DryRun, Lines, Operation, Operator
from gateway.model import Model
from gateway.operations.forget.forget import forget
from gateway.operations.revert.selection import StoreName, Text
from gateway.stores.runtime import Runtime


class _Forget(Model):
    store: StoreName
    match: Text | None = None
    key: str | None = None
    dry_run: DryRun = False

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.match is None) == (self.key is None):
            raise ValueError("give one of `match` and `key`")
        return self


async def _forget(runtime: Runtime, operator: Operator, what: _Forget) -> Lines:
    yield await forget(runtime, operator.name, what.store, what.match, what.key, what.dry_run)


# What it finds tells what the store holds.
OPERATIONS = [Operation("forget", _Forget, _forget, ("operate", "content"))]
