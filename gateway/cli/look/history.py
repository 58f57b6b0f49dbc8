"""Show one item's revisions, who wrote each and, with --diff, what each write changed."""

import argparse
import sys

from gateway.cli import entries, options
from gateway.cli.look import show
from gateway.config.private import canonical
from gateway.ledger.journal import Query, Reader
from gateway.operations.history.past import NOT_KEPT, Past, may_have_changed, revision_in
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", type=canonical, metavar="STORE")
    parser.add_argument("key", metavar="KEY")
    parser.add_argument("--diff", action="store_true", help="show what each write changed")


async def run(args: argparse.Namespace) -> int:
    table = entries.Table("TIME", "ID", "WRITER", "TOOL", "OUTCOME", "BEFORE", "AFTER")

    def print_rows(found: list[Json]) -> None:
        table.print([_cells(entry, args.key) for entry in found if may_have_changed(entry)])

    async with entries.opened(args.config, args.store) as (config, journal):
        past = Past(config, journal, args.store, args.key)
        reader = Reader(journal, Query(args.store, args.key))
        if not args.diff:
            await entries.print_entries(reader, print_rows)
        else:
            async for entry in reader.entries():
                if may_have_changed(entry):
                    print_rows([entry])
                    changes = await past.changes(*_revisions(entry, args.key))
                    unknown = f"\\ {NOT_KEPT}{entries.history_hint(config, args.store)}"
                    entries.print_changes(unknown if changes is None else changes)
    if table.empty:
        print(
            "No write to this key is on record. `journal --store` shows how keys are spelled.",
            file=sys.stderr,
        )
    return 0


def _revisions(entry: Json, key: str) -> tuple[str | None, str | None]:
    return revision_in(entry, "before", key), revision_in(entry, "after", key)


def _cells(entry: Json, key: str) -> list[str | None]:
    writer = entry["principal"] and show.writer(entry["principal"], entry.get("chat"))
    named = entry["time"], entry["id"], writer, entry["tool"]
    outcome = entry["outcome"] + (" (merged)" if entry.get("merged") else "")
    return [*named, outcome, *(each or "?" for each in _revisions(entry, key))]
