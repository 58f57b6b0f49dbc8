"""Erase a text, or a key, from the ledger. The store itself is not changed."""

import argparse

from gateway.cli import consent, options
from gateway.service.operating import answer, operating
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

_OUT_OF_REACH = "This does not reach exports, their git history, or backups."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", metavar="STORE")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--match", metavar="TEXT", help="every version and key that holds this")
    what.add_argument("--key", metavar="K", help="this key, and all its versions")
    parser.add_argument("--dry-run", action="store_true", help="only show what would be erased")
    consent.add_yes(parser)


async def run(args: argparse.Namespace) -> int:
    body = {"store": args.store, "match": args.match, "key": args.key}
    async with operating(args.config, args.store) as perform:
        found = await answer(perform, "forget", body | {"dryRun": True})
        anything = found["versions"] or found["entries"] or found.get("holds") or found["pending"]
        print(f"To erase: {_amount(found)}." if anything else "The ledger has nothing to erase.")
        _print_list("The versions are of these items:", found["items"])
        _print_list("These keys go too:", found["keys"])
        _print_list("These held writes go too, and are never sent:", found.get("holds", []))
        if not args.dry_run:
            if anything:
                consent.require(
                    "Erase them for good?", yes=args.yes, otherwise="nothing was erased"
                )
            # Even with nothing found, an erasure that was cut short has files to clear.
            if anything or args.yes:
                found = await answer(perform, "forget", body)
            if anything:
                print(f"Erased: {_amount(found)}.")
    _print_list("The store still has it in these; correct them, then forget again:", found["live"])
    _print_list("These could not be read, and may still have it:", found["unchecked"])
    _print_list("Writes under way still hold it; forget again when they end:", found["pending"])
    if found["caveat"]:
        print(found["caveat"])
    print(_OUT_OF_REACH)
    return int(bool(found["pending"]))


def _amount(found: Json) -> str:
    versions, entries = found["versions"], found["entries"]
    return (
        f"{versions:,} version{'' if versions == 1 else 's'}, and keys or revisions in "
        f"{entries:,} journal entr{'y' if entries == 1 else 'ies'}"
    )


def _print_list(heading: str, names: list[str]) -> None:
    if names:
        print(heading, *(f"  {printable(name)}" for name in names), sep="\n")
