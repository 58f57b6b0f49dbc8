"""Show each line or element of an item, with who wrote it, when, and in which entry."""

import argparse

from gateway.cli import entries, options
from gateway.cli.look import show
from gateway.config.private import canonical
from gateway.operations.blame.blame import blame
from gateway.wire import jsontext
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", type=canonical, metavar="STORE")
    parser.add_argument("key", metavar="KEY")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


async def run(args: argparse.Namespace) -> int:
    async with entries.opened(args.config, args.store) as (config, journal):
        found = await blame(config, journal, args.store, args.key)
    show.require_content(config, found)
    if args.json:
        entries.print_jsonl([found])
    else:
        table = entries.Table("AUTHOR", "TIME", "ENTRY", "LINE")
        table.print([_cells(line) for line in found["lines"]])
    return 0


def _cells(line: Json) -> list[str | None]:
    names = (show.writer(each["author"], each["chat"]) for each in (line, *line.get("again", ())))
    value = line["value"]
    text = f"{line['field']}: {jsontext.text(value)}" if line["field"] else str(value)
    return [", ".join(dict.fromkeys(names)), line["time"], line["entry"], text.expandtabs(4) or " "]
