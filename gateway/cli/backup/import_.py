"""Bring an export into a store. What has changed on both sides is merged, or left and named."""

import argparse
import sys
from collections import Counter
from contextlib import aclosing
from pathlib import Path

from gateway.cli import consent, entries, options
from gateway.config.load import load
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.operations.export.directory import Base, Export, privately
from gateway.operations.scan.scan_now import can_scan
from gateway.service.operating import Perform, answer, operating
from gateway.stores.scan.state import LastScan
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

_MOST_NAMED = 20
_MISSING = 'it is missing; put it back or, to delete the item, give its line "deleted": true'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", type=canonical, metavar="STORE")
    parser.add_argument("directory", type=Path, metavar="DIR", help="as `export` made it")
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    consent.add_yes(parser)


async def run(args: argparse.Namespace) -> int:
    export = Export.read(args.directory)
    _require_sound(export)
    async with operating(args.config, args.store) as perform:
        if can_scan(load(args.config), args.store):
            await answer(perform, "scan", {"store": args.store})
        async with entries.opened(args.config, args.store) as (config, journal):
            base = Base(args.directory, config, args.store, await LastScan.of(journal, args.store))
        items = [_offered(export, key, base.about(key)) for key in export.lines]
        offer = {"store": args.store, "source": export.heading.store, "items": items}
        rows: dict[str, Json] = {}
        await _gather(perform, offer | {"dryRun": True}, rows)
        pending = {key for key, row in rows.items() if row["state"] == "pending"}
        for key in sorted(pending):
            print(printable(key))
            entries.print_changes(rows[key]["changes"])
        _print_counts(export, rows, "pending", "to import")
        if args.dry_run:
            return _status(rows)
        if pending:
            consent.require("Import them?", yes=args.yes)
        try:
            if pending:  # Only what was shown is written.
                offer["items"] = [each for each in items if each["key"] in pending]
                await _gather(perform, offer, rows)
                _print_counts(export, rows, "imported", "imported", named=pending)
        finally:
            _remember(export, base, rows)
    return _status(rows)


def _require_sound(export: Export) -> None:
    faults = [*(export.damaged | dict.fromkeys(export.missing, _MISSING)).items()]
    named = sorted(f"{export.directory / export.lines[key].file}: {why}" for key, why in faults)
    if more := len(named[_MOST_NAMED:]):
        named[_MOST_NAMED:] = [f"and {more:,} more files"]
    if named:
        raise Failure("\n".join([*named, "Nothing was imported."]))


def _offered(export: Export, key: str, base: Json | None) -> Json:
    line, content = export.lines[key], export.contents.get(key)
    item = {"key": key, "content": content, "lookup": line.lookup, "target": line.target}
    if base is None:
        return item | {"revision": line.revision}
    return item | ({"unedited": True} if base.get(key) == content else {"base": base.get(key)})


async def _gather(perform: Perform, body: Json, rows: dict[str, Json]) -> None:
    """Put each item's row into `rows`, as it comes."""
    async with aclosing(perform("import", body)) as lines:
        async for line in lines:
            if "result" in line:
                return
            if "item" in line:
                rows[line["item"]["key"]] = line["item"]
    raise Failure("the gateway stopped answering; it is safe to run this again")


def _print_counts(
    export: Export, rows: dict[str, Json], state: str, called: str, named: set[str] | None = None
) -> None:
    for key, row in sorted(rows.items()):
        if row["state"] == "left" and (named is None or key in named):
            print(printable(f"left: {export.lines[key].file}: {row['reason']}"))
    counts = Counter(row["state"] for row in rows.values())
    same = sum(rows[key]["state"] == "unchanged" for key in export.contents)
    kept = f", {counts['kept']:,} changed only in the store" if counts["kept"] else ""
    print(f"{counts[state]:,} {called}, {same:,} the same{kept}, {counts['left']:,} left.")


def _remember(export: Export, base: Base, rows: dict[str, Json]) -> None:
    done = (key for key, row in rows.items() if row["state"] not in ("pending", "left"))
    try:
        with privately():
            base.save({key: export.contents.get(key) for key in done}, export.lines)
    except Failure as error:  # A backup may be on a disk that is read-only.
        print(printable(f"Note: the import is not noted in the export: {error}"), file=sys.stderr)


def _status(rows: dict[str, Json]) -> int:
    return int(any(row["state"] == "left" for row in rows.values()))
