"""How commands find entries and versions, and print them. Callers chose much of their text."""

import argparse
import csv
import json
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from gateway.config.load import Config, load
from gateway.config.private import family
from gateway.ledger.base import Journal
from gateway.ledger.journal import Reader, parse_time
from gateway.ledger.opening import open_journal
from gateway.operations.history.past import require_past
from gateway.telemetry.logs import printable
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

Printer = Callable[[list[Json]], None]

TIME_HELP = "an age such as 15m, or a time such as 2026-09-04T09:00Z"

_BATCH = 500
_WIDEST = 40  # A longer cell pushes only its own row out of line.
_CSV_FIELDS = (
    *("id", "time", "store", "principal", "tool", "outcome", "reason", "keys", "before", "after"),
    *("convergent", "rivals", "mode", "sent", "traceId"),
)


def moment(text: str) -> int:
    try:
        return parse_time(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


@asynccontextmanager
async def opened(config_file: Path, store: str | None) -> AsyncIterator[tuple[Config, Journal]]:
    config = load(config_file)
    journal = open_journal(config.settings.ledger)
    try:
        if store is not None:
            await require_past(config, journal, store)
        yield config, journal
    finally:
        await journal.close()


def history_hint(config: Config, store: str) -> str:
    settings = config.settings.stores.get(family(store))
    return "; the store has no `history` setting" if settings and not settings.history else ""


def harmless(line: str) -> str:
    """A line of content, with nothing in it that could steer a terminal."""
    return "\t".join(map(printable, line.split("\t")))


def print_changes(changes: str) -> None:
    if changes:
        print("\n".join(f"    {harmless(row)}" for row in changes.split("\n")))


async def print_entries(reader: Reader, printer: Printer) -> None:
    batch = []
    try:
        async for entry in reader.entries():
            batch.append(entry)
            if len(batch) == _BATCH:
                full, batch = batch, []
                printer(full)
    finally:  # The reader will not give these again.
        printer(batch)
        sys.stdout.flush()


class Table:
    """Prints as it goes, so a column can only widen."""

    def __init__(self, *headings: str) -> None:
        self._headings: list[Sequence[str]] = [headings]
        self._widths = [0] * len(headings)

    @property
    def empty(self) -> bool:
        return bool(self._headings)

    def print(self, rows: list[Sequence[str | None]]) -> None:
        if not rows:
            return
        lines = [*self._headings, *([printable(cell or "-") for cell in row] for row in rows)]
        self._headings = []
        for index, column in enumerate(zip(*lines, strict=True)):
            self._widths[index] = max(self._widths[index], min(max(map(len, column)), _WIDEST))
        for line in lines:
            print("  ".join(map(str.ljust, line, self._widths)).rstrip())


def print_jsonl(entries: list[Json]) -> None:
    sys.stdout.write("".join(f"{_json(entry)}\n" for entry in entries))


def csv_printer() -> Printer:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_CSV_FIELDS)
    return lambda entries: writer.writerows(
        [_csv_cell(entry.get(field)) for field in _CSV_FIELDS] for entry in entries
    )


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else _json(value)
    text = printable(value)
    # A spreadsheet would run it as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _json(value: Any) -> str:
    text = jsontext.text(value)
    return text if text.isprintable() else json.dumps(value, separators=(",", ":"))
