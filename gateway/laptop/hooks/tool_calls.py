"""Which chat makes an MCP call. The host tells its hook, and the hook leaves a note for the relay.

Both know the call by the host's id for it, which is the name of the note's file.
"""

import os
import time
from contextlib import suppress

from gateway.service import state

_KEPT_SECONDS = 86400  # A call may wait this long for a person's permission.


def _file(call: object) -> str | None:
    if not isinstance(call, str) or not call.replace("_", "").replace("-", "").isalnum():
        return None
    return os.path.join(state.directory(), "calls", call)


def leave(call: object, chat: str, sub_agent: str) -> None:
    if file := _file(call):
        with suppress(OSError, ValueError):
            os.makedirs(state.directory(), 0o700, exist_ok=True)
            os.makedirs(os.path.dirname(file), 0o700, exist_ok=True)
            with open(file, "w", encoding="utf-8") as stream:
                stream.write(f"{chat}\n{sub_agent}")


def caller(call: object) -> tuple[str, str] | None:
    """Return the chat and the sub-agent, if the hook has seen this call."""
    if file := _file(call):
        with suppress(OSError, ValueError), open(file, encoding="utf-8") as stream:
            chat, _, sub_agent = stream.read().partition("\n")
            return (chat, sub_agent) if chat else None
    return None


def remove_old() -> None:
    with suppress(OSError), os.scandir(os.path.join(state.directory(), "calls")) as files:
        for file in files:
            if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                os.unlink(file)
