"""Write a store to a directory, as one readable file for each item; with --git, its history too."""

import argparse
import sys
from pathlib import Path

from gateway.cli import entries, options
from gateway.config.load import load
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.ledger.base import LedgerUnusable
from gateway.operations.export.export import export
from gateway.operations.scan.scan_now import can_scan
from gateway.service.operating import answer, operating
from gateway.telemetry.logs import printable, redacted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", type=canonical, metavar="STORE")
    parser.add_argument("directory", type=Path, metavar="DIR", help="new, or an earlier export")
    parser.add_argument("--at", type=entries.moment, metavar="TIME", help=entries.TIME_HELP)
    parser.add_argument(
        "--git", action="store_true", help="make a commit for each write or drift that is new"
    )


async def run(args: argparse.Namespace) -> int:
    current = args.at is not None or await _scanned(args.config, args.store)
    async with entries.opened(args.config, args.store) as (config, journal):
        done = await export(config, journal, args.store, args.directory, args.at, args.git)
    for key, why in done.left.items():
        print(printable(f"left: {key}: {why}"))
    said = f"{len(done.written):,} written, {len(done.removed):,} removed, {len(done.left):,} left"
    commits = f"; {done.commits:,} commit{'s' * (done.commits != 1)}" if args.git else ""
    print(printable(f"{args.directory}: {said}{commits}."))
    if done.to_import:
        print(f"{done.to_import:,} changed only in the export, and stay; `import` brings them in.")
    sys.stdout.flush()
    entries.print_knowledge(done.holdings.scan.at, done.holdings.gaps)
    return int(bool(done.left) or not current)


async def _scanned(file: Path, store: str) -> bool:
    """A backup of what is known is better than none, so a scan that fails does not stop it."""
    if not can_scan(load(file), store):
        return True
    try:
        async with operating(file, store) as perform:
            await answer(perform, "scan", {"store": store})
    except (Failure, LedgerUnusable) as error:
        print(printable(redacted(f"The store was not scanned first: {error}")), file=sys.stderr)
        return False
    return True
