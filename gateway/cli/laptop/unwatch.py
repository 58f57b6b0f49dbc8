"""Stop watching plain files. Their history stays."""

import argparse

from gateway.cli.laptop.watch import follow_list
from gateway.failure import Failure
from gateway.laptop.files import store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="one that `watch --list` prints")


async def run(args: argparse.Namespace) -> int:
    for each in args.paths:
        if store.names_of(each).isdisjoint(store.paths()):
            raise Failure(f"{each} is not among the paths that `watch --list` prints")
    store.change_list(lambda listed: listed.difference(*map(store.names_of, args.paths)))
    await follow_list(changed=True)
    return 0
