"""Log lines: for a terminal or as JSON, one line each, with the trace id and without secrets."""

import json
import logging
import sys
import traceback
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime

trace_id: ContextVar[str | None] = ContextVar("trace_id", default=None)

_SHORTEST_SECRET = 8  # a port or a flag from the environment would blank half of every line
_secrets: set[str] = set()


def hide(secrets: Iterable[str]) -> None:
    _secrets.update(each for each in secrets if len(each) >= _SHORTEST_SECRET)


def stop_hiding(secret: str) -> None:
    """For a secret that has expired, so that the list does not grow for ever."""
    _secrets.discard(secret)


def redacted(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def printable(text: str) -> str:
    """`text` with nothing in it that could start a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote memory content or a header; its place does not.
            frames = traceback.extract_tb(record.exc_info[2])[-4:]
            places = " < ".join(f"{f.filename}:{f.lineno}" for f in reversed(frames))
            message += f" ({record.exc_info[0].__name__} at {places})"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        time, level, trace = time.replace("+00:00", "Z"), record.levelname.lower(), trace_id.get()
        if self._as_json:
            line = {"time": time, "level": level, "logger": record.name}
            line["message"] = redacted(message)
            return json.dumps(line | {"trace_id": trace} if trace else line)
        suffix = f" trace_id={trace}" if trace else ""
        return f"{time} {level:<7} {printable(redacted(message))}{suffix}"


def configure(level: str = "info", *, as_json: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("gateway").setLevel(level.upper())
