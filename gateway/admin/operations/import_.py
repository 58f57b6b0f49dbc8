"""Previews and makes an import."""

from gateway.admin.operations.operation import DryRun, Lines, Operation, Operator
from gateway.operations.import_.import_ import Offer, import_
from gateway.stores.runtime import Runtime

_MOST_BYTES = 512 * 2**20


class _Import(Offer):
    dry_run: DryRun = False


def _import(runtime: Runtime, operator: Operator, asked: _Import) -> Lines:
    return import_(runtime, operator.name, asked, dry_run=asked.dry_run)


# Even whether an item is `unchanged` tells what it holds.
OPERATIONS = [
    Operation(
        "import", _Import, _import, ("operate", "content"), streams=True, most_bytes=_MOST_BYTES
    )
]
