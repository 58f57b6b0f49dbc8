"""List your gateways on this machine, each with its config file and a link to its console."""

import argparse
import asyncio
import json
import shlex
from contextlib import suppress
from pathlib import Path

import aiohttp

from gateway.admin.rights import sign_in_link
from gateway.cli import entries
from gateway.config.document import ConfigError
from gateway.failure import Failure
from gateway.laptop import saved
from gateway.laptop.files import store as files
from gateway.laptop.memory import PLAIN_FILES
from gateway.ledger.base import LedgerDown, LedgerUnusable
from gateway.operations.scan.scan_now import scan_status
from gateway.service import presence
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

_ANSWER_SECONDS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument(
        "--all", action="store_true", help="also the memories whose background gateway has ended"
    )


async def run(args: argparse.Namespace) -> int:
    known = {str(each.config): _about(name, each) for name, each in saved.by_short_name().items()}
    running = presence.everyone()
    rows = await asyncio.gather(*(_of_running(g, known.pop(g.config, {})) for g in running))
    ended = [await _of_ended(config, about) for config, about in known.items()]
    rows += [each for each in ended if args.all or "losses" in each]
    if args.json:
        print(json.dumps(rows, indent=2))
        return 0
    print("\n\n".join(map(_text, rows)) or "No gateway of yours is running.")
    if others := [each["name"] for each in ended if each not in rows]:
        print(f"\n`status --all` also lists those that have ended: {', '.join(others)}.")
    return 0


def _about(name: str, memory: saved.Saved) -> Json:
    data = files.paths() if memory.store == PLAIN_FILES else memory.places
    about = {
        "name": name,
        "store": memory.store,
        "data": data,
        "log": str(memory.folder / saved.LOG),
    }
    return about | ({"note": hint} if (hint := memory.hint()) else {})


async def _of_running(gateway: presence.Presence, about: Json) -> Json:
    console, scans = sign_in_link(gateway.admin_url, gateway.key), []
    # A gateway that is stuck, or of an earlier release, is listed all the same.
    with suppress(aiohttp.ClientError, TimeoutError, LookupError):
        async with asyncio.timeout(_ANSWER_SECONDS), gateway.session() as http:
            scans = (await (await http.get("/api/v1/scans")).json())["stores"]
    return _with_news(
        {"pid": gateway.pid, "config": gateway.config, "console": console} | about, scans
    )


async def _of_ended(config: str, about: Json) -> Json:
    scans = []
    with suppress(ConfigError, Failure, LedgerDown, LedgerUnusable):
        async with entries.opened(Path(config), None) as (_, journal):
            scans.append(await scan_status(journal, about["store"]))
    return _with_news({"pid": None, "config": config, "console": None} | about, scans)


def _with_news(row: Json, scans: list[Json]) -> Json:
    """Add each store that has lost most of its items, and each whose last scan fell short."""
    option = f" -c {shlex.quote(row.get('name') or row['config'])}"
    for scan in scans:
        if loss := scan["loss"]:
            whole = {key: loss[key] + option for key in ("command", "message")}
            row.setdefault("losses", []).append({"store": scan["store"]} | loss | whole)
        if scan["problem"]:
            row.setdefault("problems", []).append(f"{scan['store']}: {scan['problem']}")
    return row


def _text(row: Json) -> str:
    shown: Json = {"name": None} | row | {"data": ", ".join(row.get("data", ()))}
    shown |= {"pid": row["pid"] or "not running", "config": shlex.quote(row["config"])}
    news = [("problem", each) for each in shown.pop("problems", None) or ()]
    news += [("LOST", each["message"]) for each in shown.pop("losses", None) or ()]
    lines = [*shown.items(), *news]
    return "\n".join(printable(f"{name:<8} {value}") for name, value in lines if value)
