"""Show one item's revisions, and who wrote each."""

import argparse
import sys

from gateway.cli import entries, options
from gateway.ledger.journal import Query
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("key", metavar="KEY")


async def run(args: argparse.Namespace) -> int:
    table = entries.Table("TIME", "ID", "WRITER", "TOOL", "OUTCOME", "BEFORE", "AFTER")

    def print_changes(found: list[Json]) -> None:
        table.print([_cells(entry, args.key) for entry in found if _may_have_changed(entry)])

    async with entries.reading(args.config, Query(args.store, args.key)) as reader:
        await entries.print_entries(reader, print_changes)
    if table.empty:
        print(
            "No write to this key is on record. `journal --store` shows how keys are spelled.",
            file=sys.stderr,
        )
    return 0


def _may_have_changed(entry: Json) -> bool:
    return "before" in entry and entry["outcome"] not in ("unavailable", "input_required")


def _cells(entry: Json, key: str) -> list[str | None]:
    named = (entry[field] for field in ("time", "id", "principal", "tool", "outcome"))
    revisions = (entry.get(side, {}).get(key, "?") or "absent" for side in ("before", "after"))
    return [*named, *revisions]
