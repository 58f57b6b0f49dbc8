"""List, show, approve or reject the writes that are held for review."""

import argparse
import json
import sys
import time

from gateway.cli import consent, entries, options
from gateway.ledger.journal import parse_time
from gateway.service.operating import Perform, answer, operating
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

_LISTED = 3  # keys in a row of the list
_FATES = {
    "apply": "It would be sent as it is.",
    "merge": "It would be merged with others' changes.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="the writes that wait, oldest first")
    listing.add_argument("--json", action="store_true", help="as the admin API gives them")
    show = actions.add_parser("show", help="what one would change in the items as they are now")
    show.add_argument("ids", nargs=1, metavar="ID")
    approve = actions.add_parser("approve", help="send them; exits 1 unless all took effect")
    consent.add_yes(approve)
    reject = actions.add_parser("reject", help="drop them")
    reject.add_argument("--reason", metavar="TEXT", help="their authors are told this")
    for each in (approve, reject):
        each.add_argument("ids", nargs="+", metavar="ID")
    for each in (listing, show, approve, reject):
        options.add_config(each)


async def run(args: argparse.Namespace) -> int:
    async with operating(args.config) as perform:
        holds = (await answer(perform, "review/list", {}))["holds"]
    if args.action == "list":
        print(json.dumps(holds, indent=2)) if args.json else _print_list(holds)
        return 0
    # Without a gateway, only the server of the store that is named gets started.
    stores = {hold["id"]: hold["store"] for hold in holds}
    status = 0
    for hold_id in dict.fromkeys(args.ids):
        needed = "" if args.action == "reject" else stores.get(hold_id, "")
        async with operating(args.config, needed) as perform:
            status |= await _act(perform, args, hold_id, waits=hold_id in stores)
    return status


async def _act(perform: Perform, args: argparse.Namespace, hold_id: str, *, waits: bool) -> int:
    body: Json = {"ids": [hold_id]}
    if args.action == "show" or (args.action == "approve" and waits and not args.yes):
        _print_preview(await answer(perform, "review/show", {"id": hold_id}))
        if args.action == "show":
            return 0
        consent.require("Approve it?", yes=False, otherwise=f"{hold_id} was not approved")
    if args.action == "reject":
        body["reason"] = args.reason
    [result] = (await answer(perform, f"review/{args.action}", body))["results"]
    if not result["outcome"]:
        print(printable(result["message"]), file=sys.stderr)
        return 1
    why = f" ({result['reason']})" if result.get("reason") else ""
    left = "It is still held." if result.get("held") else ""
    sentences = (f"{hold_id}: {result['outcome']}{why}.", result.get("message"), left)
    print(printable(" ".join(filter(None, sentences))))
    return int(not result.get("tookEffect", True))


def _print_list(holds: list[Json]) -> None:
    if not holds:
        print("No write is held.")
    entries.Table("ID", "STORE", "AUTHOR", "AGE", "RULE", "TOOL", "ITEMS").print(
        [
            (h["id"], h["store"], h["principal"], _age(h), _rule(h), h["tool"], _keys(h))
            for h in holds
        ]
    )


def _age(hold: Json) -> str:
    seconds = max(time.time() - parse_time(hold["time"]) / 1000, 0)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    unit, length = next((each for each in units if seconds >= each[1]), ("s", 1))
    return f"{seconds // length:.0f}{unit}"


def _rule(hold: Json) -> str:
    parts = (
        f"{name}>{value}" if name == "items" else f"{name}={','.join(value)}"
        for name, value in hold["rule"].items()
        if name != "index"
    )
    return " ".join(parts)


def _keys(hold: Json) -> str:
    named = hold["keys"][:_LISTED]
    more = hold["count"] - len(named)
    return ", ".join(named) + (f" and {more:,} more" if named and more else "")


def _print_preview(hold: Json) -> None:
    print(
        printable(
            f"{hold['id']}: {hold['principal']} called {hold['tool']} on {hold['store']} "
            f"{_age(hold)} ago. Held by {_rule(hold)}, until {hold['expires']}."
        )
    )
    print("The arguments:")
    _print_value(hold["arguments"])
    for item in hold["items"]:
        print(printable(item["key"] + (" (goes with what the call names)" * item["taken"])))
        if item["changedSince"]:
            who = f", last by {item['lastWriter']}" if item["lastWriter"] else ""
            print(printable(f"  changed after the write was held{who}:"))
            entries.print_changes(item["since"] or "")
        if item["changes"] is not None:
            print("  the write is to change:" if item["changes"] else "  the write changes nothing")
            entries.print_changes(item["changes"])
        elif item["content"] is not None:
            print("  the pack cannot foresee the change; it holds:")
            _print_value(item["content"])
    if hold["unnamed"]:
        print("It may change items that the pack cannot name, whenever they were written.")
    fate = _FATES.get(hold["would"]) or f"It would not be sent ({hold['would']}): {hold['message']}"
    print(printable(fate))


def _print_value(value: object) -> None:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    entries.print_changes(text.removesuffix("\n"))
