"""Half of a Unicode character, such as "\\ud83d": legal in JSON, and more than some servers take.

On stdio the Python SDK 1.x drops such a request without an answer, and both 1.x and 2.x exit if
they have to send one. The TypeScript SDK passes it on.
"""

import re
from contextlib import suppress
from typing import Any

from gateway.wire import jsontext
from gateway.wire.jsontext import Json, member

PROBE = {"coherence-gateway/probe": "\ud83d"}
REFUSAL = (
    "cannot read half of a Unicode character (a lone surrogate, such as \\ud83d), "
    "which this call holds; remove it"
)
_ESCAPE = re.compile(rb"\\u[dD]")


def occur(params: Json, body: bytes) -> bool:
    """`body` is the request that holds `params`, and spares nearly every call the search."""
    if not _ESCAPE.search(body):
        return False
    inner = map(_as_python_reads, member(params, "arguments").values())
    return jsontext.has_lone_surrogate([params, *inner])


def _as_python_reads(argument: Any) -> Any:
    """Its SDK parses an argument that is the JSON text of a list or an object."""
    if isinstance(argument, str) and argument.lstrip().startswith(("[", "{")):
        with suppress(jsontext.BadJson):
            return jsontext.loads(argument)
    return None
