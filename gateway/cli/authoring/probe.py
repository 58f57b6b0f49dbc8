"""Measure whether a store loses updates: directly, and through the gateway."""

import argparse
import asyncio
import json
import signal
import sys
import textwrap

from gateway.authoring.probe.probe import DIRECTLY, GUARDED, Findings, Probe
from gateway.authoring.probe.questions import MOST_WRITES, WRITERS, WRITES, Verdict
from gateway.cli import consent, options
from gateway.telemetry import logs
from gateway.wire.jsontext import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("store")
    consent.add_yes(parser, "write to the store without asking")
    add_writes(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def add_writes(parser: argparse.ArgumentParser) -> None:
    def count(text: str) -> int:
        if not text.isdecimal() or not WRITERS <= int(text) <= MOST_WRITES:
            raise argparse.ArgumentTypeError(f"give a number from {WRITERS} to {MOST_WRITES}")
        return int(text)

    about = "how many concurrent writes the probe makes; default: %(default)s"
    parser.add_argument("--writes", type=count, default=WRITES, metavar="N", help=about)


async def run(args: argparse.Namespace) -> int:
    config, name = options.one_store(args)
    probe = Probe(config, name, say, args.writes)
    ask_to_write(probe.warnings(), yes=args.yes)
    found = await probe.run()
    if args.json:
        questions = {
            letter: {"question": title, "direct": _json(found.direct[letter])}
            | {"gateway": _json(found.guarded[letter])}
            for letter, title in found.questions.items()
        }
        summary = {"store": args.store, "passed": found.passed, "questions": questions}
        print(json.dumps(summary | {"left": found.left, "tools": found.tools._asdict()}, indent=2))
    else:
        print_table(args.store, found)
    return 0 if found.passed else 1


def ask_to_write(warnings: list[str], *, yes: bool) -> None:
    for warning in warnings:
        say(*textwrap.wrap(warning, 96))
    consent.require("Go on?", yes=yes, otherwise="nothing was written", piped=True)
    # Like Ctrl-C, so that the scratch item is still removed.
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGTERM, signal.raise_signal, signal.SIGINT
    )


def say(*lines: str) -> None:
    for line in lines:
        print(logs.printable(logs.redacted(line)), file=sys.stderr, flush=True)


def _json(answer: Verdict) -> Json:
    return {"ok": answer.ok, "answer": answer.text, **answer.facts}


def print_table(store: str, found: Findings) -> None:
    rows = [("", DIRECTLY, GUARDED)]
    for letter, title in found.questions.items():
        direct, guarded = found.direct[letter], found.guarded[letter]
        mark = " (FAILS)" if guarded.ok is False else ""
        rows.append((f"{letter}. {title}", direct.text, guarded.text + mark))
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    print()
    for row in rows:
        print(f"{row[0]:{first}}  {row[1]:{second}}  {row[2]}")
    print()
    labels = ("Tested", "Guarded, but not tested", "Passed on unguarded", "Withheld")
    for label, names in zip(labels, found.tools, strict=True):
        if names:
            line = logs.printable(f"{label}: {', '.join(names)}.")
            print(textwrap.fill(line, 96, subsequent_indent="  ", break_on_hyphens=False))
    if found.missing:
        why = f"{found.missing} seems to be the memory's main write, and no rule guards it."
        print(logs.printable(why))
    print(f"\nThrough the gateway, {store} {'passes' if found.passed else 'FAILS'}.")
