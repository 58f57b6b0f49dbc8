"""Move a memory to another path with its history, or take in one from another machine."""

import argparse
import os
from pathlib import Path

from gateway.cli import consent
from gateway.failure import Failure
from gateway.laptop import saved
from gateway.laptop.moving import Move
from gateway.paths import real_path
from gateway.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "memory",
        metavar="MEMORY",
        help="its name, from `status`; or a copy of the folder that holds its config",
    )
    parser.add_argument(
        "places",
        nargs="+",
        metavar="PATH",
        help="where its data is to be: one path for each that `status` lists, in that order",
    )
    consent.add_yes(parser)


async def run(args: argparse.Namespace) -> int:
    memory = saved.Saved.at(Path(args.memory).absolute()) or saved.named(args.memory)
    try:
        move = Move(memory, [real_path(os.path.expanduser(each)) for each in args.places])
        for old, new in move.data.items():
            print(printable(f"Move {old} to {new}"))
        print(printable(f"Keep its history as that of {', '.join(move.places)}"))
        if move.folder.exists():
            print("Set aside the history that is there already")
        consent.require("Go on?", yes=args.yes)
        if set_aside := await move.carry_out():
            print(printable(f"The history that was there is in {set_aside}."))
    except OSError as error:
        raise Failure(f"cannot move it: {error}; it is safe to run this again") from None
    print("Moved. Put the new path in each host's entry for this memory.")
    return 0
