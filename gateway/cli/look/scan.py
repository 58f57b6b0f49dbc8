"""Read every item of a store now, and record what has changed around the gateway."""

import argparse

from gateway.cli import entries, options
from gateway.service.operating import answer, operating
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", metavar="STORE")
    parser.add_argument(
        "--accept-loss", action="store_true", help="what vanished was meant to go; stop warning"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


async def run(args: argparse.Namespace) -> int:
    async with operating(args.config, args.store) as perform:
        found = await answer(perform, "scan", {"store": args.store, "acceptLoss": args.accept_loss})
    if args.json:
        entries.print_jsonl([found])
    else:
        _print(found)
    return int(bool(found["problem"] or found["loss"]))


def _print(found: Json) -> None:
    for key, why in found["unreadable"].items():
        print(printable(f"not read: {key}: {why}"))
    kinds = [f"{found[kind]:,} {kind}" for kind in ("added", "changed", "removed") if found[kind]]
    said = [f"{found['items']:,} item{'s' * (found['items'] != 1)}."]
    if found["baseline"]:
        said.append(f"{found['baseline']:,} taken into the history.")
    if kinds:
        said.append(f"Around the gateway: {', '.join(kinds)}. `diff` shows them.")
    print(" ".join(said if said[1:] else [*said, "Nothing has changed around the gateway."]))
    if found["unreadable"]:
        print("What was not read is not taken for deleted.")
    if found["loss"]:
        print(printable(found["loss"]["message"]))
        print("If they were meant to go, scan again with --accept-loss.")
