"""Print what an item held, exactly: as last written, at a time, or at a revision."""

import argparse
import sys

from gateway.cli import entries, options
from gateway.config.load import Config
from gateway.config.private import canonical
from gateway.failure import Failure
from gateway.operations.history.past import Past
from gateway.wire import jsontext
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store", type=canonical, metavar="STORE")
    parser.add_argument("key", metavar="KEY")
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--at", type=entries.moment, metavar="TIME", help=entries.TIME_HELP)
    when.add_argument("--revision", metavar="R", help="as `history` shows it")


async def run(args: argparse.Namespace) -> int:
    async with entries.opened(args.config, args.store) as (config, journal):
        found = await Past(config, journal, args.store, args.key).state(args.at, args.revision)
    require_content(config, found)
    content = found["content"]
    text = content if isinstance(content, str) else jsontext.text(content) + "\n"
    if sys.stdout.isatty():  # A model wrote it, and must not steer the terminal.
        print("\n".join(map(entries.harmless, text.removesuffix("\n").split("\n"))))
    else:
        sys.stdout.buffer.write(text.encode(errors="surrogatepass"))
    return 0


def require_content(config: Config, found: Json) -> None:
    """Say how old the knowledge of an item is. Raises Failure unless its content is known."""
    if "note" in found:
        print(f"Note: {found['note']}.", file=sys.stderr)
    if found["state"] == "unknown":
        raise Failure(f"not known: {found['reason']}{entries.history_hint(config, found['store'])}")
    seen = f" as of {found['asOf']}" if found.get("asOf") else ""
    if found["state"] == "absent":
        raise Failure(f"the item was absent{seen}")
    if seen:
        print(
            f"This is the item as of {found['asOf']}; it may have changed since.", file=sys.stderr
        )


def writer(name: str, chat: str | None) -> str:
    """A writer's name, with its chat's id for `revert --chat`."""
    return f"{name} (chat {chat})" if chat else name
