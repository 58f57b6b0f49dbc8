"""Undo a principal's or a chat's writes, or take an item or the whole store back to a time."""

import argparse
import shlex
import sys
from contextlib import aclosing

from gateway.cli import consent, entries, options
from gateway.cli.look.readers import print_readers
from gateway.failure import Failure
from gateway.ledger.journal import timestamp
from gateway.service.operating import Perform, operating
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

_SELECTORS = (
    *("store", "principal", "chat", "since", "until", "entry", "both"),
    *("key", "all", "at", "revision"),
)
_BAR = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", metavar="STORE")
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--principal", metavar="P", help="undo its writes; needs --since")
    what.add_argument("--chat", metavar="ID", help="undo its writes; the start of its id will do")
    what.add_argument("--entry", metavar="ID", help="undo this one write")
    what.add_argument("--key", metavar="K", help="take this item back; needs --at or --revision")
    flag: Json = {"action": "store_true", "default": None}
    what.add_argument("--all", **flag, help="take the whole store back; needs --at")
    parser.add_argument("--since", type=_time, metavar="TIME", help=entries.TIME_HELP)
    parser.add_argument("--until", type=_time, metavar="TIME")
    parser.add_argument("--at", type=_time, metavar="TIME")
    parser.add_argument("--revision", metavar="R")
    both = "put the old back even beside what another wrote in its stead"
    parser.add_argument("--both", **flag, help=both)
    parser.add_argument("--dry-run", action="store_true", help="only show what would change")
    consent.add_yes(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object at the end")


def _time(text: str) -> str:
    return timestamp(entries.moment(text))


async def run(args: argparse.Namespace) -> int:
    selection = {name: value for name in _SELECTORS if (value := getattr(args, name)) is not None}
    if args.json and not (args.yes or args.dry_run):
        raise Failure("--json shows nothing to agree to; add --dry-run or --yes")
    async with operating(args.config, args.store) as perform:
        if args.json:
            result = await _gather(perform, selection | {"dryRun": args.dry_run})
            entries.print_jsonl([result])
            return int(result["left"] > 0)
        result = await _gather(perform, selection | {"dryRun": True})
        _print_preview(result)
        if (result["pending"] or result.get("partly")) and not args.dry_run:
            consent.require("Put them back?", yes=args.yes)
            # What has no outcome yet lies beyond the last write of the preview.
            shown, result = result, await _gather(perform, result["selection"])
            for item in shown["items"]:
                if item["key"] is None and item["entries"] and item not in result["items"]:
                    result["items"].append(item)
                    result["left"] += 1
            _print_result(result, args)
    return int(result["left"] > 0)


async def _gather(perform: Perform, body: Json) -> Json:
    """The result, with its `items`. A terminal gets a progress bar meanwhile."""
    items: list[Json] = []
    total, doing = 0, "Reading" if body.get("dryRun") else "Putting back"
    try:
        async with aclosing(perform("revert", body)) as lines:
            async for line in lines:
                if "result" in line:
                    return {**line["result"], "items": items}
                total = line.get("total", total)
                if "item" in line:
                    items.append(line["item"])
                    bar = "#" * (_BAR * line["done"] // total)
                    _progress(f"{doing} [{bar:{_BAR}}] {line['done']}/{total}")
        raise Failure("the gateway stopped answering; it is safe to run this again")
    except BaseException:
        if restored := sum(item["state"] == "restored" for item in items):
            _progress("")
            print(f"Stopped, with at least {restored:,} put back.", file=sys.stderr)
        raise
    finally:
        _progress("")


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _print_preview(result: Json) -> None:
    for item in result["items"]:
        if item["state"] == "pending" or item.get("partly"):
            print(printable(item["key"]))
            entries.print_changes(item["changes"])
    _print_left(result)
    if "readers" in result:
        print_readers(result["readers"])
    for copy in result.get("copies", ()):
        sources = ", ".join(copy["from"])
        print(printable(f"copied: {copy['key']}: has a line of {sources}, which stays there"))
    if "note" in result:
        print(f"Note: {result['note']}.")
    if result["items"]:
        print(f"{result['pending']:,} to put back, {_others(result)}.")
    elif result["selection"].get("all"):
        print("The store is as it was then.")
    else:
        print("No write matches. `journal --store` shows who wrote, and when.")


def _print_result(result: Json, args: argparse.Namespace) -> None:
    _print_left(result)
    if undo := result.get("undo"):
        words = args.store, "--chat", undo["chat"], "--since", undo["since"], "-c", str(args.config)
        print(printable(f"To undo this: revert {shlex.join(words)}"))
    print(f"{result['restored']:,} put back, {_others(result)}.")


def _others(result: Json) -> str:
    partly = f" ({result['partly']:,} of them undone in part)" if result.get("partly") else ""
    return f"{result['unchanged']:,} with nothing to undo, {result['left']:,} left{partly}"


def _print_left(result: Json) -> None:
    for item in result["items"]:
        if item["state"] != "left":
            continue
        if item["key"] is not None:
            print(printable(f"left: {item['key']}: {item['reason']}"))
        elif item["entries"]:
            print(printable(f"left: entry {item['entries'][0]}: {item['reason']}"))
        else:
            print(printable(f"not seen: {item['reason']}"))
