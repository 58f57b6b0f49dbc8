"""Validate a config file and its packs, without serving."""

import argparse
import sys

from gateway.cli import options
from gateway.config.load import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)


async def run(args: argparse.Namespace) -> int:
    config = load(args.config)
    for warning in config.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"{args.config} is valid. Stores: {', '.join(config.settings.stores)}.")
    return 0
