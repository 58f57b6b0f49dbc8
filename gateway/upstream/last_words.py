"""Picks the lines of a server's standard error that say why it failed."""

import re
from collections.abc import Iterable

HEARD = 500  # lines that are worth keeping

_SHOWN = 8
_STACK = re.compile(r' *(at \S.*(\)|:\d+)( \{)?$|File ".*", line \d+|[~^]+$)')
_ERROR = re.compile(r"(?!\s)(\S*(Error|Exception)\b|(?i:.{0,40}\b(error|fatal|panic)))")


def telling(said: Iterable[str]) -> list[str]:
    """Node prints an error before its stack, Python after it, and npm adds advice to both."""
    lines = [line for line in dict.fromkeys(said) if not _STACK.match(line)]
    errors = [line for line in lines if _ERROR.match(line)][:_SHOWN]
    return [line for line in lines if line in errors or line in lines[-_SHOWN:]]
