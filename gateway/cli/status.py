"""List your gateways on this machine, each with its config file and a link to its console."""

import argparse
import json
import shlex

from gateway.admin.rights import sign_in_link
from gateway.laptop import saved
from gateway.service import presence
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument(
        "--all", action="store_true", help="also the memories whose background gateway has ended"
    )


async def run(args: argparse.Namespace) -> int:
    memories = {
        str(each.config): _about(name, each) for name, each in saved.by_short_name().items()
    }
    rows = [
        {"pid": each.pid, "config": each.config, "console": sign_in_link(each.admin_url, each.key)}
        | memories.pop(each.config, {})
        for each in presence.everyone()
    ]
    if args.all:
        rows += [{"pid": None, "config": c, "console": None} | m for c, m in memories.items()]
    if args.json:
        print(json.dumps(rows, indent=2))
        return 0
    print("\n\n".join(map(_text, rows)) or "No gateway of yours is running.")
    if memories and not args.all:
        names = ", ".join(each["name"] for each in memories.values())
        print(f"\n`status --all` also lists those that have ended: {names}.")
    return 0


def _about(name: str, memory: saved.Saved) -> Json:
    log = str(memory.folder / saved.LOG)
    about = {"name": name, "store": memory.store, "data": memory.places, "log": log}
    return about | ({"note": hint} if (hint := memory.hint()) else {})


def _text(row: Json) -> str:
    shown = {"name": None} | row
    shown |= {"pid": row["pid"] or "not running", "config": shlex.quote(row["config"])}
    if "data" in row:
        shown["data"] = ", ".join(row["data"])
    return "\n".join(printable(f"{name:<8} {value}") for name, value in shown.items() if value)
