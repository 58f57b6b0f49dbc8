"""Say what would be decided about a call, and by which line. No write is sent."""

import argparse

from gateway.authoring.explain.question import Question, explain
from gateway.cli import options
from gateway.config.load import load
from gateway.telemetry import logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("principal", metavar="PRINCIPAL")
    parser.add_argument("tool", metavar="TOOL", help="as /mcp lists it")
    parser.add_argument("arguments", metavar="ARGUMENTS", nargs="?", help="a JSON object")
    for claim in ("group", "scope"):
        about = f"a {claim} in the caller's JWT; repeat it for more"
        parser.add_argument(f"--{claim}", action="append", default=[], help=about)
    parser.add_argument("--store", help="explain a call to /mcp/STORE instead")


async def run(args: argparse.Namespace) -> int:
    config = load(args.config)
    arguments = None if args.arguments is None else options.tool_arguments(args.arguments)
    if args.store is not None:
        options.require_store(config, args.store)
    question = Question(args.principal, args.group, args.scope, args.store, args.tool, arguments)
    allowed, lines = await explain(config, question)
    print(*map(logs.printable, lines), sep="\n")
    return 0 if allowed else 1
