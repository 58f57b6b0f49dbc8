"""The `coherence-gateway` command.

A subcommand is any module here that has `add_arguments` and `run`; its docstring is its help.
Only the one that is run is imported, since every window of an editor waits for `stdio` to start.
"""

import argparse
import ast
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

import uvloop

import gateway
from gateway.failure import Failure
from gateway.telemetry import logs

# In the order of use. --help lists any other after these.
_ORDER = (
    *("stdio", "status", "demo"),
    *("init", "check", "serve", "token"),
    *("journal", "history", "show", "revert", "forget", "suspend", "resume"),
    *("call", "probe", "explain", "pin", "schema"),
)


def main() -> int:
    chosen = sys.argv[1] if sys.argv[1:] else ""
    if chosen == "serve":  # A reload may be asked for while it is still importing.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    args = _parser(chosen).parse_args()
    logs.configure("error")
    try:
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
        description="Version control for agents' memory: an MCP proxy that refuses stale writes, "
        "merges, remembers and restores.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    files = {file.stem: file for file in Path(__file__).parent.glob("*.py")}
    if chosen in files and (about := _about(files[chosen])):
        module = import_module(f"gateway.cli.{chosen}")
        command = commands.add_parser(chosen, description=about)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
        return parser
    parser.add_argument("--version", action="version", version=f"%(prog)s {gateway.__version__}")
    for name in (*_ORDER, *sorted(files.keys() - _ORDER)):
        if name in files and (about := _about(files[name])):
            commands.add_parser(name, help=about.partition("\n")[0])
    return parser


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
