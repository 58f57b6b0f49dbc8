"""Validate a config file and its packs, without serving."""

import argparse
import sys

from gateway.authoring import fit
from gateway.authoring.client import connect, first_contact
from gateway.cli import options
from gateway.config.load import Config, load
from gateway.config.packs import place
from gateway.failure import Failure
from gateway.policy.tools.toolbox import Toolbox
from gateway.telemetry import logs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--connect",
        action="store_true",
        help="also compare each pack with its server's tools; no tool is called",
    )


async def run(args: argparse.Namespace) -> int:
    config = load(args.config)
    for warning in config.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    if args.connect:
        found = [await _compare(config, name) for name in config.settings.stores]
        if problems := [problem for each in found for problem in each]:
            raise Failure("\n".join(problems))
    print(f"{args.config} is valid. Stores: {', '.join(config.settings.stores)}.")
    return 0


async def _compare(config: Config, store: str) -> list[str]:
    config = config.narrowed(store)
    try:
        async with connect(store, config.settings.stores[store], config.base) as client:
            tools = await first_contact(client)
            server = client.upstream.server
    except Failure as failure:
        return [f"{config.document.place(('stores', store))}: {failure}"]
    pack = config.packs.get(store)
    if pack and (why := fit.unfit_release(pack, tools, server)):
        return [f"{config.document.place(('stores', store))}: the pack does not fit, as {why}"]
    toolbox = Toolbox(tools, pack, config.pins.get(store), explicit=True)
    offered = len(toolbox.offered.keys() & tools.keys())
    print(f"{store}: {offered} of the server's {len(tools)} tools are offered.")
    warnings = [f"{name} is withheld: {why}" for name, why in toolbox.withheld.items()]
    if pack and (names := fit.unnamed(pack, tools)):
        warnings.append(f"the pack does not name, and so refuses: {', '.join(names)}")
    for warning in warnings:
        print(logs.printable(f"warning: {store}: {warning}"), file=sys.stderr)
    misfits = fit.misfits(pack, tools) if pack else ()
    return [f"{place(config.pack_documents[store], at)}: {problem}" for at, problem in misfits]
