"""Print the JSON Schema of config files or of packs, for an editor's completion."""

import argparse
import json

from gateway.config.settings import Settings
from gateway.packs.pack import Pack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("of", choices=("config", "pack"))


async def run(args: argparse.Namespace) -> int:
    schema = (Settings if args.of == "config" else Pack).model_json_schema()
    print(
        json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2)
    )
    return 0
