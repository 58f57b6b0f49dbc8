"""Finds the subcommand, runs it, and explains its errors.

A subcommand is a module that has `add_arguments` and `run`; its docstring is its help. Its folder
is its group in `--help`, and lists it in `COMMANDS`, in the order of use.
Only the one that is run is imported, since every window of an editor waits for `stdio` to start.
"""

import argparse
import ast
import keyword
import os
import signal
import sys
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import uvloop

import gateway
from gateway.cli import authoring, backup, laptop, look, repair, team
from gateway.failure import Failure
from gateway.telemetry import logs

_GROUPS = [laptop, team, look, repair, backup, authoring]
# A module whose name Python reserves has an underscore after it.
MODULES = {
    name: f"{group.__name__}.{name}{'_' * keyword.iskeyword(name)}"
    for group in _GROUPS
    for name in group.COMMANDS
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
    if chosen in MODULES:
        module = import_module(MODULES[chosen])
        command = commands.add_parser(chosen, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
        return parser
    parser.add_argument("--version", action="version", version=f"%(prog)s {gateway.__version__}")
    for name in sorted(MODULES):
        commands.add_parser(name)
    parser.epilog = "\n".join(_listing())
    return parser


def _listing() -> Iterator[str]:
    for group in _GROUPS:
        yield f"{_docstring(group.__name__ + '.__init__').removesuffix('.')}:"
        for name in group.COMMANDS:
            line = f"    {name:9}{_docstring(MODULES[name]).splitlines()[0]}"
            yield textwrap.fill(line, 100, subsequent_indent=" " * 13)
        yield ""
    yield "`coherence-gateway COMMAND --help` says more."


def _docstring(module: str) -> str:
    """Read from its file, since to import every command takes a second."""
    file = Path(gateway.__file__).parents[1].joinpath(*module.split(".")).with_suffix(".py")
    return ast.get_docstring(ast.parse(file.read_bytes())) or ""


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
