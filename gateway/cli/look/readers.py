"""Say who was given an item; or who was given what a principal wrote, and what they wrote next."""

import argparse
import json

from gateway.cli import entries, options
from gateway.failure import Failure
from gateway.service.operating import answer, operating
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

_LISTED = 3  # keys in a row
_WRITES = 10  # of each reader's later ones


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", metavar="STORE")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--key", metavar="K", help="the readers of this item")
    what.add_argument("--principal", metavar="P", help="the readers of what P wrote")
    parser.add_argument("--since", metavar="TIME", help=entries.TIME_HELP)
    parser.add_argument("--until", metavar="TIME", help="the end of P's writes")
    parser.add_argument("--json", action="store_true", help="as the admin API gives it")


async def run(args: argparse.Namespace) -> int:
    if args.principal and not args.since:
        raise Failure("--principal needs --since, such as --since 1h")
    body = {name: getattr(args, name) for name in ("store", "key", "principal", "since", "until")}
    async with operating(args.config, args.store) as perform:
        found = await answer(perform, "readers", body)
    if args.json:
        print(json.dumps(found, indent=2))
    elif found.get("writes") == 0:
        print(printable(f"{args.principal} changed nothing in that period; check the spelling."))
    else:
        print_readers(found)
        if args.key is not None and not found["readers"]:
            print("`journal --store` shows how keys are spelled.")
    return 0


def print_readers(found: Json) -> None:
    readers = sorted(found["readers"], key=lambda reader: not reader["certain"])
    if not readers:
        print("No read of it is on record.")
    entries.Table("READER", "FIRST READ", "ITEMS").print(
        [(_name(each), each["first"], _items(each)) for each in readers]
    )
    for reader in readers:
        if reader.get("writes"):
            print(printable(f"{_name(reader)} wrote afterwards:"))
            for write in reader["wrote"][:_WRITES]:
                cells = (write["time"], write["id"], write["tool"], _some(write["keys"]))
                print(printable("  ".join(["", *cells])))
            if reader["writes"] > _WRITES:
                print(f"  and {reader['writes'] - _WRITES:,} more, which `journal` lists")
    for gap in found["gaps"]:
        print(f"Reads may be missing from {gap['since']} to {gap['until']}: {gap['reason']}.")


def _name(reader: Json) -> str:
    return str(reader["principal"]) + (f" ({reader['agent']})" if reader["agent"] else "")


def _items(reader: Json) -> str:
    perhaps = reader["perhaps"] and f"may have seen {_some(reader['perhaps'])}"
    return "; ".join(filter(None, (_some(reader["keys"]), perhaps)))


def _some(keys: list[str]) -> str:
    more = f" and {len(keys) - _LISTED:,} more" if len(keys) > _LISTED else ""
    return ", ".join(keys[:_LISTED]) + more
