"""Puts a host's event about watched files to their gateway, which it starts if there is none."""

import json
import shlex
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gateway.failure import Failure
from gateway.laptop.daemon_files import DaemonFiles
from gateway.laptop.files import store
from gateway.laptop.hooks.hosts import HookedHost
from gateway.laptop.hooks.question import ROUTE, Question

_SECONDS = 18  # for each of three steps. A host lets a write through after a minute.


def respond(host: HookedHost, event: dict[str, Any], paths: list[str]) -> dict[str, object] | None:
    """Return what the host is to be told. A write is denied whenever it could not be checked."""
    name = event["hook_event_name"]
    try:
        questions = [each for path in paths for each in _questions(host, event, path)]
        said = "".join(map(_ask, questions))
    except Exception as error:
        if name != host.before:
            return None
        why = error if isinstance(error, Failure) else f"it did not answer ({type(error).__name__})"
        said = (
            "[coherence-gateway] unavailable. This file is watched, and its gateway could not "
            f"check your write: {why}. Nothing was written. Try once more, and then ask the user "
            "to run `coherence-gateway watch --resume`, or else "
            f"`coherence-gateway unwatch {shlex.quote(_listed_as(paths[0]))}`."
        )
    if said and name == host.before:
        return host.denial(said)
    context = {"hookEventName": name, "additionalContext": said}
    return {"hookSpecificOutput": context} if said else None


def _listed_as(path: str) -> str:
    return next((each for each in store.paths() if Path(path).is_relative_to(each)), path)


def _questions(host: HookedHost, event: dict[str, Any], path: str) -> Iterator[Question]:
    name, tool = event["hook_event_name"], event.get("tool_name", "")
    sub_agent = str(event.get("agent_id") or "") if host.names_sub_agents else None
    asked = Question("read", path, host.name, event["session_id"], sub_agent, tool)
    if name not in (host.before, host.after):
        with suppress(OSError):
            loaded = Path(path).read_bytes().decode(errors="replace")
            if "<!--" not in loaded:  # A host may leave comments out of what it loads.
                yield asked._replace(text=loaded)
        return
    given, response = event["tool_input"], _fields(event.get("tool_response"))
    if response.get("error"):
        return
    if tool == host.read:
        if name == host.after and (text := _text_read(path, given, response)) is not None:
            yield asked._replace(text=text)
        return
    if tool == host.write:
        asked = asked._replace(text=_text(given, "content") or "")
    else:
        asked = asked._replace(
            old=_text(response, "oldString") or _text(given, "old_string") or "",
            new=_text(response, "newString") or _text(given, "new_string") or "",
            everywhere=bool(given.get("replace_all") or given.get("allow_multiple")),
        )
    if name == host.before:
        yield asked._replace(step="before")
    else:  # The host's own account goes first: it may match loosely, or the user may have edited.
        shown = _fields(response.get("returnDisplay")) or response
        text = _text(shown, "newContent", "content")
        replaced = _text(shown, "originalContent", "originalFile")
        yield asked._replace(
            step="after", text=asked.text if text is None else text, replaced=replaced
        )


def _text_read(path: str, given: dict[str, Any], response: dict[str, Any]) -> str | None:
    """Return what the model was given. The gateway sees whether that is the whole file."""
    if response.get("type") == "file_unchanged" and not given.keys() & {"offset", "limit"}:
        return Path(path).read_bytes().decode(errors="replace")  # The model has this already.
    return _text(_fields(response.get("file")) or response, "content", "llmContent")


def _fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(fields: dict[str, Any], *names: str) -> str | None:
    return next((each for each in map(fields.get, names) if isinstance(each, str)), None)


def _ask(question: Question) -> str:
    """Raises Failure or OSError."""
    with suppress(FileNotFoundError, ConnectionError):
        return _post(question)
    import asyncio  # These take longer to import than a running gateway takes to answer.

    from gateway.laptop.autostart import Starter

    async def start() -> None:
        await asyncio.wait_for(Starter(store.memory(), 0).start(), _SECONDS)

    asyncio.run(start())
    return _post(question)


def _post(question: Question) -> str:
    body = json.dumps(question._asdict()).encode()
    head = f"POST {ROUTE} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_SECONDS)
        connection.connect(str(DaemonFiles(store.memory().name).socket))
        connection.sendall(head.encode() + body)
        with connection.makefile("rb") as stream:
            status, (_, _, said) = stream.readline()[9:12], stream.read().partition(b"\r\n\r\n")
    if status == b"409":
        raise Failure(said.decode())
    if status != b"200":
        raise ConnectionError  # It is starting or ending.
    return said.decode()
