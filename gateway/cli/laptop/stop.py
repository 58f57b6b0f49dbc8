"""End a background gateway, once its writes are finished. Its history stays."""

import argparse

from gateway.failure import Failure
from gateway.laptop import autostart, saved
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.memory import PLAIN_FILES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "name", nargs="?", metavar="NAME", help="from `status`; default: the only one that runs"
    )
    which.add_argument("--all", action="store_true", help="end every one")


async def run(args: argparse.Namespace) -> int:
    memories = {args.name: saved.named(args.name)} if args.name else saved.by_short_name()
    running = {name: each for name, each in memories.items() if DaemonFiles(each.name).holder()}
    if len(running) > 1 and not args.all:
        raise Failure(f"name a memory, or pass --all; {saved.choices(running)}")
    for name, memory in running.items():
        await autostart.stop(files := DaemonFiles(memory.name))
        print(f"Stopped {name}.")
        if files.has_windows():
            print("A window is still open on it, and its next call starts it again.")
        elif memory.store == PLAIN_FILES:
            print("A hook, or `watch --resume`, starts it again.")
    if not running:
        print(f"{args.name} is not running." if args.name else "No background gateway is running.")
    return 0
