"""Guard a memory for a host that starts commands: put this before the server's own command."""

import argparse
import os
import signal
import sys
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from gateway.failure import Failure
from gateway.laptop import saved
from gateway.laptop.data_location import NoDirectory, identify
from gateway.laptop.detect_pack import pack_of
from gateway.laptop.entry import Entry
from gateway.laptop.local_link import LocalLink
from gateway.laptop.relay import pipes, roots
from gateway.laptop.relay.link import TOKEN_VARIABLE, Link
from gateway.laptop.relay.relay import Relay

_LINGER_SECONDS = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND...\n       %(prog)s --url URL"
    parser.add_argument(
        "--url", help=f"relay to this gateway instead, with the token in {TOKEN_VARIABLE}"
    )
    parser.add_argument("--policy", metavar="PACK", help="the pack, if the server is not known")
    parser.add_argument(
        "--data",
        action="append",
        default=[],
        metavar="PATH",
        help="where the server keeps its data, if that cannot be told from the command",
    )
    parser.add_argument(
        "--var", action="append", default=[], metavar="NAME=VALUE", help="a value for the pack"
    )
    parser.add_argument(
        "--linger",
        type=int,
        metavar="SECONDS",
        help=f"how long the gateway outlives its last window; default: {_LINGER_SECONDS}",
    )
    parser.add_argument(
        "command", nargs="*", metavar="COMMAND", help="the command that starts the memory server"
    )


async def run(args: argparse.Namespace) -> int:
    if bool(args.command) == (args.url is not None):
        raise Failure("give either `-- COMMAND...` or `--url URL`")
    # There is nothing to finish: the gateway completes any write that it has begun.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    lines = pipes.lines()
    if args.command:
        relay = await _local_relay(args, lines)
    elif args.policy or args.data or args.var or args.linger is not None:
        raise Failure("with --url, the gateway's own config decides; give no other option")
    else:
        relay = Relay(Link.to(args.url, os.environ.get(TOKEN_VARIABLE, "")), pipes.write)
    await relay.run(lines)
    return 0


async def _local_relay(args: argparse.Namespace, lines: AsyncIterator[bytes | None]) -> Relay:
    entry, given = _entry(args), None
    try:
        memory = identify(entry, pack_of)
    except NoDirectory as problem:
        given = await roots.ask(lines, pipes.write, otherwise=problem)
        entry = replace(entry, command=entry.command + given.directories, data=[])
        memory = identify(entry, pack_of)
    link = LocalLink(memory, _LINGER_SECONDS if args.linger is None else args.linger)
    await link.open()
    if (kept := saved.Saved.at(saved.of(memory))) and (hint := kept.hint()):
        print(f"Note: {hint}.", file=sys.stderr)
    relay = Relay(link, pipes.write)
    if given:
        relay.resume(given.handshake, given.held)
    return relay


def _entry(args: argparse.Namespace) -> Entry:
    if not all("=" in each for each in args.var):
        raise Failure("write --var as NAME=VALUE")
    if args.policy == "none":
        raise Failure("`--policy none` would guard nothing; name a pack")
    variables = dict(each.split("=", 1) for each in args.var)
    try:
        cwd = Path.cwd()
    except OSError:
        raise Failure("the working directory is gone; start this in one that exists") from None
    return Entry(args.command, os.environ, cwd, args.policy, args.data, variables)
