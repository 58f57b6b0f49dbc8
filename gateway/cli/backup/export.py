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
    unread = {} if args.at is not None else await _scan(args.config, args.store)
    async with entries.opened(args.config, args.store) as (config, journal):
        done = await export(config, journal, args.store, args.directory, args.at, args.git)
    left = (unread or {}) | done.left
    for key, why in left.items():
        print(printable(f"left: {key}: {why}"))
    said = f"{len(done.written):,} written, {len(done.removed):,} removed, {len(left):,} left"
    commits = f"; {done.commits:,} commit{'s' * (done.commits != 1)}" if args.git else ""
    print(printable(f"{args.directory}: {said}{commits}."))
    if done.to_import:
        print(f"{done.to_import:,} changed only in the export, and stay; `import` brings them in.")
    sys.stdout.flush()
    entries.print_knowledge(done.holdings.scan.at, done.holdings.gaps)
    too_large = args.at is None and done.holdings.scan.too_large
    return int(bool(left or too_large) or unread is None)


async def _scan(file: Path, store: str) -> dict[str, str] | None:
    """Why each item or folder could not be read; or None if the scan failed.

    A backup of what is known is better than none, so neither stops it.
    """
    if not can_scan(load(file), store):
        return {}
    try:
        async with operating(file, store) as perform:
            found = await answer(perform, "scan", {"store": store})
    except (Failure, LedgerUnusable) as error:
        print(printable(redacted(f"The store was not scanned first: {error}")), file=sys.stderr)
        return None
    return {key: f"it was not read: {why}" for key, why in found["unreadable"].items()}
