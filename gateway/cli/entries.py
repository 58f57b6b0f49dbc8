"""How commands find entries and versions, and print them. Callers chose much of their text."""

import argparse
import csv
import json
import re
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gateway.config.load import Config, load
from gateway.config.private import family
from gateway.ledger.base import Journal
from gateway.ledger.journal import Reader, parse_time, timestamp
from gateway.ledger.opening import open_journal
from gateway.operations.history.past import require_past
from gateway.telemetry.logs import printable
from gateway.wire import jsontext
from gateway.wire.jsontext import Json

Printer = Callable[[list[Json]], None]

TIME_HELP = (
    "an age such as 15m, a day such as yesterday or tuesday, "
    "or a time such as '4 Sep 9:00' or 2026-09-04T09:00Z"
)

_LONGEST_TIME = 100
_WITHIN_A_DAY = r"now|hour|hr|min|sec|[0-9] ?[hms]\b"
_BATCH = 500
_WIDEST = 40  # A longer cell pushes only its own row out of line.
_CSV_FIELDS = (
    *("id", "time", "store", "principal", "tool", "outcome", "reason", "keys", "before", "after"),
    *("convergent", "rivals", "mode", "sent", "traceId"),
)


def moment(text: str) -> int:
    """Milliseconds. Where a reader could take the text for another moment, it says which it is."""
    try:
        at = parse_time(text)
    except ValueError:
        at = _in_words(text)
    else:
        in_doubt = re.fullmatch(r"[0-9]{4}-[0-9-]+([T ][0-9:.]+)?", text)
        if not in_doubt or not _local(at).utcoffset():
            return at
        text = f"{text} (UTC, unless `local` follows)"
    print(printable(f"Taking {text} as {when(at)}."), file=sys.stderr)
    return at


def _in_words(text: str) -> int:
    from dateparser.date import DateDataParser  # It takes a third of a second to import.

    settings = {
        "PREFER_DATES_FROM": "past",
        "PREFER_DAY_OF_MONTH": "first",
        "PREFER_MONTH_OF_YEAR": "first",
        "RETURN_TIME_AS_PERIOD": True,
        "PARSERS": ["relative-time", "absolute-time"],
    }
    words, found = text.removesuffix(" local"), None
    # A bare number, or 4/9, could be read in several ways.
    if (
        len(words) <= _LONGEST_TIME
        and re.search(r"[a-zA-Z:]|^[0-9]{4}-", words)
        and "/" not in words
    ):
        with suppress(ValueError, OverflowError):
            parsed = DateDataParser(languages=["en"], settings=settings).get_date_data(words)
            found = parsed.date_obj
            if found and parsed.period != "time" and not re.search(_WITHIN_A_DAY, words, re.I):
                found = found.replace(hour=0, minute=0, second=0, microsecond=0)
    if not found or found.year < 1971:
        raise argparse.ArgumentTypeError(f"must be {TIME_HELP}")
    return int(found.timestamp() * 1000)


def _local(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC).astimezone()


def when(ms: int) -> str:
    """On this machine's clock, and as the journal writes it."""
    return f"{_local(ms):%a %-d %b %Y %H:%M:%S %Z} ({timestamp(ms)})"


def print_knowledge(scanned_at: str | None, gaps: Sequence[str]) -> None:
    """Say how old the knowledge behind an answer is, and what it may lack."""
    if scanned_at:
        print(f"Changes around the gateway are known up to {scanned_at}.", file=sys.stderr)
    for gap in gaps:
        print(printable(f"Note: {gap}."), file=sys.stderr)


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
    if not changes.replace("\n", "").isprintable():
        changes = "\n".join(map(harmless, changes.split("\n")))
    if changes:
        print("    " + changes.replace("\n", "\n    "))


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
