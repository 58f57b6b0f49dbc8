"""Finds the subcommand, runs it, and explains its errors.

A subcommand is any module here that has `add_arguments` and `run`; its docstring is its help.
Only the one that is run is imported, since every window of an editor waits for `stdio` to start.
"""

import argparse
import ast
import os
import signal
import sys
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import uvloop

import gateway
from gateway.failure import Failure
from gateway.telemetry import logs

# For --help: by what a person has come to do, and then in the order of use.
_GROUPS = {
    "Guard a memory on this machine": "demo stdio watch unwatch hook status move stop",
    "Run a gateway for a team": "init check token serve",
    "See what happened": "diff grep blame history show readers journal scan",
    "Stop harm, and repair it": "review suspend resume revert forget",
    "Back up, and share": "export import",
    "Work on a config or a pack": "probe explain call pin schema",
}


def dispatch(chosen: str) -> int:
    if chosen == "serve":  # A reload may be asked for while it is still importing.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    args = _parser(chosen).parse_args()
    logs.configure("error")
    try:
        if prepare := getattr(args, "prepare", None):
            prepare(args)
        status: int = uvloop.run(args.run(args))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        for line in _explained(error).splitlines():
            print(logs.printable(logs.redacted(line)), file=sys.stderr)
        return 1


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="coherence-gateway",
        description="Version control for agents' memory: an MCP proxy that refuses stale writes,\n"
        "merges, remembers and restores.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True, help="one of those below")
    # A module whose name Python reserves has an underscore after it.
    files = {file.stem.removesuffix("_"): file for file in Path(__file__).parent.glob("*.py")}
    if chosen in files and (about := _about(files[chosen])):
        module = import_module(f"gateway.cli.{files[chosen].stem}")
        command = commands.add_parser(chosen, description=about)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
        return parser
    parser.add_argument("--version", action="version", version=f"%(prog)s {gateway.__version__}")
    abouts = {name: about for name, file in sorted(files.items()) if (about := _about(file))}
    for name in abouts:
        commands.add_parser(name)
    parser.epilog = "\n".join(_listing(abouts))
    return parser


def _listing(abouts: dict[str, str]) -> Iterator[str]:
    for title, names in _GROUPS.items():
        yield f"{title}:"
        for name in filter(abouts.__contains__, names.split()):
            line = f"    {name:9}{abouts[name].splitlines()[0]}"
            yield textwrap.fill(line, 100, subsequent_indent=" " * 13)
        yield ""
    yield "`coherence-gateway COMMAND --help` says more."


def _about(file: Path) -> str | None:
    """What the module's command does, if it is one."""
    module = ast.parse(file.read_bytes())
    defined = {each.name for each in module.body if isinstance(each, ast.FunctionDef)}
    return ast.get_docstring(module) if "add_arguments" in defined else None


def _explained(error: Exception) -> str:
    """What the user is told. Any other error is a fault of the gateway, and is raised again."""
    if isinstance(error, Failure):
        return str(error)
    from gateway.config.document import ConfigError
    from gateway.ledger.base import LedgerDown, LedgerUnusable

    if isinstance(error, ConfigError | LedgerUnusable):
        return str(error)
    if isinstance(error, LedgerDown):
        return f"the ledger {error}; check ledger.url"
    raise error
