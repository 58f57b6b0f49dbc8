"""Keep the history of memory that is plain files, such as CLAUDE.md, as the store `files`."""

import argparse
import os
from pathlib import Path

from gateway.cli import consent
from gateway.failure import Failure
from gateway.laptop import autostart, saved
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.files import store
from gateway.laptop.hooks import hosts
from gateway.laptop.memory import PLAIN_FILES
from gateway.service.operating import answer, operating
from gateway.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "paths",
        nargs="*",
        default=[],
        metavar="PATH",
        help="a file, or a folder of notes; default: the hosts' usual memory files",
    )
    what.add_argument("--list", action="store_true", help="print what is watched")
    what.add_argument(
        "--resume", action="store_true", help="start watching again, as after a reboot"
    )
    consent.add_yes(parser)


async def run(args: argparse.Namespace) -> int:
    before = store.paths()
    if args.list:
        for path in before:
            print(printable(path))
        return 0
    if args.resume:
        await follow_list(changed=False)
        return 0
    new = {name for each in args.paths or _usual(args.yes) for name in store.names_of(each)}
    for path in sorted(new):
        if not os.path.isdir(os.path.dirname(path)):
            raise Failure(f"there is no folder {os.path.dirname(path)}; check the path")
        if not os.path.exists(path):
            print(printable(f"{path} is not there yet, and is watched for."))
    store.change_list(lambda listed: listed | new)
    try:
        await follow_list(changed=not new.issubset(before))
    except Failure as failure:
        store.change_list(lambda listed: listed - new.difference(before))
        await follow_list(changed=True)
        raise Failure(f"nothing more is watched: {failure}") from None
    return 0


def _usual(yes: bool) -> list[str]:
    patterns = [(Path.cwd(), name) for name in hosts.IN_A_PROJECT] + [
        (Path(host.folder()), each) for host in hosts.ALL for each in host.memory
    ]
    if not (found := sorted({str(path) for base, each in patterns for path in base.glob(each)})):
        raise Failure("none of the hosts' usual memory files is here; name a file or a folder")
    for path in found:
        print(printable(path))
    consent.require("Watch these?", yes=yes, otherwise="nothing more is watched")
    return found


async def follow_list(*, changed: bool) -> None:
    """Have the gateway watch just what the list has, and return once it has scanned that."""
    memory = store.memory()
    if changed:
        await autostart.stop(DaemonFiles(memory.name))
    if not memory.files:
        print("Nothing is watched.")
        return
    starter = autostart.Starter(memory, 0)
    await starter.end_older_release()
    await starter.start()
    async with operating(saved.of(memory) / saved.CONFIG, PLAIN_FILES) as perform:
        scanned = await answer(perform, "scan", {"store": PLAIN_FILES})
    for path, why in scanned["unreadable"].items():
        print(printable(f"Cannot read {path}: {why}"))
    count = scanned["items"]
    print(f"Watching {count:,} file{'s' * (count != 1)}, as the store `{PLAIN_FILES}`.")
