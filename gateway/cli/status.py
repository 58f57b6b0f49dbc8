"""List your gateways on this machine, each with its config file and a link to its console."""

import argparse
import json
import shlex
from pathlib import Path

from gateway.admin.rights import sign_in_link
from gateway.laptop import saved_config
from gateway.service import presence
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument(
        "--all", action="store_true", help="also the memories whose background gateway has ended"
    )


async def run(args: argparse.Namespace) -> int:
    rows = [
        _row(Path(each.config), each.pid, sign_in_link(each.admin_url, each.key))
        for each in presence.everyone()
    ]
    serving = {row["config"] for row in rows}
    ended = [
        _row(each, None, None) for each in saved_config.every_config() if str(each) not in serving
    ]
    rows += ended if args.all else []
    if args.json:
        print(json.dumps(rows, indent=2))
        return 0
    print("\n\n".join(map(_text, rows)) or "No gateway of yours is running.")
    if ended and not args.all:
        print(f"\n`status --all` also lists those that have ended ({len(ended)}).")
    return 0


def _row(config: Path, pid: int | None, console: str | None) -> Json:
    row: Json = {"pid": pid, "config": str(config), "console": console}
    if (places := saved_config.places(config)) is not None:
        row |= {
            "store": saved_config.STORE,
            "data": places,
            "log": str(config.with_name(saved_config.LOG)),
        }
    return row


def _text(row: Json) -> str:
    shown = row | {"pid": row["pid"] or "not running", "config": shlex.quote(row["config"])}
    if "data" in row:
        shown["data"] = ", ".join(row["data"])
    return "\n".join(printable(f"{name:<8} {value}") for name, value in shown.items() if value)
