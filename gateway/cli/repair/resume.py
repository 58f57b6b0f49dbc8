"""Let a suspended principal back in."""

import argparse

from gateway.cli.repair import suspend
from gateway.service.operating import answer, operating
from gateway.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    suspend.add_arguments(parser)


async def run(args: argparse.Namespace) -> int:
    async with operating(args.config) as perform:
        told = await answer(perform, "resume", {"principal": args.principal})
    print(printable(args.principal), "is resumed." if told["was"] else "was not suspended.")
    return 0
