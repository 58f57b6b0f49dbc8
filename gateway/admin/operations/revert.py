"""Previews and makes a revert."""

from gateway.admin.operations.operation import DryRun, Lines, Operation, Operator
from gateway.operations.revert.revert import revert
from gateway.operations.revert.selection import Selection
from gateway.stores.runtime import Runtime


class _Revert(Selection):
    dry_run: DryRun = False


def _revert(runtime: Runtime, operator: Operator, asked: _Revert) -> Lines:
    return revert(runtime, operator.name, asked, dry_run=asked.dry_run, diffs=operator.sees_content)


OPERATIONS = [Operation("revert", _Revert, _revert, ("operate",), streams=True)]
