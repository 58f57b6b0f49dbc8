"""Show every item that was added, changed or removed since a time, with diffs and authors."""

import argparse
from collections import Counter

from gateway.cli import entries, options
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.ledger.journal import timestamp
from gateway.operations.history.past import NOT_KEPT
from gateway.operations.scan import holdings
from gateway.operations.scan.diff import net_changes, with_diffs
from gateway.stores.scan.state import LastScan
from gateway.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", type=canonical, metavar="STORE")
    parser.add_argument(
        "--since", type=entries.moment, required=True, metavar="TIME", help=entries.TIME_HELP
    )
    parser.add_argument("--until", type=entries.moment, metavar="TIME", help="default: now")
    parser.add_argument("--stat", action="store_true", help="one line for each item, and no diffs")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


async def run(args: argparse.Namespace) -> int:
    if args.until is not None and args.until < args.since:
        raise Failure("--since is later than --until")
    async with entries.opened(args.config, args.store) as (config, journal):
        await holdings.require_history(config, journal, args.store)
        scan = await LastScan.of(journal, args.store)
        gaps = await holdings.gaps(journal, args.store, scan, args.since)
        found = await net_changes(journal, args.store, args.since, args.until)
        rows = with_diffs(config, journal, args.store, found)
        if args.json:
            items = [each.to_json() for each in found] if args.stat else [r async for r in rows]
            until = None if args.until is None else timestamp(args.until)
            period = {"store": args.store, "since": timestamp(args.since), "until": until}
            entries.print_jsonl([period | {"scannedAt": scan.at, "gaps": gaps, "items": items}])
            return 0
        if args.stat:
            table = entries.Table("CHANGE", "KEY", "BY", "LAST")
            table.print([(c.kind, c.key, ", ".join(c.authors), c.time) for c in found])
        else:
            async for row in rows:
                by = ", ".join(row["authors"]) or "?"
                print(printable(f"{row['change']} {row['key']}  by {by}, {row['time']}"))
                entries.print_changes(row["changes"] or f"\\ {NOT_KEPT}")
    counts = Counter(each.kind for each in found)
    said = [f"{counts[kind]:,} {kind}" for kind in ("added", "changed", "removed") if counts[kind]]
    print(f"{', '.join(said) or 'No change is on record'}.", flush=True)
    entries.print_knowledge(scan.at, gaps)
    return 0
