"""Call one tool of a store's server directly, and show its own reply."""

import argparse

from gateway.authoring.client import connect, explained, first_contact
from gateway.authoring.direct import only_reads
from gateway.authoring.layout import layout
from gateway.cli import consent, options
from gateway.cli.authoring.probe import say
from gateway.config.document import nearest
from gateway.failure import Failure
from gateway.telemetry import logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", metavar="STORE")
    parser.add_argument("tool", metavar="TOOL")
    parser.add_argument("arguments", nargs="?", default="{}", metavar="JSON", help="default: {}")
    consent.add_yes(parser, "send a call that may write without asking")


async def run(args: argparse.Namespace) -> int:
    arguments = options.tool_arguments(args.arguments)
    config, name = options.one_store(args)
    store = config.settings.stores[name]
    async with connect(name, store, config.base) as client:
        tools = await first_contact(client)
        if args.tool not in tools:
            raise Failure(f"the server has no tool `{args.tool}`; {nearest(args.tool, tools)}")
        if not only_reads(tools[args.tool], arguments, config.packs.get(name), store.vars):
            if store.read_only:
                raise Failure(f"the store {args.store} is read-only, and {args.tool} may write")
            say(
                f"warning: {args.tool} may write, and this call is unguarded: it takes no lock and",
                "tests no revision, so it can undo an agent's write, and no history is kept of it.",
            )
            consent.require("Send it?", yes=args.yes, otherwise="nothing was sent", piped=True)
        with explained(client):
            result = await client.call_to_the_end(args.tool, arguments)
    print(logs.redacted(layout(result)))
    return 1 if result.get("isError") else 0
