"""Stop a principal's writes at once, and its reads within a second, on every replica."""

import argparse
import sys

from gateway.cli import options
from gateway.service.operating import answer, operating
from gateway.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("principal", metavar="PRINCIPAL")


async def run(args: argparse.Namespace) -> int:
    async with operating(args.config) as perform:
        told = await answer(perform, "suspend", {"principal": args.principal})
    name = printable(args.principal)
    print(f"{name} {'was already' if told['was'] else 'is'} suspended. `resume` lets it back in.")
    if not told["known"]:
        print(f"No token and no journal entry names {name}; check the spelling.", file=sys.stderr)
    return 0
