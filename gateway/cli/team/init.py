"""Connect to a memory server and write a config for it, and a draft pack if none is shipped."""

import argparse
import json
import shlex
import sys
from pathlib import Path

from gateway.authoring import fit
from gateway.authoring.client import Client, connect, explained, first_contact
from gateway.authoring.drafting.guesses import guessed_draft
from gateway.authoring.drafting.tried import WARNING, Draft, Drafter
from gateway.authoring.first_config import STORE, FirstConfig, recognise, require_new
from gateway.authoring.probe.probe import RACES, Probe
from gateway.authoring.tokens import new_token
from gateway.cli import consent, options
from gateway.cli.authoring import probe
from gateway.config.load import load
from gateway.config.values import HostPort
from gateway.failure import Failure
from gateway.telemetry import logs
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("--url", help="the server's address, instead of a command")
    parser.add_argument(
        "--listen",
        default="127.0.0.1:8080",
        metavar="HOST:PORT",
        help="where the gateway is to serve MCP; default: %(default)s",
    )
    parser.add_argument(
        "--admin",
        default="127.0.0.1:9464",
        metavar="HOST:PORT",
        help="where it is to serve the console, the admin API and metrics; default: %(default)s",
    )
    parser.add_argument(
        "--try",
        dest="trial",
        action="store_true",
        help="if no shipped pack fits, draft one by writing a scratch item, and probe it",
    )
    consent.add_yes(parser, "with --try: write to the store without asking")
    probe.add_writes(parser)
    for flag, form, about in (
        ("--env", "NAME=VALUE", "an environment variable for the command"),
        (
            "--header",
            "NAME:VALUE",
            "a header for the URL; '${NAME}' keeps a secret out of the file",
        ),
        ("--var", "NAME=VALUE", "a value that the server's pack asks for"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=form, help=about)
    parser.add_argument(
        "command",
        nargs="*",
        metavar="COMMAND",
        help="after `--`, the command that starts the server in the config file's directory",
    )


async def run(args: argparse.Namespace) -> int:
    backend, variables = _backend(args), _pairs("--var", args.var, "=")
    require_new(args.config)
    token, line = new_token("agent")
    first = FirstConfig(args.config, args.listen, args.admin, line, backend)
    config, draft = first.checked(), None
    async with connect(STORE, config.settings.stores[STORE], config.base) as client:
        if not (tools := await first_contact(client)):
            raise Failure("the server offers no tools, so there is nothing to guard")
        if known := recognise(tools, client.upstream.server):
            first.use_shipped(*known, variables)
        elif variables:
            raise Failure("no shipped pack fits this server, so `--var` has no use; leave it out")
        else:
            require_new(first.draft_path)
            draft = await _try(client, tools, args) if args.trial else Draft(guessed_draft(tools))
            first.use_draft(draft.text, scans=draft.scans)
    first.write()

    passed, commands = True, [f"probe{{}} {STORE}", "serve{}"]
    if known:
        print(f"Recognised the server: the pack {known[0]} fits its tools. Wrote {first.path}.")
        if names := fit.unnamed(known[1], tools):
            print(logs.printable(f"The pack does not name, and so refuses: {', '.join(names)}."))
    elif draft:
        _print_draft(first, draft, tools)
        passed = await _probe(first.path, draft, args.writes) if args.trial else True
        tested = args.trial and passed
        commands = commands[1:] if tested else [f"call{{}} {STORE} TOOL JSON", *commands]
    flag = "" if first.path == Path("gateway.yaml") else f" -c {shlex.quote(str(first.path))}"
    print("\nNext:", *(f"  coherence-gateway {each.format(flag)}" for each in commands), sep="\n")
    _print_client_settings(config.settings.listen, token)
    return 0 if passed else 1


async def _try(client: Client, tools: dict[str, Json], args: argparse.Namespace) -> Draft:
    probe.ask_to_write([WARNING.format(writes=args.writes), RACES], yes=args.yes)
    drafter = Drafter(client, tools, probe.say)
    try:
        with explained(client):
            return await drafter.run()
    finally:
        if drafter.left:
            probe.say(f"Not removed; delete by hand: {', '.join(drafter.left)}")


def _print_draft(first: FirstConfig, draft: Draft, tools: dict[str, Json]) -> None:
    print(
        f"No shipped pack fits this server's {len(tools)} tools. "
        f"Wrote {first.path}, and a draft pack, {first.draft_path}."
    )
    if draft.in_force:
        print(logs.printable(f"These have a rule: {', '.join(draft.in_force)}."))
    else:
        print("Every tool is refused until you confirm its rule there.")
        if not draft.problem:
            print("`init --try` drafts from what the server really does, instead of guessing.")
    if draft.lost:
        print(
            f"\nThe other {len(tools) - len(draft.in_force)} are refused. To bring one back, put "
            f"its line below in place of its name's line in\n{first.draft_path}. `bulk` locks the "
            "whole store, and needs the right `admin` in the config's `may`.\nFor a tool that "
            "cannot touch the memory, write `{kind: unguarded}` instead."
        )
    for why, lines in draft.lost.items():
        print(f"\n{why}:", *(f"  {logs.printable(line)}" for line in lines), sep="\n")


async def _probe(path: Path, draft: Draft, writes: int) -> bool:
    if draft.problem:
        print(f"{draft.problem} So the draft could not be probed.")
        return False
    sys.stdout.flush()
    found = await Probe(load(path), STORE, probe.say, writes).run()
    probe.print_table(STORE, found)
    return found.passed


def _backend(args: argparse.Namespace) -> Json:
    if bool(args.command) == bool(args.url):
        raise Failure("give either `-- COMMAND...` or `--url URL`")
    given = {
        "command": args.command,
        "env": _pairs("--env", args.env, "="),
        "url": args.url,
        "headers": _pairs("--header", args.header, ":"),
    }
    return {key: value for key, value in given.items() if value}


def _pairs(flag: str, given: list[str], separator: str) -> dict[str, str]:
    parts = [each.partition(separator) for each in given]
    if not all(name and found for name, found, _ in parts):
        raise Failure(f"write {flag} as NAME{separator}VALUE")
    return {name: value.strip() if separator == ":" else value for name, _, value in parts}


def _print_client_settings(listen: HostPort, token: str) -> None:
    server = {"type": "http", "url": f"http://{listen.from_here()}/mcp"}
    settings = server | {"headers": {"Authorization": f"Bearer {token}"}}
    print("\nPaste this into a client's MCP settings. The token is shown only this once.\n")
    print(json.dumps({"mcpServers": {STORE: settings}}, indent=2))
