"""Print the journal: every write, refusal, drift and operator's action, oldest first."""

import argparse
import asyncio
import sys
from typing import NoReturn

from gateway.cli import entries, options
from gateway.config.private import canonical
from gateway.ledger.base import LedgerDown
from gateway.ledger.journal import OUTCOMES, Query, Reader
from gateway.ledger.rows import NO_STORE
from gateway.wire.jsontext import Json

_FOLLOW_SECONDS = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("--format", choices=("table", "jsonl", "csv"), default="table")
    parser.add_argument("--store", type=canonical)
    parser.add_argument("--key")
    parser.add_argument("--key-prefix", metavar="TEXT", help="only keys that start with this")
    parser.add_argument("--principal")
    parser.add_argument("--chat", metavar="ID")
    parser.add_argument("--tool")
    parser.add_argument("--outcome", choices=OUTCOMES, metavar="OUTCOME", help=", ".join(OUTCOMES))
    parser.add_argument(
        "--since", type=entries.moment, default=Query.since, metavar="TIME", help=entries.TIME_HELP
    )
    end = parser.add_mutually_exclusive_group()
    end.add_argument("--until", type=entries.moment, default=Query.until, metavar="TIME")
    end.add_argument("--follow", action="store_true", help="go on printing entries as they come")


async def run(args: argparse.Namespace) -> int:
    filters = (
        "store",
        "key",
        "key_prefix",
        "principal",
        "chat",
        "tool",
        "outcome",
        "since",
        "until",
    )
    query = Query(**{name: getattr(args, name) for name in filters})
    table = entries.Table("TIME", "ID", "STORE", "PRINCIPAL", "TOOL", "OUTCOME", "KEYS")

    def print_table(found: list[Json]) -> None:
        table.print([_cells(entry) for entry in found])

    store = None if args.store == NO_STORE else args.store
    async with entries.opened(args.config, store) as (_, journal):
        reader = Reader(journal, query)
        printer: entries.Printer = entries.print_jsonl if args.format == "jsonl" else print_table
        if args.format == "csv":
            printer = entries.csv_printer()
        await entries.print_entries(reader, printer)
        if args.follow:
            await _follow(reader, printer)
    if args.format == "table" and table.empty:
        print("No entry matches.", file=sys.stderr)
    return 0


def _cells(entry: Json) -> list[str | None]:
    detail = entry.get("reason") or entry.get("subject") or (entry.get("merged") and "merged")
    outcome = entry["outcome"] + (f" ({detail})" if detail else "")
    named = (entry[field] for field in ("time", "id", "store", "principal", "tool"))
    return [*named, outcome, ", ".join(entry["keys"])]


async def _follow(reader: Reader, printer: entries.Printer) -> NoReturn:
    down = False
    while True:
        await asyncio.sleep(_FOLLOW_SECONDS)
        try:
            await entries.print_entries(reader, printer)
            down = False
        except LedgerDown as error:
            if not down:
                print(f"the ledger {error}; waiting for it", file=sys.stderr)
            down = True
