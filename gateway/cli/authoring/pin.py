"""Show how a store's tool definitions differ from the pinned ones, or accept them."""

import argparse
import shlex
import sys

from gateway.authoring import pins
from gateway.cli import consent, options
from gateway.failure import Failure
from gateway.wire.digest import digest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", metavar="STORE")
    parser.add_argument(
        "--accept", action="store_true", help="write the definitions shown to the `pins` file"
    )
    parser.add_argument(
        "--digest", help="with --accept: only if they are still those that an earlier run showed"
    )


async def run(args: argparse.Namespace) -> int:
    if args.digest is not None and not args.accept:
        raise Failure("--digest says what to accept; add --accept, or leave it out")
    config, name = options.one_store(args)
    if not (file := config.settings.stores[name].pins):
        place = config.document.place(("stores", name))
        raise Failure(f"{place}: nothing is pinned; add `pins: {name}.pins.json`")
    # Listed once: what is compared, shown and written is this one answer.
    live, pinned = await pins.live_definitions(config, name), config.pins[name]
    shown, differences = digest(live, 16), pins.differences(pinned, live)
    if args.digest not in (None, shown):
        raise Failure(
            f"the definitions are no longer those with the digest {args.digest}, so nothing was "
            "accepted; run this without --accept and --digest, and review them again"
        )
    if not differences:
        print(f"The {len(live)} tools of the store {args.store} are as pinned in {file}.")
        return 0
    print(*differences, "", sep="\n", flush=True)
    reviewed = args.digest is not None or not file.exists()
    if args.accept and sys.stdin.isatty() and not args.digest:
        reviewed = consent.agreed("Accept these definitions?")
    if args.accept and reviewed:
        pins.accept(file, live)
        print(f"Pinned {len(live)} tools in {file}. A gateway that reads this file follows it.")
        return 0
    command = ("coherence-gateway", "pin", "-c", str(args.config), args.store)
    print("Nothing was accepted; a new or changed tool is hidden and refused. To accept the above:")
    print(f"  {shlex.join(command)} --accept --digest {shown}")
    return 1
