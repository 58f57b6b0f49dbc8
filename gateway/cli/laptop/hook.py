"""Install or remove the hooks by which a host names its writes to plain files, and is refused."""

import argparse
import difflib
import json
from pathlib import Path

from gateway.cli import consent
from gateway.failure import Failure
from gateway.laptop.files import store
from gateway.laptop.hooks import settings
from gateway.laptop.hooks.hosts import HOOKED
from gateway.paths import replace_file
from gateway.telemetry.logs import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The host itself calls `hook HOST`, with its JSON on stdin."
    parser.add_argument("action", choices=("install", "uninstall"))
    parser.add_argument("host", choices=HOOKED)
    consent.add_yes(parser)


async def run(args: argparse.Namespace) -> int:
    host, install = HOOKED[args.host], args.action == "install"
    file = settings.file_of(host)
    try:
        old = _read(file)
        new = settings.edited(old, host, install=install)
        if new == old:
            print(printable(f"The hooks are {'already' if install else 'not'} in {file}."))
            return 0
        before, after = (each.decode("utf-8-sig").splitlines() for each in (old, new))
        for line in difflib.unified_diff(before, after, str(file), str(file), n=1, lineterm=""):
            print(printable(line.expandtabs(2)))
        consent.require("Make this change?", yes=args.yes)
        if _read(file) != old:
            raise Failure(f"{file} has changed meanwhile, and is left alone; run this again")
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(str(file), new)
    except OSError as error:
        raise Failure(f"cannot change {file}: {error.strerror}") from None
    except ValueError as error:
        by_hand = f"take out each entry that ends in `hook {host.name}`"
        if install:
            by_hand = f"add these to its `hooks`:\n{json.dumps(settings.entries(host), indent=2)}"
        raise Failure(
            f"{file} is left alone, as it is not plain JSON of the usual shape: {error}. "
            f"Mend it, or {by_hand}"
        ) from None
    print(f"{'Installed' if install else 'Removed'}. This holds for chats that start from now on.")
    if install and not store.paths():
        print("No file is watched yet: run `coherence-gateway watch`.")
    return 0


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""
