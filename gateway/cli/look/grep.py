"""Find the items that hold a text; or each that ever did, and who brought it in and took it out."""

import argparse
import sys

from gateway.cli import entries, options
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.operations.scan import holdings, search
from gateway.stores.scan.state import LastScan
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", type=canonical, metavar="STORE")
    parser.add_argument("text", metavar="TEXT", help="plain text, not a pattern")
    parser.add_argument("-i", "--ignore-case", action="store_true")
    parser.add_argument(
        "--all-versions", action="store_true", help="search every version that is kept"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


async def run(args: argparse.Namespace) -> int:
    if not args.text:
        raise Failure("TEXT is empty; say what to look for")
    wanted = search.Search(args.text, args.ignore_case)
    async with entries.opened(args.config, args.store) as (config, journal):
        if args.all_versions:
            await holdings.require_history(config, journal, args.store)
            scan = await LastScan.of(journal, args.store)
            gaps = await holdings.gaps(journal, args.store, scan, None)
            found = await search.in_every_version(journal, args.store, wanted)
        else:
            (_, scan, gaps), found = await search.matching(config, journal, args.store, wanted)
    if args.json:
        entries.print_jsonl([{"scannedAt": scan.at, "gaps": gaps, "items": found}])
        return int(not found)
    for item in found:
        if args.all_versions:
            _print_history(item)
        else:
            for line in item["lines"]:
                print(f"{printable(item['key'])}: {entries.harmless(line)}")
    sys.stdout.flush()
    entries.print_knowledge(scan.at, gaps)
    return int(not found)


def _print_history(item: Json) -> None:
    print(printable(item["key"]))
    for span in item["spans"]:
        print(printable(f"  brought in: {_by(span['in'])}"))
        print("  still there" if span["held"] else printable(f"  taken out:  {_by(span['out'])}"))
    for version in item["versions"]:
        for line in version["lines"]:
            print(f"    {version['revision']}: {entries.harmless(line)}")


def _by(change: Json | None) -> str:
    if not change:
        return "not known, as a version is not kept"
    when = f", {change['time']}, entry {change['entry']}" if change["entry"] else ""
    return f"{change['author']}{when}"
