"""What several commands share."""

import argparse
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from gateway.config.document import nearest
from gateway.config.load import Config, load
from gateway.config.private import family
from gateway.failure import Failure
from gateway.laptop import saved, saved_config
from gateway.laptop.memory import PLAIN_FILES
from gateway.paths import real_path
from gateway.service import presence
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

_HERE = Path("gateway.yaml")
_OF_A_TEAM = ("init", "serve", "token")  # These commands are never about a laptop's memory.


def add_config(parser: argparse.ArgumentParser) -> None:
    about = "default: gateway.yaml"
    if set(parser.prog.split()).isdisjoint(_OF_A_TEAM):
        about = f"or a memory's name, from `status`; {about}, or else your only memory"
        parser.set_defaults(prepare=_choose_memory)
    parser.add_argument("-c", "--config", type=Path, default=_HERE, metavar="FILE", help=about)


def _choose_memory(args: argparse.Namespace) -> None:
    """Where no config file is meant, use that of one of this user's memories."""
    memories = saved.by_short_name()
    if args.config is _HERE and not _HERE.exists():
        store = getattr(args, "store", None)
        fitting = {name: each for name, each in memories.items() if each.store == store} or memories
        if len(fitting) > 1:
            raise Failure(f"choose a memory with `-c NAME`; {saved.choices(fitting)}")
        args.config = next((each.config for each in fitting.values()), _HERE)
    elif memories and re.fullmatch(r"[\w-]+", str(args.config)) and not args.config.is_file():
        args.config = saved.named(str(args.config)).config
    if memory := next((each for each in memories.values() if each.config == args.config), None):
        _prepare(memory, args)


def _prepare(memory: saved.Saved, args: argparse.Namespace) -> None:
    if not presence.find(memory.config):  # The command may have to start the server itself.
        with suppress(Failure, OSError):  # If it does, it will say what is wrong.
            saved_config.leave_deleted_directory(memory)
    if memory.store == PLAIN_FILES and isinstance(key := getattr(args, "key", None), str):
        args.key = real_path(os.path.expanduser(key))
    if sys.stderr.isatty() and (hint := memory.hint()):
        print(f"Note: {hint}.", file=sys.stderr)


def require_store(config: Config, name: str) -> None:
    if name not in config.settings.stores:
        raise Failure(f"there is no store `{name}`; {nearest(name, config.settings.stores)}")


def one_store(args: argparse.Namespace) -> tuple[Config, str]:
    """For a command that starts STORE's server itself: the config, and the store's name in it."""
    config = load(args.config)
    require_store(config, name := family(args.store))
    return config.narrowed(args.store), name


def tool_arguments(text: str) -> Json:
    example = """write them as one JSON object, in single quotes, such as '{"name": "plan"}'"""
    try:
        arguments = jsontext.loads(text.encode(errors="surrogateescape"))
    except jsontext.BadJson as error:
        raise Failure(f"the arguments are not JSON: {error}; {example}") from None
    if not isinstance(arguments, dict):
        raise Failure(f"the arguments are not an object; {example}")
    return arguments
