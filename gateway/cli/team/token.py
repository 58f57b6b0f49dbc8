"""Make, list and revoke static tokens."""

import argparse
import json
import shlex
from datetime import UTC, datetime, timedelta
from typing import get_args

from gateway.authoring import tokens
from gateway.authoring.tokens import new_token
from gateway.cli import options
from gateway.config.document import Document, Sources
from gateway.config.settings import OperatorRight, Settings
from gateway.failure import Failure
from gateway.model import seconds
from gateway.policy.access import is_reserved
from gateway.telemetry.logs import printable
from gateway.wire.jsontext import Json

_ID = 8  # hex digits of a token's SHA-256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True)
    new = actions.add_parser("new", help="make a token, and the config line that admits it")
    new.add_argument("name", help="the principal that the token stands for")
    new.add_argument("--write", action="store_true", help="add that line to the config file")
    new.add_argument("--group", action="append", default=[], help="a group that it belongs to")
    new.add_argument(
        "--expires",
        type=_expiry,
        metavar="WHEN",
        help="a lifetime such as 30d, or a time such as 2030-01-31T09:00Z; in UTC unless it says",
    )
    new.add_argument("--admin", action="store_true", help="for an operator, on the admin port")
    new.add_argument(
        "--may",
        action="append",
        default=[],
        choices=get_args(OperatorRight),
        help="an operator's right; implies --admin",
    )
    listing = actions.add_parser("list", help="list the config file's tokens")
    listing.add_argument("--json", action="store_true", help="print a JSON list")
    revoke = actions.add_parser("revoke", help="take a principal's tokens out of the config file")
    revoke.add_argument("name", help="the principal")
    revoke.add_argument("--id", default="", help="only this one, as `token list` shows it")
    for each, action in ((new, _new), (listing, _list), (revoke, _revoke)):
        options.add_config(each)
        each.set_defaults(action=action)


async def run(args: argparse.Namespace) -> int:
    args.action(args)
    return 0


def _expiry(text: str) -> datetime:
    now = datetime.now(UTC)
    try:
        if text.endswith(tuple("smhd")):
            moment = now + timedelta(seconds=seconds(text))
        else:
            moment = datetime.fromisoformat(text)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            "must be a lifetime such as 12h or 30d, or a time such as 2030-01-31T09:00Z"
        ) from None
    if moment <= now:
        raise argparse.ArgumentTypeError("must be in the future")
    return moment


def _new(args: argparse.Namespace) -> None:
    if not 0 < len(args.name) <= 256 or not args.name.isprintable() or is_reserved(args.name):
        raise Failure("that name is empty, unprintable, too long or reserved; choose another")
    if not all(each and each.isprintable() for each in args.group):
        raise Failure("a group's name is empty or unprintable; choose another")
    section = "admin" if args.admin or args.may else "auth"
    if section == "admin" and args.group:
        raise Failure("an operator has rights, not groups; use --may")
    token, line = new_token(args.name, args.expires, groups=args.group, may=args.may)
    settings = tokens.add(args.config, section, line) if args.write else None
    print(
        f"Token, shown only this once. Send it as `Authorization: Bearer <token>`:\n\n  {token}\n"
    )
    if args.expires:
        print(f"It expires at {tokens.spelled(args.expires)}.")
    if not settings:
        operator = " (or, for an operator, admin.tokens)" if section == "auth" else ""
        print(f"Add this line under {section}.tokens{operator}, or use --write:\n\n  {line}")
        return
    print(f"Added to {section}.tokens in {args.config}. A running gateway takes it in two seconds.")
    held = [each for each in tokens.listed(settings) if each.section == section]
    if len(held) == 1:
        print("It is the first there, so a caller without a credential is now refused.")
    elif sum(each.principal == args.name for each in held) > 1:
        print(f"The earlier tokens of {args.name} still work; see `token list`.")


def _list(args: argparse.Namespace) -> None:
    settings = Document(args.config, Sources(), substitute=True).validate(Settings)
    rows: list[Json] = [
        {"principal": each.principal, "id": each.sha256[:_ID], "section": each.section}
        | {"groups" if each.section == "auth" else "may": [*each.groups, *each.may]}
        | ({"expires": tokens.spelled(each.expires)} if each.expires else {})
        for each in tokens.listed(settings)
    ]
    if args.json:
        print(json.dumps(rows, indent=2))
    elif not rows:
        print(f"{args.config} has no tokens. Make one with `token new NAME --write`.")
    else:
        width = max(len(row["principal"]) for row in [*rows, {"principal": "PRINCIPAL"}])
        print(f"{'PRINCIPAL':<{width}}  {'ID':<{_ID}}  SECTION  GROUPS OR RIGHTS")
        now = tokens.spelled(datetime.now(UTC))
        for name, digest, section, more, *expiry in map(dict.values, rows):
            ends = [f"({'expired' if at <= now else 'expires'} {at})" for at in expiry]
            rest = " ".join(filter(None, [", ".join(more), *ends]))
            print(printable(f"{name:<{width}}  {digest}  {section:<7}  {rest}").rstrip())


def _revoke(args: argparse.Namespace) -> None:
    gone, dropped = tokens.revoke(args.config, args.name, args.id)
    for each in gone:
        print(printable(f"Revoked {each.sha256[:_ID]} of {args.name}, in {each.section}.tokens."))
    for grant in dropped:
        print(printable(f"Took out of a grant, since no token has it now: {grant}."))
    suspend = shlex.join(["coherence-gateway", "suspend", "-c", str(args.config), args.name])
    print("A running gateway follows in two seconds.")
    if any(each.section == "auth" for each in gone):
        print(printable(f"To stop its writes this instant: {suspend}"))
